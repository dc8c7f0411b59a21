// Package demo is `swarmbox demo`: a whole swarm of scripted agents, run through
// the commands that a user would type, in a repository that is then removed.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/launcher"
	"swarmbox/applets/operator"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
)

const timeout = time.Minute

func tasks() []string { return []string{"login", "search", "export"} }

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
	for _, tool := range []string{"git", "tmux"} {
		if _, err := exec.LookPath(tool); err != nil {
			return cli.Failf("The demo needs %s, which is not on PATH. Install it and try again.", tool)
		}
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
	d := &demo{env: env, root: filepath.Join(home, "demo"), began: time.Now()}
	if err := d.makeRepository(); err != nil {
		return err
	}
	err = d.play(ctx)
	err = errors.Join(err, d.swarmbox("down"))
	if ctx.Err() != nil {
		return &cli.Failure{Code: 130, Message: "Interrupted. The demo's swarm and files are gone."}
	}
	if err == nil {
		env.Sayf("\nThe demo's swarm and files are gone. For a swarm of your own: swarmbox init two-pack")
	}
	return err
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

func (d *demo) makeRepository() error {
	if err := os.Mkdir(d.root, 0o777); err != nil {
		return err
	}
	repo := gitcli.Repo{Dir: d.root}
	if err := repo.Init(); err != nil {
		return err
	}
	return repo.CommitAll("Start the demo")
}

// swarmbox shows a command and runs it. Its own process group keeps Ctrl-C from
// stopping it halfway.
func (d *demo) swarmbox(args ...string) error {
	self, err := cli.Self()
	if err != nil {
		return err
	}
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = config.ShellWord(arg)
	}
	d.show(strings.Join(words, " "))
	var output bytes.Buffer
	cmd := exec.Command(self, args...)
	cmd.Dir = d.root
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("swarmbox %s: %w\n%s", args[0], err, &output)
	}
	return nil
}

func (d *demo) show(command string) {
	fmt.Fprintln(d.env.Stdout, d.env.Painter(d.env.Stdout).Paint(cli.Bold, "$ swarmbox "+command))
}

func (d *demo) play(ctx context.Context) error {
	d.env.Sayf("Three scripted agents, each in its own git worktree and tmux pane:\n" +
		"planner -> builder -> reviewer, which takes batches and hands back to both.\n")
	steps := [][]string{{"init", launcher.DemoPack}, {"up"}}
	for _, task := range tasks() {
		steps = append(steps, []string{"send", "--task", task, "--message", "Add " + task + "."})
	}
	for _, step := range steps {
		if err := errors.Join(d.swarmbox(step...), ctx.Err()); err != nil {
			return err
		}
	}
	proj, err := project.Load(d.root)
	if err != nil {
		return err
	}
	d.env.Sayf("")
	hops, err := d.follow(ctx, proj)
	if err != nil {
		return err
	}
	if err := verify(proj, hops); err != nil {
		return err
	}
	d.env.Sayf("\nChecked: all %s are on all %d branches, in %s.\n",
		cli.Count(len(tasks()), "task"), len(proj.Roles), cli.Age(time.Since(d.began)))
	d.show("trace")
	trace := *d.env
	trace.Dir, trace.Args = d.root, nil
	defer d.env.Sayf("")
	return operator.Trace(&trace)
}

// follow tells of each hop as it is taken up, until every task has come back.
func (d *demo) follow(ctx context.Context, proj *project.Project) ([]history.Hop, error) {
	told := map[string]bool{}
	quiet := 0
	for deadline := time.Now().Add(timeout); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		hops, _, err := history.Hops(proj, history.Query{})
		if err != nil {
			return nil, err
		}
		for _, hop := range hops {
			key := hop.Get(protocol.ID) + hop.Role
			if !told[key] && hop.Stage != history.Queued && hop.Stage != history.Waiting {
				told[key] = true
				d.tell(hop)
			}
		}
		// The queues are not read at one instant, so one quiet look proves nothing.
		quiet++
		if slices.ContainsFunc(hops, func(hop history.Hop) bool { return hop.Stage.Open() }) {
			quiet = 0
		}
		if quiet == 3 {
			return hops, nil
		}
		if time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("the swarm has not finished after %v", timeout), d.swarmbox("status"))
		}
	}
	return nil, ctx.Err()
}

func (d *demo) tell(hop history.Hop) {
	what := "takes " + strings.Join(hop.Tasks(), ", ") + " from " + hop.Get(protocol.From)
	if commit := hop.Get(protocol.Commit); commit != "" {
		what += " and merges " + commit
	}
	if len(hop.Recipients()) > 1 {
		what += " (broadcast)"
	} else if strings.HasPrefix(filepath.Base(filepath.Dir(hop.Path)), protocol.BatchPrefix) {
		what += " (batch)"
	}
	d.env.Sayf("%6s  %-8s  %s", cli.Age(time.Since(d.began)), hop.Role, what)
}

// verify asks git whether each task's last commit is on every role's branch.
func verify(proj *project.Project, hops []history.Hop) error {
	last := proj.Roles[len(proj.Roles)-1].Name
	for _, task := range tasks() {
		at := slices.IndexFunc(hops, func(hop history.Hop) bool {
			return hop.Get(protocol.From) == last && slices.Contains(hop.Tasks(), task)
		})
		if at < 0 {
			return fmt.Errorf("task %s never came back from the %s", task, last)
		}
		for _, role := range proj.Roles {
			if merged, err := (gitcli.Repo{Dir: role.Path}).Contains("HEAD", hops[at].Get(protocol.Commit)); !merged {
				return errors.Join(fmt.Errorf("task %s did not reach the branch of the %s", task, role.Name), err)
			}
		}
	}
	return nil
}
