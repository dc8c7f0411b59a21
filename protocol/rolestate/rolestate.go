// Package rolestate holds the files in which a worker and the daemon note how that worker
// stands: its failures and its wake-ups. They lie in the worker's queue. No transition of
// the queue depends on them.
package rolestate

import (
	"bytes"
	"encoding/json"
	"time"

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

// MarkRunning says, until its lock is closed, that a headless worker's command runs. That may
// go on after its work has been completed or cancelled.
func (f Files) MarkRunning() (*safedir.Lock, error) { return f.dir.LockShared(f.file(runningFile)) }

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

const (
	setbacksFile     = "setbacks.json"
	setbacksLockFile = "setbacks.lock"
)

// Setbacks are what a role's headless workers remember of failures, together and
// across restarts. Work is known by the id of its handoff.
type Setbacks struct {
	Outage  protocol.Outage   `json:"outage,omitzero"`
	Streak  []string          `json:"streak,omitempty"` // the work that has failed since the last success
	Strikes map[string]Strike `json:"strikes,omitempty"`
}

// A Strike is what is known of the failed runs of one piece of work.
type Strike struct {
	Cause string    `json:"cause,omitempty"` // of the latest, which the next run is told
	At    time.Time `json:"at"`
	// Alone says that other work has succeeded since, so the program is not at fault.
	Alone bool `json:"alone,omitempty"`

	Count    int  `json:"count"` // of its crashes outside an outage
	Hung     bool `json:"hung,omitempty"`
	InOutage bool `json:"in_outage,omitempty"` // the latest looked like an outage
	Outages  int  `json:"outages,omitempty"`   // those that other work has belied
}

// Setbacks returns what the headless workers of a role have noted in this queue.
func (f Files) Setbacks() (s Setbacks) {
	_, _ = f.dir.ReadJSON(f.file(setbacksFile), queue.MaxCopy, &s) // without it, some work only gets more tries
	return s
}

// ChangeSetbacks updates them, under a lock that the role's workers share.
func (f Files) ChangeSetbacks(change func(*Setbacks)) error {
	lock, err := f.dir.Lock(f.file(setbacksLockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	s := f.Setbacks()
	before, _ := json.Marshal(s) // plain fields
	change(&s)
	after, _ := json.Marshal(s)
	if bytes.Equal(before, after) {
		return nil
	}
	return f.dir.Replace(f.file(setbacksFile), after)
}
