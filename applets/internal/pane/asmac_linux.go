//go:build asmac

package pane

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// This file is for `make test-asmac`, and in no shipped binary. It lets Linux tell
// only what macOS would, so that the tests meet the decisions that a Mac makes.

const (
	getModes   = unix.TCGETS
	countInput = unix.TIOCINQ
)

func hasBlockedReader(int) bool { return false }

func foreground(pid int, _ string) ([]process, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return nil, err
	}
	leader, _ := strconv.Atoi(statFields(stat)[5])
	var members []groupMember
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if group, _ := unix.Getpgid(pid); pid == 0 || group != leader {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue // it has just exited
		}
		parent, _ := strconv.Atoi(statFields(stat)[1])
		args, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		count := binary.NativeEndian.AppendUint32(nil, uint32(bytes.Count(args, []byte{0})))
		procargs := bytes.Join([][]byte{count, []byte("/path\x00\x00"), args}, nil)
		members = append(members, groupMember{pid: pid, parent: parent, procargs: procargs})
	}
	return describeGroup(leader, members), err
}

// statFields returns what follows the name, which may hold anything.
func statFields(stat []byte) []string {
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}
