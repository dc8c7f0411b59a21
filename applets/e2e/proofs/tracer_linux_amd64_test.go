package proofs

import "golang.org/x/sys/unix"

const setThreadPointer = unix.SYS_ARCH_PRCTL

func cancelCall(thread int) { edit(thread, func(r *unix.PtraceRegs) { r.Orig_rax = ^uint64(0) }) }

func setResult(thread int, result int64) {
	edit(thread, func(r *unix.PtraceRegs) { r.Rax = uint64(result) })
}

func edit(thread int, change func(*unix.PtraceRegs)) {
	var registers unix.PtraceRegs
	if unix.PtraceGetRegs(thread, &registers) == nil {
		change(&registers)
		_ = unix.PtraceSetRegs(thread, &registers)
	}
}
