// Package rolestate holds the files in which a worker and the daemon note how that worker
// stands: whether its command runs, its failures, its wake-ups and what its worktree holds.
// They lie in the worker's queue, where a sandboxed helper can write. No transition of
// the queue depends on them.
package rolestate

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

const (
	wakeFile    = "wake.json"
	runningFile = "running.lock"
	workerFile  = "worker.lock"
)

// Files are one worker's files.
type Files struct {
	dir  safedir.Dir
	role string
}

// Of returns a worker's files. They can be used for as long as the queue is open.
func Of(q *queue.Queue, role string) Files { return Files{q.Dir, role} }

func (f Files) file(name string) string { return queue.RoleFile(f.role, name) }

// LockWorker makes the caller the role's one headless worker, or fails with
// safedir.ErrHeld. Two would both be given the same current work.
func (f Files) LockWorker() (*safedir.Lock, error) {
	return f.dir.TryLock(f.file(workerFile))
}

// HadWorker reports whether `work` has ever run for a role.
func (f Files) HadWorker() bool {
	had, _ := f.dir.Exists(f.file(workerFile))
	return had
}

// MarkRunning says, until end is called, that a headless worker's command runs. That
// may go on after its work has been passed on or cancelled.
func (f Files) MarkRunning() (end func(), err error) {
	lock, err := f.dir.LockShared(f.file(runningFile))
	return func() {
		lock.Close()
		f.dir.Ring(queue.DaemonBell) // the worker is free
	}, err
}

// Running reports whether that mark is there.
func (f Files) Running() bool { return f.dir.IsShared(f.file(runningFile)) }

// ReportWake stores the daemon's account of a role's wake-ups, for status.
func (f Files) ReportWake(report protocol.WakeReport) error {
	if report == (protocol.WakeReport{}) {
		return f.dir.Remove(f.file(wakeFile))
	}
	data, _ := json.Marshal(report) // plain fields
	return f.dir.WriteUnsynced(f.file(wakeFile), data)
}

// WakeReport returns the daemon's account of a role's wake-ups.
func (f Files) WakeReport() (report protocol.WakeReport) {
	_, _ = f.dir.ReadJSON(f.file(wakeFile), queue.MaxCopy, &report) // none, or half written: nothing to report
	return report
}

// BackupsDir has an empty file, named after the commit, for each backup that a
// helper could not put among the repository's shared refs.
const BackupsDir = "backups"

const memosDir = "worktree"

const maxMemo = 256 << 20 // one may hold a copy of git's index

// Remember durably stores something about a role's worktree, or for nil forgets it.
// Callers take turns.
func (f Files) Remember(name string, memo any) error {
	file := f.file(path.Join(memosDir, name))
	if memo == nil {
		return f.dir.Remove(file)
	}
	return f.dir.StoreJSON(file, memo)
}

// Recall reads what Remember stored. If there is nothing sound, memo stays as it is.
func (f Files) Recall(name string, memo any) error {
	data, _, err := f.dir.Read(f.file(path.Join(memosDir, name)), maxMemo)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = json.Unmarshal(data, memo)
	return nil
}

// PutDownMemo names the memo of the unfinished work on a task, which was given to
// a role at those commits.
func PutDownMemo(task, run, head, base string) string { return protocol.Digest(task, run, head, base) }
