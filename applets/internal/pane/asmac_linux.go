//go:build asmac

package pane

import (
	"encoding/binary"
	"strings"
)

// This file is for `make test-asmac`, and in no shipped binary. It lets Linux tell
// only what macOS would, so that the tests meet the decisions that a Mac makes.

func hasBlockedReader(int) bool { return false }

func foreground(pid int, _ string) ([]process, error) {
	first, err := readStat(pid)
	var members []groupMember
	for pid, stat := range everyProcess() {
		if stat.group == first.frontGroup {
			args := readProc(pid, "cmdline")
			count := binary.NativeEndian.AppendUint32(nil, uint32(strings.Count(args, "\x00")))
			procargs := append(count, "/path\x00\x00"+args...)
			members = append(members, groupMember{pid: pid, parent: stat.parent, procargs: procargs})
		}
	}
	return describeGroup(first.frontGroup, members), err
}
