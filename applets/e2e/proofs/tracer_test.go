//go:build linux && (amd64 || arm64)

package proofs

import (
	"errors"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// trace starts a process under ptrace, and asks decide about each step of each
// of its threads. The programs that it starts in turn run free.
func (p *process) trace(decide func(step) fate) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // a tracee obeys only the thread that started it
		defer runtime.UnlockOSThread()
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
		err := p.cmd.Start()
		if err == nil {
			err = seize(p.cmd.Process.Pid)
		}
		if started <- err; err == nil {
			p.status = follow(p.cmd.Process.Pid, decide)
			_ = p.cmd.Wait() // for the output alone; follow has reaped it
			close(p.ended)
		}
	}()
	return <-started
}

// seize takes over a process that has stopped at its exec.
func seize(pid int) error {
	_, err := syscall.Wait4(pid, nil, unix.WALL, nil)
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_EXITKILL
	err = errors.Join(err, unix.PtraceSetOptions(pid, options))
	if _, infoErr := callOf(pid); err != nil || infoErr != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		return errors.Join(err, infoErr)
	}
	return unix.PtraceSyscall(pid, 0)
}

// A tracer holds what it knows of one process's threads.
type tracer struct {
	pid     int
	decide  func(step) fate
	inCall  map[int]fate // by thread, for the system call that it is in
	dying   bool
	faulted bool // one fault is all, and stopping is slow, so it now runs free
}

// follow ignores the errors of ptrace, since a thread may die at any moment.
func follow(pid int, decide func(step) fate) (status syscall.WaitStatus) {
	t := tracer{pid: pid, decide: decide, inCall: map[int]fate{}}
	for {
		thread, err := syscall.Wait4(-pid, &status, unix.WALL|unix.WNOTHREAD, nil)
		switch {
		case err == syscall.EINTR:
		case err != nil:
			panic(err)
		case !status.Stopped() && thread == pid:
			return status
		case status.Stopped() && !t.dying:
			t.stopped(thread, status.StopSignal())
		}
	}
}

// atSystemCall is the signal of a thread that enters or leaves a system call.
const atSystemCall = syscall.SIGTRAP | 0x80

func (t *tracer) stopped(thread int, signal syscall.Signal) {
	if signal == atSystemCall {
		call, _ := callOf(thread)
		switch call.op {
		case unix.PTRACE_SYSCALL_INFO_ENTRY:
			t.enter(thread, call)
		case unix.PTRACE_SYSCALL_INFO_EXIT:
			t.leave(thread, call)
		}
	}
	if signal == atSystemCall || signal == syscall.SIGTRAP || signal == syscall.SIGSTOP {
		signal = 0 // the tracing's own
	}
	switch {
	case t.dying:
	case t.faulted:
		_ = unix.PtraceCont(thread, int(signal))
	default:
		_ = unix.PtraceSyscall(thread, int(signal))
	}
}

func (t *tracer) enter(thread int, call systemCall) {
	step, ok := call.step(thread)
	if !ok {
		return
	}
	fate := t.decide(step)
	t.inCall[thread] = fate
	switch {
	case fate.kill:
		t.dying = syscall.Kill(t.pid, syscall.SIGKILL) == nil
	case fate.skip:
		cancelCall(thread)
	}
}

func (t *tracer) leave(thread int, call systemCall) {
	fate := t.inCall[thread]
	delete(t.inCall, thread)
	switch {
	case fate.skip:
		setResult(thread, -int64(fate.errno))
		t.faulted = t.faulted || fate.errno != 0
	case fate.onSuccess != nil && int64(call.number) >= 0:
		fate.onSuccess()
	}
}

// A systemCall is the kernel's ptrace_syscall_info.
type systemCall struct {
	op     uint8
	_      [23]byte
	number uint64 // or, on the way out, the result
	args   [6]uint64
}

func callOf(thread int) (call systemCall, err error) {
	err = ptrace(unix.PTRACE_GET_SYSCALL_INFO, thread, unsafe.Sizeof(call), unsafe.Pointer(&call))
	return call, err
}

func ptrace(request, thread int, address uintptr, data unsafe.Pointer) error {
	_, _, errno := syscall.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), address, uintptr(data), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
