package launcher

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/task"
)

// Shell is `swarmbox shell`.
func Shell(env *cli.Env) error {
	own, command := *env, []string{cmp.Or(env.Getenv("SHELL"), "sh")}
	if split := slices.Index(env.Args, "--"); split >= 0 && split+1 < len(env.Args) {
		own.Args, command = env.Args[:split], env.Args[split+1:]
	}
	name, err := own.Flags().Optional()
	if err != nil {
		return err
	}
	// The settings as they are written, so that a new `allow` line can be tried before `up`.
	l, err := newLaunch(env, "")
	if err != nil {
		return err
	}
	if !l.Parsed.Sandboxed() {
		return cli.Failf("This project has no sandbox: that takes a `land` line, and no `confine off`.")
	}
	commit := ""
	if name != "" {
		if commit, err = l.commitOf(name); err != nil {
			return err
		}
	}
	ctx, stop := cli.UntilStopped() // so that Ctrl-C leaves us the time to delete the clone
	defer stop()
	defer workspace.Sweep(l.Project, time.Time{}) // there may be no daemon to empty the trash
	return l.Shell(ctx, commit, func(c setup.InClone) error {
		p, err := c.Policy()
		if err != nil {
			return err
		}
		// Found inside, where PATH differs and ./script is the clone's.
		return runAtTerminal(env, p, c.Folder.Dir, append([]string{"sh", "-c", `exec "$@"`, "sh"}, command...))
	})
}

// commitOf returns a task's latest commit, or "" if it has none yet.
func (l *launch) commitOf(name string) (string, error) {
	record, err := task.RecordOf(l.Project, name)
	if record == nil {
		return "", cmp.Or(err, cli.Failf("%s", cli.UnknownTask(l.Project, name)))
	}
	ids, err := gitcli.Repo{Dir: l.Root}.IDs(record.Ref())
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// Login is `swarmbox login`.
func Login(env *cli.Env) error {
	operands, err := env.Flags().Operands(1, 1)
	if err != nil {
		return err
	}
	client, _ := clients.Lookup(operands[0])
	if !client.RunsHeadless() {
		return cli.Usagef("%s is none of claude, codex, copilot, gemini and opencode", protocol.Quote(operands[0]))
	}
	store, err := client.LoginDir()
	if err != nil {
		return err
	}
	home := store + ".home"
	defer os.RemoveAll(home)
	p, err := sandbox.AskTools(store).Policy(home, home, home)
	if err != nil {
		return err
	}
	// No agent runs here, and a browser may have to reach the client on the machine's loopback.
	p.Direct = true
	p.Set(sandbox.Write, store)
	p.Variables = append(p.Variables, client.Store+"="+store, "NO_BROWSER=true")
	return runAtTerminal(env, p, home, append([]string{client.Name}, client.SignIn...))
}

// runAtTerminal ends with the command's own exit status.
func runAtTerminal(env *cli.Env, p *sandbox.Policy, dir string, args []string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, env.Stdin, env.Stdout, env.Stderr
	_, err := p.Run(cmd, cmd.Run)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !errors.Is(err, sandbox.ErrNotStarted) {
		return &cli.Failure{Code: max(exit.ExitCode(), 1)}
	}
	return err
}
