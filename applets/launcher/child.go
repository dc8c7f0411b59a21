package launcher

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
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
	err := cmd.Run()
	c.ran = time.Since(began)
	c.refused = cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == 1
	return err
}

// pauseAfter logs a crash and waits, unless stopped says that there is no need. The pause
// is none after a good run, and then grows, in case the cause lasts.
func (c *child) pauseAfter(crash error, stopped func() bool) (wasStopped bool) {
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
