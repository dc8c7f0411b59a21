package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// marked returns the processes that have one of some variables. It does without
// ps, which a container may lack.
func marked(marks []string) (pids []int) {
	for _, pid := range allPIDs() {
		environment, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ") // ended, or another user's
		has := func(mark string) bool { return strings.Contains("\x00"+string(environment), "\x00"+mark+"\x00") }
		if slices.ContainsFunc(marks, has) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// hasOnlyZombies reports whether all of a group have ended. bubblewrap leaves its last process for
// init to reap, which in a container may take seconds, or never happen.
func hasOnlyZombies(group int) bool {
	for _, pid := range allPIDs() {
		if own, _ := syscall.Getpgid(pid); own != group {
			continue
		}
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // it may be gone by now
		if !bytes.Contains(status, []byte("\nState:\tZ")) || !bytes.Contains(status, []byte("\nThreads:\t1\n")) {
			return false
		}
	}
	return true
}
