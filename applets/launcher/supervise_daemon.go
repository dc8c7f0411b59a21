package launcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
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
	ctx, stop := cli.UntilStopped()
	defer stop()
	if ctx, err = process.UntilDeleted(ctx, proj.Root); err != nil {
		return err
	}
	defer endIfDeleted(ctx, proj.Socket())
	daemon := process.Daemon{Project: proj, Name: delivery.DaemonFor(roles)}
	lock, err := daemon.LockSupervisor()
	if err != nil {
		return err
	}
	defer lock.Close()
	if env.Getenv("SWARMFORGE_PREVENT_SLEEP") != "0" {
		defer keepAwake()()
	}
	return keepDaemonRunning(ctx, env, daemon, roles)
}

func keepDaemonRunning(ctx context.Context, env *cli.Env, daemon process.Daemon, roles []string) error {
	root := daemon.Project.Root
	links := setup.Links{Root: root, Worktree: root, Owner: string(daemon.Name)}
	var pause time.Duration
	for first := true; ; first = false {
		dir, err := links.Make()
		if err != nil {
			return err
		}
		var output bytes.Buffer
		cmd := exec.CommandContext(ctx, filepath.Join(dir, setup.DaemonLink), daemonArguments(root, roles)...)
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.Stderr = &output
		if !first {
			cmd.Env = append(cmd.Environ(), process.RestartVariable+"=1")
		}
		began := time.Now()
		err = cmd.Run()
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if first && (cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == 1) {
			return cli.Failf("%s(%v)", &output, err) // it refused to start, and `up` is listening
		}
		pause = restartPause(pause, time.Since(began))
		entry := fmt.Appendf(nil, "%s crashed (%v); starting again\n%s", protocol.Timestamp(env.Now()), err, &output)
		_ = daemon.Log(entry) // there is nobody else to tell
		if !waitToRestart(ctx, daemon, pause) {
			return nil
		}
	}
}

// restartPause is none after a good run, and then grows, in case the cause lasts.
func restartPause(last, ran time.Duration) time.Duration {
	if ran > 2*time.Second {
		return 0
	}
	return min(2*last+50*time.Millisecond, 5*time.Second)
}

// waitToRestart waits between starts, and reports whether there should be another.
func waitToRestart(ctx context.Context, daemon process.Daemon, pause time.Duration) bool {
	for until := time.Now().Add(pause); ; time.Sleep(20 * time.Millisecond) {
		_, err := project.Load(daemon.Project.Root)
		if ctx.Err() != nil || daemon.StopAsked() || errors.Is(err, fs.ErrNotExist) {
			return false
		}
		if time.Now().After(until) {
			return true
		}
	}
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
