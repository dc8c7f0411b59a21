package process

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// marked returns the processes that have one of some variables. It does without
// ps, which a container may lack.
func marked(marks []string) (pids []int) {
	entries, _ := os.ReadDir("/proc") // the binary cannot even find itself without it
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // ended, or another user's
		has := func(mark string) bool { return strings.Contains("\x00"+string(environment), "\x00"+mark+"\x00") }
		if slices.ContainsFunc(marks, has) {
			pids = append(pids, pid)
		}
	}
	return pids
}
