//go:build linux && (amd64 || arm64)

package proofs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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
	err = errors.Join(err, unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL))
	if _, infoErr := callOf(pid); err != nil || infoErr != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		return errors.Join(err, infoErr)
	}
	return unix.PtraceSyscall(pid, 0)
}

// follow ignores the errors of ptrace, since a thread may die at any moment.
func follow(pid int, decide func(step) fate) (status syscall.WaitStatus) {
	skipped := map[int]syscall.Errno{} // by thread
	resume := unix.PtraceSyscall
	for dying := false; ; {
		thread, err := syscall.Wait4(-pid, &status, unix.WALL|unix.WNOTHREAD, nil)
		switch {
		case err == syscall.EINTR:
			continue
		case err != nil:
			panic(err)
		case !status.Stopped() && thread == pid:
			return status
		case !status.Stopped() || dying:
			continue
		}
		signal := status.StopSignal()
		if signal == syscall.SIGTRAP|0x80 {
			call, _ := callOf(thread)
			if errno, ok := skipped[thread]; ok && call.op == unix.PTRACE_SYSCALL_INFO_EXIT {
				delete(skipped, thread)
				setResult(thread, -int64(errno))
				if errno != 0 {
					resume = unix.PtraceCont // one fault is all, and stopping is slow
				}
			} else if step, ok := call.step(thread); ok {
				if fate := decide(step); fate.kill {
					dying = syscall.Kill(pid, syscall.SIGKILL) == nil
					continue
				} else if fate.skip {
					skipped[thread] = fate.errno
					cancelCall(thread)
				}
			}
		}
		if signal&^0x80 == syscall.SIGTRAP || signal == syscall.SIGSTOP {
			signal = 0 // the tracing's own
		}
		_ = resume(thread, int(signal))
	}
}

// A systemCall is the kernel's ptrace_syscall_info.
type systemCall struct {
	op     uint8
	_      [23]byte
	number uint64
	args   [6]uint64
}

func callOf(thread int) (call systemCall, err error) {
	err = ptrace(unix.PTRACE_GET_SYSCALL_INFO, thread, unsafe.Sizeof(call), unsafe.Pointer(&call))
	return call, err
}

func ptrace(request, thread int, address uintptr, data unsafe.Pointer) error {
	if _, _, errno := syscall.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), address, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// These concern the process itself, and no file. Whatever is listed nowhere here
// counts as a change, so a new kind of step is covered unasked.
var inward = []uint64{
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_MPROTECT, unix.SYS_BRK, unix.SYS_PRCTL, unix.SYS_PRLIMIT64,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_TGKILL, unix.SYS_RESTART_SYSCALL,
	unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY, unix.SYS_CLOCK_GETTIME, unix.SYS_GETRANDOM,
	unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2, unix.SYS_PIPE2, unix.SYS_FCNTL, unix.SYS_CLOSE,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_GETUID, unix.SYS_GETCWD, unix.SYS_UNAME, unix.SYS_EXIT, unix.SYS_EXIT_GROUP,
	unix.SYS_SET_TID_ADDRESS, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, // the C library's, in a build with cgo
	unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_WAITID, unix.SYS_WAIT4, unix.SYS_PIDFD_OPEN, unix.SYS_PIDFD_SEND_SIGNAL, setThreadPointer,
}

var (
	lookAtFile = []uint64{unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_FSTAT, unix.SYS_GETDENTS64, unix.SYS_LSEEK}
	lookAtName = []uint64{unix.SYS_OPENAT, unix.SYS_NEWFSTATAT, unix.SYS_READLINKAT, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2}
	// Only so that a failing test names the file, and not just its folder.
	changeName = []uint64{unix.SYS_RENAMEAT, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT}
)

func (call systemCall) step(thread int) (s step, ok bool) {
	if call.op != unix.PTRACE_SYSCALL_INFO_ENTRY || slices.Contains(inward, call.number) {
		return s, false
	}
	s = step{kind: changes, number: call.number}
	fd := int32(call.args[0])
	if s.path, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, fd)); call.number == unix.SYS_WRITE && fd != 1 && !filepath.IsAbs(s.path) {
		return s, false // to stderr, to git, or to the runtime's own descriptors
	}
	if slices.Contains(lookAtName, call.number) || slices.Contains(changeName, call.number) {
		if name := stringAt(thread, call.args[1]); filepath.IsAbs(name) {
			s.path = name
		} else {
			s.path = filepath.Join(s.path, name)
		}
	}
	switch {
	case call.number == unix.SYS_OPENAT && call.args[2]&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0:
	case call.number == unix.SYS_FSYNC || call.number == unix.SYS_FDATASYNC:
		s.kind = syncs
	case slices.Contains(lookAtFile, call.number) || slices.Contains(lookAtName, call.number):
		s.kind = looks
	}
	return s, true
}

func stringAt(thread int, address uint64) string {
	const size = 1024
	text := make([]byte, size)
	n, _ := unix.ProcessVMReadv(thread, []unix.Iovec{{Base: &text[0], Len: size}}, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	text, _, _ = bytes.Cut(text[:max(n, 0)], []byte{0})
	return string(text)
}
