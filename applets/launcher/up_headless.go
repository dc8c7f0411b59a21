package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// SuperviseWorkerName is the applet that `up --headless` leaves running for each worker.
const SuperviseWorkerName = "supervise-worker"

// upHeadless starts the workers and the daemon side by side, and returns once all
// of them wait for work.
func (l *launch) upHeadless() error {
	self, err := cli.Self()
	if err != nil {
		return err
	}
	failed := make(chan error, len(l.Roles))
	for _, role := range l.rolesToRun() {
		if _, inPane := process.Agent(l.Project, role.Name); inPane || l.isHeadless(role) {
			l.env.Sayf("running %s", role.Name)
			continue
		}
		var complaint bytes.Buffer
		cmd := exec.Command(self, SuperviseWorkerName, "--", role.Name, l.Root)
		cmd.Dir = "/"
		cmd.Env = append(os.Environ(), process.WorkerMark(l.Root, role.Name))
		cmd.Stderr = &complaint
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it outlives this terminal
		if err := cmd.Start(); err != nil {
			return err
		}
		go func() {
			_ = cmd.Wait() // it has said why
			failed <- cli.Failf("The worker %s did not start.\n%s", role.Name, strings.TrimSpace(complaint.String()))
		}()
		l.started = append(l.started, role)
		l.env.Sayf("started %s (%s, headless)", role.Name, role.Agent)
	}
	if err := l.startDaemon(); err != nil {
		return err
	}
	isReady := func(role config.Role) bool { return isListening(l.Project, role) }
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(2 * time.Millisecond) {
		switch l.started = slices.DeleteFunc(l.started, isReady); {
		case len(failed) > 0:
			return <-failed
		case len(l.started) == 0:
			return nil
		case time.Now().After(deadline):
			return cli.Failf("The worker %s has not started after %v.", l.started[0].Name, startTimeout)
		}
	}
}

func isListening(p *project.Project, role config.Role) bool {
	q, err := queue.Open(p, role.Path)
	if err != nil {
		return false
	}
	defer q.Close()
	return q.Listening(role.Name)
}

// SuperviseWorker runs `work` for one worker, and again whenever that ends, until it
// is stopped itself.
func SuperviseWorker(env *cli.Env) error {
	operands, err := env.Flags().Operands(2, 2)
	if err != nil {
		return err
	}
	name, root := operands[0], operands[1]
	proj, errProject := env.WholeProject(root)
	self, errSelf := cli.Self()
	if err := errors.Join(errProject, errSelf); err != nil {
		return err
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	if ctx, err = process.UntilDeleted(ctx, root); err != nil {
		return err
	}
	lock, err := process.LockWorkerSupervisor(proj, name)
	if err != nil {
		return err
	}
	defer lock.Close()
	role, n := protocol.SplitWorker(name)
	var pause time.Duration
	for first := true; ; first = false {
		var output lastLine
		cmd := exec.CommandContext(ctx, self, "work", role)
		cmd.Env = append(os.Environ(), cli.RootVariable+"="+root, cli.WorkerVariable+"="+strconv.Itoa(n))
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.Stderr = &output
		began := time.Now()
		err := cmd.Run()
		if ctx.Err() != nil {
			return nil
		}
		if first && time.Since(began) < time.Second && cmd.ProcessState.ExitCode() == 1 {
			return cli.Failf("%s", output.end) // it refused to start, and `up` is listening
		}
		entry := fmt.Appendf(nil, "%s worker %s ended (%v); starting again: %s\n",
			protocol.Timestamp(env.Now()), name, err, &output)
		_ = process.Daemon{Project: proj, Name: delivery.WholeDaemon}.Log(entry) // there is nobody else to tell
		pause = restartPause(pause, time.Since(began))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// endWorkers ends what `up --headless` started, with all that their commands
// started. It returns how many workers there were.
func endWorkers(proj *project.Project, roles config.Roles) (count int, err error) {
	var workers, commands []string
	for _, role := range roles {
		workers = append(workers, process.WorkerMark(proj.Root, role.Name))
		if process.IsSupervised(proj, role.Name) {
			count++
		}
	}
	if process.EndWorkers(workers...) {
		count = max(count, 1)
	}
	for _, role := range roles {
		if process.IsSupervised(proj, role.Name) && !delivery.ServiceOf(proj, role.Path).Remote {
			err = cli.Failf("The worker %s still runs, out of reach from here. `ps ax | grep %s` finds it.",
				role.Name, SuperviseWorkerName)
		}
		// A `work` that someone runs by hand is theirs to end.
		if !isListening(proj, role) {
			commands = append(commands, process.CommandMark(role.Path, role.Name))
		}
	}
	process.EndCommands(commands...)
	return count, err
}
