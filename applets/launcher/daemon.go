package launcher

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
)

// SuperviseDaemonName is the applet that `up` leaves running beside handoffd.
const SuperviseDaemonName = "supervise-daemon"

// SuperviseDaemon runs handoffd through its link until it stops cleanly, and
// keeps the machine awake meanwhile.
func SuperviseDaemon(env *cli.Env) error {
	flags := env.Flags()
	list := flags.Roles()
	operands, err := flags.Operands(1, 1)
	if err != nil {
		return err
	}
	proj, err := env.WholeProject(operands[0])
	if err != nil {
		return err
	}
	roles, err := proj.ParseShare(*list)
	if err != nil {
		return err
	}
	daemon := process.Daemon{Project: proj, Name: delivery.DaemonFor(roles)}
	links := setup.Links{Root: proj.Root, Worktree: proj.Root, Owner: string(daemon.Name)}
	return supervise(daemon.Supervisor(), proj, func(ctx context.Context) error {
		defer endIfDeleted(ctx, proj.Socket())
		if env.Getenv("SWARMFORGE_PREVENT_SLEEP") != "0" {
			defer keepAwake()()
		}
		child := &child{name: "handoffd", log: daemon}
		for {
			dir, err := links.Make()
			if err != nil {
				return err
			}
			err = child.run(ctx, filepath.Join(dir, setup.DaemonLink), daemonArguments(proj.Root, roles)...)
			if err == nil || ctx.Err() != nil {
				return nil
			}
			if child.starts == 1 && child.refused {
				return cli.Failf("%s(%v)", &child.output, err) // `up` is listening
			}
			stopped := func() bool {
				_, err := project.Load(proj.Root)
				return ctx.Err() != nil || daemon.StopAsked() || errors.Is(err, fs.ErrNotExist)
			}
			if child.pauseAfter(err, stopped) {
				return nil
			}
			child.variables = []string{process.RestartVariable + "=1"}
		}
	})
}

// keepAwake holds off sleep where a program for that works. That program runs
// cat on a pipe from this process, and so ends with it, however it ends.
func keepAwake() (release func()) {
	for _, args := range [][]string{
		{"caffeinate", "-ims", "cat"},
		{"systemd-inhibit", "--what=sleep:idle", "--who=swarmbox", "--why=A swarm is running", "cat"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		pipe, err := cmd.StdinPipe()
		if err != nil || cmd.Start() != nil {
			continue
		}
		gone := make(chan error, 1)
		go func() { gone <- cmd.Wait() }()
		return func() {
			pipe.Close()
			_ = cmd.Process.Signal(syscall.SIGTERM) // it may have failed long ago
			<-gone
		}
	}
	return func() {}
}

// served reports whether every outbox of this machine has a daemon that is ready.
func (l *launch) served() bool {
	return !slices.ContainsFunc(l.Share(l.Local), func(worktree string) bool {
		service := delivery.ServiceOf(l.Project, worktree)
		return !service.Alive || service.Remote || !process.Announced(l.Project, service.Heartbeat)
	})
}

func (l *launch) startDaemon() error {
	for _, worktree := range l.Share(l.Local) {
		service := delivery.ServiceOf(l.Project, worktree)
		otherVersion := service.Version != "" && service.Version != l.env.Version
		if service.Alive && !service.Remote && otherVersion {
			l.env.Sayf("stopping handoffd %s", service.Version)
			old := process.Daemon{Project: l.Project, Name: service.Daemon}
			if err := old.Stop(); err != nil {
				return err
			}
		}
	}
	daemon := process.Daemon{Project: l.Project, Name: delivery.DaemonFor(l.Local)}
	failed := make(chan error, 1)
	started := !l.served() && !daemon.Running()
	if started {
		args := append([]string{SuperviseDaemonName}, daemonArguments(l.Root, l.Local)...)
		if err := detach("handoffd", failed, nil, args...); err != nil {
			return err
		}
	}
	if !process.Await(startTimeout, func() bool { return len(failed) > 0 || l.served() }) {
		return cli.Failf("handoffd does not serve every role after %v. See %s", startTimeout, daemon.LogPath())
	}
	if len(failed) > 0 && !l.served() {
		return <-failed
	}
	l.env.Sayf("%s handoffd", verb(started))
	return nil
}

func daemonArguments(root string, roles []string) []string {
	if roles == nil {
		return []string{root}
	}
	return []string{"--roles=" + strings.Join(roles, ","), root}
}
