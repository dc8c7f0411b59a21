//go:build linux && (amd64 || arm64)

package proofs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// These concern the process itself, and no file. Whatever is listed nowhere here
// counts as a change, so a new kind of step is covered unasked.
var harmless = []uint64{
	unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_MPROTECT, unix.SYS_BRK, unix.SYS_PRCTL,
	unix.SYS_PRLIMIT64, unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
	unix.SYS_TGKILL, unix.SYS_RESTART_SYSCALL, unix.SYS_FUTEX, unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD,
	unix.SYS_SCHED_GETAFFINITY, unix.SYS_CLOCK_GETTIME, unix.SYS_GETRANDOM, unix.SYS_EPOLL_CREATE1,
	unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2, unix.SYS_PIPE2, unix.SYS_FCNTL, unix.SYS_CLOSE,
	unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_GETUID, unix.SYS_GETCWD, unix.SYS_UNAME, unix.SYS_EXIT,
	unix.SYS_EXIT_GROUP, unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_WAITID, unix.SYS_WAIT4, unix.SYS_PIDFD_OPEN,
	unix.SYS_PIDFD_SEND_SIGNAL, setThreadPointer,
	unix.SYS_SET_TID_ADDRESS, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, // the C library's, in a build with cgo
}

// step describes a system call, unless it is of no interest.
func (call systemCall) step(thread int) (s step, ok bool) {
	if slices.Contains(harmless, call.number) {
		return s, false
	}
	s = step{kind: changes, number: call.number, path: pathOf(thread, call.args[0])}
	named := func() string { return pathAt(thread, call.args[0], call.args[1]) }
	switch call.number {
	case unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_FSTAT, unix.SYS_GETDENTS64, unix.SYS_LSEEK:
		s.kind = looks
	case unix.SYS_NEWFSTATAT, unix.SYS_READLINKAT, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2:
		s.kind = looks
		s.path = named()
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		s.kind = syncs
	case unix.SYS_OPENAT:
		s.path = named()
		flags := call.args[2]
		if flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) == 0 {
			s.kind = looks
		}
		if flags&unix.O_CREAT != 0 {
			s.action = creates
		}
	case unix.SYS_WRITE, unix.SYS_PWRITE64:
		s.action = writes
		if call.args[0] == 1 {
			s.action = prints
			s.text = textAt(thread, call.args[1], min(int(call.args[2]), maxText))
		}
		// The rest goes to stderr, to git, or to the runtime's own descriptors.
		return s, s.action == prints || filepath.IsAbs(s.path)
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		s.action = renames
		s.path = named()
		s.target = pathAt(thread, call.args[2], call.args[3])
	case unix.SYS_UNLINKAT:
		s.action = removes
		s.path = named()
	case unix.SYS_MKDIRAT:
		s.action = makesFolder
		s.path = named()
	}
	return s, true
}

// pathOf returns what a thread has open under a descriptor.
func pathOf(thread int, descriptor uint64) string {
	link := fmt.Sprintf("/proc/%d/fd/%d", thread, int32(descriptor))
	if int32(descriptor) == unix.AT_FDCWD {
		link = fmt.Sprintf("/proc/%d/cwd", thread)
	}
	path, _ := os.Readlink(link) // the argument may be no descriptor
	return path
}

// pathAt resolves the two arguments that name a file: a folder, and a name's address.
func pathAt(thread int, folder, address uint64) string {
	name, _, _ := strings.Cut(textAt(thread, address, maxText), "\x00")
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(pathOf(thread, folder), name)
}

const maxText = 4096

// textAt reads a thread's memory, as far as there is any.
func textAt(thread int, address uint64, size int) string {
	var text [maxText]byte
	local := []unix.Iovec{{Base: &text[0], Len: uint64(size)}}
	n, _ := unix.ProcessVMReadv(thread, local, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	return string(text[:max(n, 0)])
}
