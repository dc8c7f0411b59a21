package proofs

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Here that takes no system call, so this is the number of none.
const setThreadPointer = ^uint64(0)

func cancelCall(thread int) {
	none := int32(-1)
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(&none)), Len: 4}
	_ = ptrace(unix.PTRACE_SETREGSET, thread, unix.NT_ARM_SYSTEM_CALL, unsafe.Pointer(&vector))
}

func setResult(thread int, result int64) {
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(thread, &registers) == nil {
		registers.Regs[0] = uint64(result)
		_ = unix.PtraceSetRegs(thread, &registers)
	}
}
