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

	"swarmbox/applets/daemon"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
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
	name := delivery.DaemonFor(roles)
	ctx, stop := cli.UntilStopped()
	defer stop()
	lock, err := (process.Daemon{Project: proj, Name: name}).LockSupervisor()
	if err != nil {
		return err
	}
	defer lock.Close()
	if env.Getenv("SWARMFORGE_PREVENT_SLEEP") != "0" {
		defer keepAwake()()
	}
	// In the root, out of other worktrees' reach, and apart from other machines' links.
	links := helperDir(proj.Root)
	if roles != nil {
		links += "-" + string(name)
	}
	for pause, first := time.Duration(0), true; ; first = false {
		_ = linkAll(proj.Root, links) // each time, since `git clean` takes them; if it fails, the start says why
		var output bytes.Buffer
		cmd := exec.CommandContext(ctx, filepath.Join(links, daemonLink), daemonArguments(proj.Root, roles)...)
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		if cmd.Stderr = &output; !first {
			cmd.Env = append(cmd.Environ(), daemon.RestartVariable+"=1")
		}
		began := time.Now()
		err := cmd.Run()
		if err == nil || ctx.Err() != nil {
			return nil
		} else if first && (cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == 1) {
			return cli.Failf("%s(%v)", &output, err) // it refused to start, and `up` is listening
		}
		// At once the first time, then slower, in case the cause lasts.
		if pause = min(2*pause+50*time.Millisecond, 5*time.Second); time.Since(began) > 2*time.Second {
			pause = 0
		}
		_ = (process.Daemon{Project: proj, Name: name}).Log(fmt.Appendf(nil, "%s crashed (%v); starting again\n%s", protocol.Timestamp(env.Now()), err, &output))
		if !rest(ctx, proj, name, pause) {
			return nil
		}
	}
}

// rest waits between starts, and reports whether there should be another.
func rest(ctx context.Context, proj *project.Project, name delivery.DaemonName, pause time.Duration) bool {
	for until := time.Now().Add(pause); ; time.Sleep(20 * time.Millisecond) {
		if _, err := project.Load(proj.Root); ctx.Err() != nil || (process.Daemon{Project: proj, Name: name}).StopAsked() || errors.Is(err, fs.ErrNotExist) {
			return false
		} else if time.Now().After(until) {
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
