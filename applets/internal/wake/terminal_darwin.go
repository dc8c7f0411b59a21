package wake

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	getModes   = unix.TIOCGETA
	countInput = 0x4004667f // FIONREAD, which x/sys does not name here
)

func flushInput(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCIFLUSH) }

// hasBlockedReader cannot be answered on macOS, so every line reader is probed.
func hasBlockedReader(int) bool { return false }

// foreground lists the processes of the foreground group on the terminal of
// process pid.
func foreground(pid int, _ string) ([]process, error) {
	first, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return nil, err
	}
	group, err := unix.SysctlKinfoProcSlice("kern.proc.pgrp", int(first.Eproc.Tpgid))
	if err != nil {
		return nil, err
	}
	var front []process
	for _, p := range group {
		args := arguments(int(p.Proc.P_pid))
		if args == nil {
			args = []string{unix.ByteSliceToString(p.Proc.P_comm[:])}
		}
		// Descriptors cannot be seen without cgo. A shell that leads its group is
		// on the terminal; one that a client started in its own is on a pipe.
		onTTY := p.Proc.P_pid == first.Eproc.Tpgid || !takesCommands(args)
		front = append(front, process{args: args, onTTY: onTTY, mayPoll: true})
	}
	return front, nil
}

// arguments reads a count, the program's path, padding, and that many strings.
func arguments(pid int) []string {
	raw, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(raw) < 4 {
		return nil
	}
	_, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	args := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return args[:min(int(binary.NativeEndian.Uint32(raw)), len(args))]
}
