package launcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// supervise runs do as one of the swarm's supervisors, until a signal comes.
func supervise(s process.Supervisor, proj *project.Project, do func(context.Context) error) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	return s.Become(ctx, proj, do)
}

// A child is a program that its supervisor starts again whenever it crashes.
type child struct {
	name      string
	variables []string // added to its environment
	log       process.Daemon

	renewed  chan []string // the environments of later calls of `up`
	renewing bool          // its last run was asked to end for one of those

	starts  int
	refused bool // its last run exited 1, or did not even begin
	ran     time.Duration
	output  bytes.Buffer
	pause   time.Duration
}

func (c *child) run(ctx context.Context, program string, args ...string) error {
	c.starts++
	c.output.Reset()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), c.variables...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Stderr = &c.output
	began := time.Now()
	err := cmd.Start()
	if err == nil {
		err = c.await(cmd)
	}
	c.ran = time.Since(began)
	c.refused = cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == 1
	return err
}

// await waits for the child. If `up` is run again with other variables, as after mending a key,
// they become ours, and the child is asked to end.
func (c *child) await(cmd *exec.Cmd) error {
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for c.renewing = false; ; {
		select {
		case err := <-ended:
			return err
		case variables := <-c.renewed:
			if !slices.Equal(lasting(variables), lasting(os.Environ())) {
				setEnvironment(append(variables, sandbox.Matching(os.Environ(), process.WorkerVariable)...))
				c.renewing = cmd.Process.Signal(process.RenewSignal) == nil
			}
		}
	}
}

// lasting leaves out the variables that differ between two commands in one shell.
func lasting(variables []string) []string {
	passing := sandbox.Matching(variables, "_", "PWD", "OLDPWD", "SHLVL", process.WorkerVariable)
	variables = slices.Sorted(slices.Values(variables))
	return slices.DeleteFunc(variables, func(variable string) bool { return slices.Contains(passing, variable) })
}

// environmentPipe is the FIFO through which `up` reaches a supervisor, so that no key is written to a disk.
func environmentPipe(root string, s process.Supervisor) string {
	state, _ := project.StateDir(root) // without it there is no such file, and the variables stay
	return filepath.Join(state, "pipes", protocol.Digest(root, string(s)))
}

// listen makes that FIFO, and returns the function that removes it.
func (c *child) listen(pipe string) (remove func()) {
	c.renewed = make(chan []string)
	if filepath.IsAbs(pipe) && os.MkdirAll(filepath.Dir(pipe), 0o700) == nil {
		_ = syscall.Mkfifo(pipe, 0o600) // a killed supervisor may have left it
	}
	go func() {
		for data, err := os.ReadFile(pipe); err == nil; data, err = os.ReadFile(pipe) {
			if text, isWhole := strings.CutSuffix(string(data), "\x00\x00"); isWhole {
				c.renewed <- strings.Split(text, "\x00")
			}
		}
	}()
	return func() { _ = os.Remove(pipe) }
}

// renew hands our environment to a supervisor that is running.
func (l *launch) renew(s process.Supervisor) {
	if pipe, err := os.OpenFile(environmentPipe(l.Root, s), os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil {
		_, _ = pipe.WriteString(strings.Join(os.Environ(), "\x00") + "\x00\x00") // it may just have ended
		pipe.Close()
	}
}

// pauseAfter logs a crash and waits, unless stopped says that there is no need. The pause
// is none after a good run, and then grows, in case the cause lasts.
func (c *child) pauseAfter(crash error, stopped func() bool) (wasStopped bool) {
	if c.renewing {
		return stopped()
	}
	entry := fmt.Appendf(nil, "%s %s crashed (%v); starting again\n%s",
		protocol.Timestamp(time.Now()), c.name, crash, &c.output)
	_ = c.log.Log(entry) // there is nobody else to tell
	c.pause = min(2*c.pause+50*time.Millisecond, 5*time.Second)
	if c.ran > 2*time.Second {
		c.pause = 0
	}
	return process.Await(c.pause, stopped)
}

// detach starts a supervisor that outlives this terminal. If it ends, what it has said
// is sent to failed.
func detach(what string, failed chan<- error, variables []string, args ...string) error {
	self, err := cli.Self()
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	cmd := exec.Command(self, args...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stderr = &complaint
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // it has said why
		failed <- cli.Failf("%s did not start.\n%s", what, strings.TrimSpace(complaint.String()))
	}()
	return nil
}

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
		defer child.listen(environmentPipe(proj.Root, daemon.Supervisor()))()
		for {
			dir, err := links.Make()
			if err != nil {
				return err
			}
			err = child.run(ctx, filepath.Join(dir, setup.DaemonLink), daemonArguments(proj.Root, roles)...)
			if err == nil && !child.renewing || ctx.Err() != nil {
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
	if !started && l.willLand() {
		l.renew(daemon.Supervisor()) // for the check's sake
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

// SuperviseWorkerName is the applet that `up --headless` leaves running for each worker.
const SuperviseWorkerName = "supervise-worker"

// upHeadless starts the workers and the daemon side by side, and returns once all
// of them wait for work.
func (l *launch) upHeadless() error {
	failed := make(chan error, len(l.Roles))
	for _, role := range l.rolesToRun() {
		if process.OfAgent(role.Name).Runs(l.Project) || l.isHeadless(role) {
			l.renew(process.OfWorker(role.Name))
			l.env.Sayf("running %s", role.Name)
			continue
		}
		mark := []string{process.WorkerMark(l.Root, role.Name)}
		err := detach("The worker "+role.Name, failed, mark, SuperviseWorkerName, "--", role.Name, l.Root)
		if err != nil {
			return err
		}
		l.started = append(l.started, role)
		l.env.Sayf("started %s (%s, headless)", role.Name, role.Agent)
	}
	if err := l.startDaemon(); err != nil {
		return err
	}
	inTime := process.Await(startTimeout, func() bool {
		l.started = slices.DeleteFunc(l.started, func(r config.Role) bool { return queue.IsListening(l.Project, r) })
		return len(failed) > 0 || len(l.started) == 0
	})
	switch {
	case len(failed) > 0:
		return <-failed
	case !inTime:
		return cli.Failf("The worker %s has not started after %v.", l.started[0].Name, startTimeout)
	}
	return nil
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
	role, n := protocol.SplitWorker(name)
	child := &child{name: "worker " + name, log: process.Daemon{Project: proj, Name: delivery.WholeDaemon}}
	child.variables = []string{cli.RootVariable + "=" + root, cli.WorkerVariable + "=" + strconv.Itoa(n)}
	return supervise(process.OfWorker(name), proj, func(ctx context.Context) error {
		defer child.listen(environmentPipe(root, process.OfWorker(name)))()
		stopped := func() bool { return ctx.Err() != nil }
		for {
			err := child.run(ctx, self, "work", role)
			if child.starts == 1 && child.refused && child.ran < time.Second {
				return cli.Failf("%s", &child.output) // `up` is listening
			}
			if stopped() || child.pauseAfter(err, stopped) {
				return nil
			}
		}
	})
}

// endWorkers ends what `up --headless` started, with all that their commands
// started. It returns how many workers there were.
func endWorkers(proj *project.Project, roles config.Roles) (count int, err error) {
	var workers, commands []string
	for _, role := range roles {
		workers = append(workers, process.WorkerMark(proj.Root, role.Name))
		if process.OfWorker(role.Name).Runs(proj) {
			count++
		}
	}
	if process.EndWorkers(workers...) {
		count = max(count, 1)
	}
	for _, role := range roles {
		if process.OfWorker(role.Name).Runs(proj) && !delivery.ServiceOf(proj, role.Path).Remote {
			err = cli.Failf("The worker %s still runs, out of reach from here. `ps ax | grep %s` finds it.",
				role.Name, SuperviseWorkerName)
		}
		// A `work` that someone runs by hand is theirs to end.
		if !queue.IsListening(proj, role) {
			commands = append(commands, process.CommandMark(role.Path, role.Name))
		}
	}
	process.EndCommands(commands...)
	return count, err
}
