// Package demo is `swarmbox demo`: both kinds of swarm, with scripted agents, run through
// the commands that a user would type, in repositories that are then removed.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
)

type demo struct {
	env   *cli.Env
	root  string
	began time.Time
}

// Run is `swarmbox demo`.
func Run(env *cli.Env) (err error) {
	if err := env.Flags().None(); err != nil {
		return err
	}
	if _, err := exec.LookPath("git"); err != nil {
		return cli.Failf("The demo needs git, which is not on PATH. Install it and try again.")
	}
	// A closed pipe too: `swarmbox demo | head` must not leave a swarm behind.
	ctx, stop := cli.UntilStopped(syscall.SIGPIPE)
	defer stop()
	dir, err := os.MkdirTemp("", "swarmbox-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	home, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	isolate(home)
	d := &demo{env: env}
	if _, noTmux := exec.LookPath("tmux"); noTmux != nil {
		env.Sayf("1. A team in tmux panes: left out, since tmux is not on PATH.\n")
	} else {
		err = d.playIn(ctx, filepath.Join(home, "team"), d.team)
	}
	if err == nil {
		err = d.playIn(ctx, filepath.Join(home, "night"), d.night)
	}
	if ctx.Err() != nil {
		return &cli.Failure{Code: 130, Message: "Interrupted. The demo's swarms and files are gone."}
	}
	if err == nil {
		env.Sayf("The demo's swarms and files are gone. For a swarm of your own: swarmbox init two-pack")
	}
	return err
}

// playIn plays one part of the demo in a new repository, and stops its swarm.
func (d *demo) playIn(ctx context.Context, root string, part func(context.Context) error) error {
	d.root, d.began = root, time.Now()
	if err := (gitcli.Repo{Dir: filepath.Dir(root)}).Do("init", root); err != nil {
		return err
	}
	if err := (gitcli.Repo{Dir: root}).Do("commit", "--allow-empty", "-m", "Start the demo"); err != nil {
		return err
	}
	err := part(ctx)
	_, errDown := d.swarmbox("down")
	d.env.Sayf("")
	return errors.Join(err, errDown)
}

// isolate keeps the user's git and tmux settings out of the demo, and the demo
// out of any repository or swarm that the user is in.
func isolate(home string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		isGits := strings.HasPrefix(name, "GIT_") && name != "GIT_EXEC_PATH"
		if isGits || strings.HasPrefix(name, "SWARMFORGE_") || strings.HasPrefix(name, "TMUX") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"HOME": home, "XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home, "TMUX_TMPDIR": home,
		"SWARMFORGE_PREVENT_SLEEP": "0", "GIT_CONFIG_NOSYSTEM": "1",
		"GIT_AUTHOR_NAME": "swarmbox demo", "GIT_AUTHOR_EMAIL": "demo@example.invalid",
		"GIT_COMMITTER_NAME": "swarmbox demo", "GIT_COMMITTER_EMAIL": "demo@example.invalid",
	} {
		os.Setenv(name, value)
	}
}

// swarmbox shows a command and runs it. Its own process group keeps Ctrl-C from
// stopping it halfway.
func (d *demo) swarmbox(args ...string) (string, error) {
	self, err := cli.Self()
	if err != nil {
		return "", err
	}
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = config.ShellWord(arg)
	}
	fmt.Fprintln(d.env.Stdout, d.env.Painter(d.env.Stdout).Paint(cli.Bold, "$ swarmbox "+strings.Join(words, " ")))
	var output bytes.Buffer
	cmd := exec.Command(self, args...)
	cmd.Dir = d.root
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("swarmbox %s: %w\n%s", args[0], err, &output)
	}
	return output.String(), nil
}
