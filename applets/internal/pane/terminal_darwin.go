package pane

import "golang.org/x/sys/unix"

const (
	getModes         = unix.TIOCGETA
	setModesAndFlush = unix.TIOCSETAF
	countInput       = 0x4004667f // FIONREAD, which x/sys does not name here
)

// hasBlockedReader cannot be answered on macOS.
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
	var members []groupMember
	for _, p := range group {
		procargs, _ := unix.SysctlRaw("kern.procargs2", int(p.Proc.P_pid)) // refused for another user's
		members = append(members, groupMember{
			pid:      int(p.Proc.P_pid),
			parent:   int(p.Eproc.Ppid),
			name:     unix.ByteSliceToString(p.Proc.P_comm[:]),
			procargs: procargs,
		})
	}
	return describeGroup(int(first.Eproc.Tpgid), members), nil
}
