package process

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
)

// AgentMark is a variable for a role's agent. All that the agent starts inherits
// it, also what leaves its process group and its session.
func AgentMark(root, role string) string { return "SWARMBOX_AGENT=" + protocol.Digest(root, role)[:16] }

// Leftovers returns the pid and command line of each process that the roles'
// agents started, and that still runs.
func Leftovers(root string, roles []string) (found []string) {
	all, _ := exec.Command("ps", "axeww", "-o", "pid=", "-o", "command=").Output() // without ps, none is named
	for line := range strings.Lines(string(all)) {
		if !slices.ContainsFunc(roles, func(role string) bool { return strings.Contains(line, AgentMark(root, role)) }) {
			continue
		}
		// Asked for again, without the environment and its secrets.
		pid := strings.Fields(line)[0]
		command, err := exec.Command("ps", "-o", "command=", "-p", pid).Output()
		if err == nil && pid != strconv.Itoa(os.Getpid()) {
			found = append(found, pid+" "+protocol.Printable(strings.TrimSpace(string(command))))
		}
	}
	return found
}
