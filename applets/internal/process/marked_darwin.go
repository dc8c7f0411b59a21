package process

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// marked returns the processes that have one of some variables.
func marked(marks []string) (pids []int) {
	all, _ := exec.Command("/bin/ps", "axeww", "-o", "pid=", "-o", "command=").Output() // it comes with the system
	for line := range strings.Lines(string(all)) {
		words := strings.Fields(line)
		if !slices.ContainsFunc(marks, func(mark string) bool { return slices.Contains(words, mark) }) {
			continue
		}
		if pid, err := strconv.Atoi(words[0]); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// hasOnlyZombies need not look: launchd reaps at once.
func hasOnlyZombies(int) bool { return false }
