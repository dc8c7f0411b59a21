package proofs

import (
	"bytes"
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

// A process is one run of the binary. Its output and status hold once it has ended.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	status         syscall.WaitStatus
	ended          chan struct{}
}

func newProcess(cmd *exec.Cmd) *process {
	p := &process{cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) start() error {
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = p.cmd.Wait() // the status tells
		p.status = p.cmd.ProcessState.Sys().(syscall.WaitStatus)
		close(p.ended)
	}()
	return nil
}

// signal does nothing to a process that has ended.
func (p *process) signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// wait kills a process that outlasts the limit, and reports whether it had to.
func (p *process) wait(limit time.Duration) (late bool) {
	select {
	case <-p.ended:
		return false
	case <-time.After(limit):
		p.signal(syscall.SIGKILL)
		<-p.ended
		return true
	}
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) ok() bool { return p.status == 0 }

func (p *process) killed() bool { return p.status.Signaled() && p.status.Signal() == syscall.SIGKILL }

func (p *process) says(token string) bool {
	return bytes.Contains(p.stdout.Bytes(), []byte(token)) || bytes.Contains(p.stderr.Bytes(), []byte(token))
}

func (p *process) String() string {
	return fmt.Sprintf("%v: exit %d, killed %t\n%s%s",
		p.cmd.Args, p.status.ExitStatus(), p.killed(), &p.stdout, &p.stderr)
}
