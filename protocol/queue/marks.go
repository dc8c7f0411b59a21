package queue

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"swarmbox/protocol"
)

// The files in a role's own folder of a queue.
const (
	unseenMark    = "unseen"     // its current work was accepted but not yet printed
	forwardMark   = "forwarded." // then its current work's digest, a dot, and a file that it sent
	auditFile     = "audit"      // the draft that it was last asked to review
	wakeFile      = "wake.json"  // the daemon's WakeReport
	blockedFile   = "blocked"    // what only a person can clear for its current work
	roleBellFile  = "doorbell"
	listeningFile = "listening.lock"
	workerFile    = "worker.lock"
)

func forwardPrefix(w *Work) string { return forwardMark + protocol.Digest(w.Name())[:8] + "." }

// readMarks costs the same however much was sent: a mark is made before its
// handoff is queued, and counts only if that handoff is found by name.
func (q *Queue) readMarks(w *Work) error {
	names, err := q.Dir.List(roleFile(w.Role, ""))
	if err != nil {
		return err
	}
	for _, name := range names {
		w.Unseen = w.Unseen || name == unseenMark
		sent, isForward := strings.CutPrefix(name, forwardPrefix(w))
		if !isForward || w.Forwarded != "" {
			continue
		}
		queued, err := q.wasQueued(sent)
		if err != nil {
			return err
		}
		if queued {
			w.Forwarded = cmp.Or(protocol.IDOf(sent), sent)
		}
	}
	return nil
}

// wasQueued looks in the order that a file travels, so one on its way is found.
func (q *Queue) wasQueued(name string) (bool, error) {
	for _, dir := range []string{OutboxDir, SentDir, FailedDir} {
		if found, err := q.Dir.Exists(path.Join(dir, name)); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// sweepWorkMarks removes the marks that concern one piece of work.
func (q *Queue) sweepWorkMarks(role string) {
	q.Dir.Sweep(roleFile(role, ""), func(name string) bool {
		return strings.HasPrefix(name, forwardMark) || name == blockedFile
	})
}

// ReportBlocked tells status that only a person can let the role's work go on.
// An empty cause withdraws that, and so does completing the work.
func (q *Queue) ReportBlocked(role, cause string) error {
	if cause == "" {
		return q.Dir.Remove(roleFile(role, blockedFile))
	}
	return q.Dir.WriteUnsynced(roleFile(role, blockedFile), []byte(cause))
}

// Blocked returns the cause that ReportBlocked gave, and when.
func (q *Queue) Blocked(role string) (cause string, since time.Time) {
	data, info, err := q.Dir.Read(roleFile(role, blockedFile), MaxCopy)
	if err != nil {
		return "", time.Time{}
	}
	return string(data), info.ModTime()
}

// Audited reports whether this very draft is the one that the role was last
// asked to review.
func (q *Queue) Audited(role string, draft *protocol.Draft) (bool, error) {
	data, _, err := q.Dir.Read(roleFile(role, auditFile), MaxCopy)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return string(data) == draft.String(), err
}

// AuditAsked records that the role has been asked to review a draft. Losing the
// record only means that it is asked again.
func (q *Queue) AuditAsked(role string, draft *protocol.Draft) error {
	return q.Dir.WriteUnsynced(roleFile(role, auditFile), []byte(draft.String()))
}

// ReportWake stores the daemon's account of a role's wake-ups, for status.
func (q *Queue) ReportWake(role string, report protocol.WakeReport) error {
	if report == (protocol.WakeReport{}) {
		return q.Dir.Remove(roleFile(role, wakeFile))
	}
	data, _ := json.Marshal(report) // plain fields
	return q.Dir.WriteUnsynced(roleFile(role, wakeFile), data)
}

// WakeReport returns the daemon's account of a role's wake-ups.
func (q *Queue) WakeReport(role string) (report protocol.WakeReport) {
	data, _, _ := q.Dir.Read(roleFile(role, wakeFile), MaxCopy)
	_ = json.Unmarshal(data, &report) // none, or half written: nothing to report
	return report
}

// InUse returns the ids of the handoffs whose old files still prove something: a
// delivery that may be retried, the forward of current work, or a killed send.
func (q *Queue) InUse() (ids []string, err error) {
	dirs := []string{OutboxDir, FailedDir, outboxTmpDir}
	for _, role := range q.Residents {
		dirs = append(dirs, roleFile(role, ""))
	}
	for _, dir := range dirs {
		names, err := q.Dir.List(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			// Marks and receipts put their own words before the name, without underscores.
			if id := protocol.IDOf(name); id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}
