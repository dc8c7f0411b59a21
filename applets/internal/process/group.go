package process

import (
	"cmp"
	"context"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"swarmbox/protocol"
)

// How long a group has to leave before it is killed.
const (
	termTimeout   = 4 * time.Second // so that a cancelled agent is gone within five
	HangUpTimeout = 3 * time.Second
)

// RunGroup runs a command in a process group of its own, and returns its status
// once nothing of that group is left. What outlives the command or the context
// gets TERM, and later KILL. If the context ended, the error is the context's.
//
// The group has no terminal. So Ctrl-C reaches only us, and a command that would
// ask a question there fails instead of being stopped.
func RunGroup(ctx context.Context, cmd *exec.Cmd) (syscall.WaitStatus, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return runGroup(ctx, cmd, syscall.SIGTERM, termTimeout)
}

// Limit applies the setting `timeout`, which is 0 for none.
func Limit(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(timeout, math.MaxInt64))
}

// RunForeground is RunGroup for a command that is given the terminal on its stdin,
// as by a shell. It is ended by a hang-up.
func RunForeground(ctx context.Context, cmd *exec.Cmd) (syscall.WaitStatus, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true}
	return runGroup(ctx, cmd, syscall.SIGHUP, HangUpTimeout)
}

func runGroup(ctx context.Context, cmd *exec.Cmd, ask syscall.Signal, wait time.Duration) (syscall.WaitStatus, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	cmd.WaitDelay = time.Second // for a process that left the group with one of the pipes
	if err := leaders.start(cmd); err != nil {
		return 0, err
	}
	leader := cmd.Process.Pid
	defer leaders.forget(leader)
	end := sync.OnceFunc(func() { endAll(func() []int { return group(leader) }, ask, wait) })
	defer context.AfterFunc(ctx, end)()
	status, err := waitFor(leader, cmd.SysProcAttr.Foreground)
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	end()
	_ = cmd.Wait() // only to drain its pipes: the status has been taken
	return status, err
}

func waitFor(leader int, foreground bool) (status syscall.WaitStatus, err error) {
	options := 0
	if foreground {
		options = syscall.WUNTRACED
	}
	for {
		_, err := syscall.Wait4(leader, &status, options, nil)
		switch {
		case err == syscall.EINTR:
		case err == nil && status.Stopped():
			_ = syscall.Kill(-leader, syscall.SIGCONT) // after Ctrl-Z there is no shell to say fg to
		default:
			return status, err
		}
	}
}

// group returns the target by which a leader's group is signalled, unless it is empty.
func group(leader int) []int {
	if syscall.Kill(-leader, 0) != nil || hasOnlyZombies(leader) {
		return nil
	}
	return []int{-leader}
}

// endAll asks each of the processes or groups that are left to end, and later kills them.
// It reports whether there were any.
func endAll(left func() []int, ask syscall.Signal, timeout time.Duration) (found bool) {
	sent := map[int]syscall.Signal{}
	send := func(signal syscall.Signal) func() bool {
		return func() bool {
			targets := left()
			for _, target := range targets {
				if sent[target] != signal {
					sent[target] = signal
					_ = syscall.Kill(target, signal) // fails only for one that has just ended
				}
			}
			return len(targets) == 0
		}
	}
	if !Await(timeout, send(ask)) {
		Await(time.Second, send(syscall.SIGKILL)) // what outlasts that is stuck in the kernel
	}
	return len(sent) > 0
}

// leaders are the commands whose status runGroup is waiting to take.
var leaders = leaderSet{pids: map[int]bool{}}

type leaderSet struct {
	sync.Mutex
	pids   map[int]bool
	reaper sync.Once
}

func (s *leaderSet) start(cmd *exec.Cmd) error {
	if os.Getpid() == 1 {
		s.reaper.Do(s.startReaper)
	}
	s.Lock()
	defer s.Unlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	s.pids[cmd.Process.Pid] = true
	return nil
}

func (s *leaderSet) forget(pid int) {
	s.Lock()
	defer s.Unlock()
	delete(s.pids, pid)
}

// startReaper is for a container's first process, which inherits every orphan. As
// zombies they would keep their group alive, and hang a script that waits for one.
func (s *leaderSet) startReaper() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			s.reapOrphans()
		}
	}()
}

// reapOrphans spares the children that other code waits for: the leaders, and
// commands such as git that run in our own group.
func (s *leaderSet) reapOrphans() {
	s.Lock()
	defer s.Unlock()
	for _, pid := range allPIDs() {
		if s.pids[pid] {
			continue
		}
		if group, err := syscall.Getpgid(pid); err == nil && group != syscall.Getpgrp() {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // fails for another's child
		}
	}
}

// allPIDs lists the processes, on Linux.
func allPIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc") // the binary cannot even find itself without it
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// ExitCode gives a status as a shell would.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// A Tail keeps the end of a command's output.
type Tail struct{ End []byte }

func (t *Tail) Write(data []byte) (int, error) {
	const most = 1000
	t.End = append(t.End, data...)
	t.End = slices.Delete(t.End, 0, max(0, len(t.End)-most))
	return len(data), nil
}

// String returns the last line.
func (t *Tail) String() string {
	text := strings.TrimSpace(protocol.Uncoloured(string(t.End)))
	return text[strings.LastIndexAny(text, "\r\n")+1:]
}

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
