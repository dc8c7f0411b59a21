package process

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"swarmbox/protocol"
)

// A mark is a variable by which a process is known later. All that it starts
// inherits it, also what leaves its process group and its session. A pid on file
// would not do: it may be another program's by then, or an agent's choice.
func mark(name, folder, role string) string { return name + "=" + protocol.Digest(folder, role)[:16] }

// AgentMark is for the agent in a role's pane.
func AgentMark(root, role string) string { return mark("SWARMBOX_AGENT", root, role) }

// CommandMark is for the commands of a headless worker.
func CommandMark(worktree, role string) string { return mark("SWARMBOX_COMMAND", worktree, role) }

// CheckMark is a CommandMark for the project's check.
func CheckMark(root string) string { return CommandMark(root, "") }

// WorkerVariable is the name in a WorkerMark.
const WorkerVariable = "SWARMBOX_WORKER"

// WorkerMark is for a `work` that `up` started, and its supervisor.
func WorkerMark(root, role string) string { return mark(WorkerVariable, root, role) }

func othersMarked(marks []string) []int {
	return slices.DeleteFunc(marked(marks), func(pid int) bool { return pid == os.Getpid() })
}

// Leftovers returns the pid and command line of each process that the roles'
// agents started, and that still runs.
func Leftovers(root string, roles []string) (found []string) {
	var marks []string
	for _, role := range roles {
		marks = append(marks, AgentMark(root, role))
	}
	for _, pid := range othersMarked(marks) {
		command, _ := exec.Command("ps", "-o", "command=", "-p", strconv.Itoa(pid)).Output() // the pid will do
		found = append(found, strconv.Itoa(pid)+" "+protocol.Printable(strings.TrimSpace(string(command))))
	}
	return found
}

// RunMarked is RunGroup for a command with a CommandMark. If the context cuts it short,
// what has left its group is ended too. Otherwise that stays, since a build server that
// it started may be serving others.
func RunMarked(ctx context.Context, cmd *exec.Cmd, mark string) (syscall.WaitStatus, error) {
	cmd.Env = append(cmd.Env, mark)
	status, err := RunGroup(ctx, cmd)
	if ctx.Err() != nil {
		EndCommands(mark)
	}
	return status, err
}

// EndCommands ends every process that has one of some CommandMarks, with its group.
func EndCommands(marks ...string) { endMarked(marks, termTimeout) }

// EndWorkers does so for WorkerMarks, leaving them the time to end their commands.
// It reports whether there were any.
func EndWorkers(marks ...string) bool { return endMarked(marks, 3*termTimeout) }

func endMarked(marks []string, timeout time.Duration) (found bool) {
	return endAll(func() []int {
		targets := othersMarked(marks)
		for i, pid := range targets {
			if group, err := syscall.Getpgid(pid); err == nil && group > 1 && group != syscall.Getpgrp() {
				targets[i] = -group
			}
		}
		return targets
	}, syscall.SIGTERM, timeout)
}
