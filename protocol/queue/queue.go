// Package queue is a worktree's queue and its transitions: send, accept,
// complete, retry, cancel and repair. A handoff's state is where its files are:
//
//	state       original     a recipient's copy       after a crash
//	written     outbox/tmp/  none                     the next send removes it
//	queued      outbox/      none                     handoffd delivers it
//	staged      outbox/      inbox/staged/            it is written again
//	committed   outbox/      inbox/staged/, recorded  it is published
//	published   outbox/      record alone; inbox/new/ it is left alone
//	sent        sent/        inbox/new/               the record is swept
//	accepted    sent/        in_process/, marked      ready or done prints it
//	shown       sent/        in_process/              ready resumes it
//	completed   sent/        completed/               nothing is left to do
//
// Every change of state is one rename within one queue, of a file that was
// synced first, so a crash finds a handoff in one row or the next. The original
// moves last, so nothing is lost. A copy leaves inbox/staged/ only by being
// published, so a record without its copy proves delivery, however far the
// recipient has taken it since. docs/guarantees.md has the whole argument.
package queue

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// The folders that handoffs pass through.
const (
	OutboxDir    = "outbox"
	SentDir      = "sent"
	FailedDir    = "failed"
	DismissedDir = "failed/dismissed"
	StagedDir    = "inbox/staged"
	NewDir       = "inbox/new"
	InProcessDir = "inbox/in_process"
	CompletedDir = "inbox/completed"
)

// The queue's own bookkeeping.
const (
	outboxTmpDir = "outbox/tmp"
	inboxTmpDir  = "inbox/tmp"
	GaveUpDir    = "inbox/gave_up"
	rolesDir     = "roles"

	sequenceFile  = "sequence"
	inboxLockFile = "inbox/lock"
	countsFile    = "inbox/tally"
)

// DaemonBell is the FIFO through which a sender calls the outbox's daemon.
const DaemonBell = "doorbell"

// A Queue is the open queue of one worktree.
type Queue struct {
	Dir       safedir.Dir
	Worktree  string
	Residents []string // the roles that work here
}

// Open opens a worktree's queue without changing anything. The error is
// fs.ErrNotExist if nothing has made the queue yet.
func Open(p *project.Project, worktree string) (*Queue, error) {
	dir, err := project.OpenDir(worktree, project.QueueDir)
	if err != nil {
		return nil, err
	}
	return &Queue{Dir: dir, Worktree: worktree, Residents: p.Residents(worktree)}, nil
}

// Create opens a worktree's queue, and makes it if it is missing.
func Create(p *project.Project, worktree string) (*Queue, error) {
	dir, isNew, err := p.MakeDir(worktree, project.QueueDir)
	if err != nil {
		return nil, err
	}
	q := &Queue{Dir: dir, Worktree: worktree, Residents: p.Residents(worktree)}
	if isNew {
		_ = q.MakeDirs() // a step that needs one of them will report the fault
	}
	return q, nil
}

// With opens a worktree's queue as Open does, calls do, and closes it.
func With(p *project.Project, worktree string, do func(*Queue) error) error {
	q, err := Open(p, worktree)
	if err != nil {
		return err
	}
	defer q.Close()
	return do(q)
}

// Ask is With for a function that has an answer.
func Ask[T any](p *project.Project, worktree string, ask func(*Queue) (T, error)) (answer T, err error) {
	err = With(p, worktree, func(q *Queue) error {
		answer, err = ask(q)
		return err
	})
	return answer, err
}

// Each calls do for each queue that exists, the root's first.
func Each(p *project.Project, do func(*Queue) error) error {
	for _, worktree := range p.Worktrees() {
		q, err := Open(p, worktree)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		err = do(q)
		q.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// Close releases the queue.
func (q *Queue) Close() { q.Dir.Close() }

// MakeDirs makes the folders that people and scripts expect to find. Our own
// steps do not need it, since each makes the folder that it lacks.
func (q *Queue) MakeDirs() error {
	dirs := []string{OutboxDir, outboxTmpDir, SentDir, FailedDir, path.Dir(NewDir), NewDir, InProcessDir, CompletedDir,
		StagedDir, inboxTmpDir}
	for _, role := range q.Residents {
		dirs = append(dirs, rolesDir, RoleFile(role, ""))
	}
	return q.Dir.MakeDir(dirs...)
}

// Path returns the absolute path of a name in a worktree's queue.
func Path(worktree, name string) string {
	return filepath.Join(worktree, project.RuntimeDir, project.QueueDir, name)
}

// Watch watches the same folders in each of some worktrees' queues.
func Watch(worktrees []string, dirs ...string) *safedir.Watch {
	var paths []string
	for _, worktree := range worktrees {
		for _, dir := range dirs {
			paths = append(paths, Path(worktree, dir))
		}
	}
	return safedir.NewWatch(paths...)
}

// RoleFile returns the path, within a queue, of a file in a role's own folder.
func RoleFile(role, name string) string { return path.Join(rolesDir, role, name) }

// isHandoff passes over the hidden files that editors and macOS leave.
func isHandoff(name string) bool {
	return strings.HasSuffix(name, protocol.Extension) && name[0] != '.'
}

// Handoffs lists the handoff files in a folder, in no order.
func (q *Queue) Handoffs(dir string) ([]string, error) {
	names, err := q.Dir.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return !isHandoff(name) }), err
}

// freeName returns a path in dir for a file or batch that overwrites nothing.
func (q *Queue) freeName(dir, name string) (string, error) {
	for n, candidate := 2, name; ; n++ {
		taken, err := q.Dir.Exists(path.Join(dir, candidate))
		if !taken || err != nil {
			return path.Join(dir, candidate), err
		}
		if protocol.IsBatch(name) {
			candidate = name[:strings.LastIndex(name, "_")+1] + protocol.Sequence(n).String()
		} else {
			candidate = protocol.Suffixed(name, "_"+strconv.Itoa(n))
		}
	}
}
