// Package queue is the only code that knows where a project's runtime files
// are. It finds the project, and keeps each handoff's state in the location of
// its files:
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
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
)

// RuntimeDir is the folder, in the project root and in each worktree, that holds
// everything that a running swarm writes.
const RuntimeDir = ".swarmforge"

// WorktreesDir is the folder in the project root that holds the roles' worktrees.
const WorktreesDir = ".worktrees"

const queueDir = "handoffs"

// The folders and files of a queue.
const (
	outboxDir    = "outbox"
	outboxTmpDir = "outbox/tmp"
	sentDir      = "sent"
	failedDir    = "failed"
	dismissedDir = "failed/dismissed"
	newDir       = "inbox/new"
	inProcessDir = "inbox/in_process"
	completedDir = "inbox/completed"
	stagedDir    = "inbox/staged"
	inboxTmpDir  = "inbox/tmp"
	gaveUpDir    = "inbox/gave_up"
	rolesDir     = "roles"

	sequenceFile  = "sequence"
	inboxLockFile = "inbox/lock"
	tallyFile     = "inbox/tally"
	claimFile     = "handoffd.lock"
	heartbeatFile = "handoffd.json"
	doorbellFile  = "doorbell"
)

// A Queue is the open queue of one worktree.
type Queue struct {
	folder
	worktree  string
	residents []string // the roles that work here
}

// Open opens a worktree's queue without changing anything. The error is
// fs.ErrNotExist if nothing has made the queue yet.
func (p *Project) Open(worktree string) (*Queue, error) { return p.open(worktree, false) }

// Create opens a worktree's queue, and makes it if it is missing.
func (p *Project) Create(worktree string) (*Queue, error) { return p.open(worktree, true) }

func (p *Project) open(worktree string, create bool) (*Queue, error) {
	runtime, err := p.runtime(worktree, create)
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	f, err := runtime.sub(queueDir, false)
	missing := create && errors.Is(err, fs.ErrNotExist)
	if missing {
		f, err = runtime.sub(queueDir, true)
	}
	if err != nil {
		return nil, err
	}
	q := &Queue{f, worktree, p.Residents(worktree)}
	if missing {
		if err := q.Furnish(); err != nil {
			q.Close()
			return nil, err
		}
	}
	return q, nil
}

// Furnish makes the folders that people and scripts expect to find. Our own
// steps do not need it, since each makes the folder that it lacks.
func (q *Queue) Furnish() error {
	dirs := []string{outboxTmpDir, sentDir, failedDir, newDir, inProcessDir, completedDir, stagedDir, inboxTmpDir}
	for _, role := range q.residents {
		dirs = append(dirs, roleFile(role, ""))
	}
	var errs []error
	for _, dir := range dirs {
		errs = append(errs, q.mkdir(dir))
	}
	return errors.Join(errs...)
}

// queuePath is for the calls that only look, and need no open queue.
func queuePath(worktree, name string) string {
	return filepath.Join(worktree, RuntimeDir, queueDir, name)
}

func roleFile(role, name string) string { return path.Join(rolesDir, role, name) }

// isHandoff passes over the hidden files that editors and macOS leave.
func isHandoff(name string) bool {
	return strings.HasSuffix(name, protocol.Extension) && name[0] != '.'
}

func isBatch(name string) bool {
	return strings.HasPrefix(name, protocol.BatchPrefix) && !strings.HasSuffix(name, protocol.Extension)
}

// handoffs lists the handoff files in a folder, in no order.
func (q *Queue) handoffs(dir string) ([]string, error) {
	names, err := q.list(dir)
	return slices.DeleteFunc(names, func(name string) bool { return !isHandoff(name) }), err
}

// freeName returns a path in dir for a file or batch that overwrites nothing.
func (q *Queue) freeName(dir, name string) (string, error) {
	for n, candidate := 2, name; ; n++ {
		taken, err := q.exists(path.Join(dir, candidate))
		if !taken || err != nil {
			return path.Join(dir, candidate), err
		}
		if at := strings.LastIndex(name, "_"); isBatch(name) {
			candidate = name[:at+1] + protocol.Sequence(n).String()
		} else {
			candidate = protocol.Suffixed(name, "_"+strconv.Itoa(n))
		}
	}
}

const errorExtension = ".error"

// reject moves a file that can never be used to failed/, with the cause beside
// it, and returns where it went.
func (q *Queue) reject(file string, cause error) (string, error) {
	name := path.Base(file)
	if len(name+errorExtension) > 255 {
		name = protocol.Suffixed(name, "")
	}
	to, err := q.freeName(failedDir, name)
	if err != nil {
		return "", err
	}
	// The cause goes first, so that no file is ever found there without one.
	if err := q.write(to+errorExtension, fmt.Appendln(nil, cause), 0); err != nil {
		return "", err
	}
	if err := q.rename(file, to); err != nil {
		return "", err
	}
	return q.abs(to), q.sync(failedDir)
}
