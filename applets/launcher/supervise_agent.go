package launcher

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// SuperviseAgentName is the applet that `up` runs in each pane. tmux could run
// the agent itself, but does not always learn how it ended.
const SuperviseAgentName = "supervise-agent"

const (
	// An agent that fails sooner than this would only fail again.
	provenAfter = time.Minute
	// hangUpPatience is how long an agent has to leave after a hang-up.
	hangUpPatience = 3 * time.Second
)

// SuperviseAgent runs a role's agent in the foreground of this terminal, and
// runs it again if it crashes.
func SuperviseAgent(env *cli.Env) error {
	operands, err := env.Flags().Operands(2, 2)
	if err != nil {
		return err
	}
	plan, _, err := readWindows(operands[1])
	if err != nil {
		return err
	}
	at := slices.Index(plan.Roles.Names(), operands[0])
	if at < 0 {
		return cli.Failf("Unknown role: %s", operands[0])
	}
	role := plan.Roles[at]
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGINT)
	lock, err := process.LockAgent(plan.Project, role.Name)
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("An agent for %s already runs in another terminal. Two would do each task twice.", role.Name)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	args, variables, err := agentCommand(env, role, plan.windows[at].Args)
	if err != nil {
		return err
	}
	restore := saveTerminal()
	for {
		program, err := findProgram(plan.Root, args[0])
		if err != nil {
			return err
		}
		cmd := &exec.Cmd{Path: program, Args: args, Dir: role.Path, Env: variables, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
			SysProcAttr: &syscall.SysProcAttr{Foreground: true}}
		began := time.Now()
		code, dismissed, err := foreground(cmd, ended)
		if err != nil {
			return err
		} else if dismissed || !shouldRestart(code, time.Since(began)) {
			return &cli.Failure{Code: code}
		}
		restore()
		fmt.Fprintf(env.Stdout, "%s\n%s crashed with status %d, and is started again.\n", resetScreen, protocol.Printable(args[0]), code)
	}
}

// shouldRestart tells a crash from an exit that someone asked for.
func shouldRestart(code int, ran time.Duration) bool {
	asked := []int{0, 128 + int(syscall.SIGHUP), 128 + int(syscall.SIGINT), 128 + int(syscall.SIGTERM)}
	return ran >= provenAfter && !slices.Contains(asked, code)
}

// foreground runs a job as a shell would, and returns its status as a shell
// would. A signal on ended dismisses it. Nothing of its group is left running.
func foreground(cmd *exec.Cmd, ended <-chan os.Signal) (code int, dismissed bool, err error) {
	if err := cmd.Start(); err != nil {
		return 0, false, err
	}
	pid, exited := cmd.Process.Pid, make(chan syscall.WaitStatus, 1)
	defer cmd.Process.Release()
	go func() {
		var status syscall.WaitStatus
		for {
			_, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil)
			if err == nil && status.Stopped() {
				_ = syscall.Kill(-pid, syscall.SIGCONT) // after Ctrl-Z there is no shell to say fg to
			} else if err != syscall.EINTR {
				exited <- status
				return
			}
		}
	}()
	var status syscall.WaitStatus
	select {
	case status = <-exited:
		_ = syscall.Kill(-pid, syscall.SIGHUP) // fails if the group is empty
	case <-ended:
		dismissed = true
		_ = syscall.Kill(-pid, syscall.SIGHUP)
		overdue := time.AfterFunc(hangUpPatience, func() { _ = syscall.Kill(-pid, syscall.SIGKILL) })
		status = <-exited
		overdue.Stop()
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	if status.Signaled() {
		return 128 + int(status.Signal()), dismissed, nil
	}
	return status.ExitStatus(), dismissed, nil
}
