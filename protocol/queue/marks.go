package queue

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"

	"swarmbox/protocol"
)

// The files in a role's own folder of a queue.
const (
	unseenMark    = "unseen"     // its current work was accepted but not yet printed
	forwardMark   = "forwarded." // then its current work's digest, a dot, and a file that it sent
	auditFile     = "audit"      // the draft that it was last asked to review
	wakeFile      = "wake.json"  // the daemon's WakeReport
	roleBellFile  = "doorbell"
	listeningFile = "listening.lock"
	workerFile    = "worker.lock"
)

func forwardPrefix(w *Work) string { return forwardMark + digest(w.Name())[:8] + "." }

// readMarks costs the same however much was sent: a mark is made before its
// handoff is queued, and counts only if that handoff is found by name.
func (q *Queue) readMarks(w *Work) error {
	names, err := q.list(roleFile(w.Role, ""))
	if err != nil {
		return err
	}
	for _, name := range names {
		if name == unseenMark {
			w.Unseen = true
		} else if sent, ok := strings.CutPrefix(name, forwardPrefix(w)); ok && w.Forwarded == "" {
			if queued, err := q.wasQueued(sent); err != nil {
				return err
			} else if queued {
				w.Forwarded = cmp.Or(protocol.IDOf(sent), sent)
			}
		}
	}
	return nil
}

// wasQueued looks in the order that a file travels, so one on its way is found.
func (q *Queue) wasQueued(name string) (bool, error) {
	for _, dir := range []string{outboxDir, sentDir, failedDir} {
		if found, err := q.exists(path.Join(dir, name)); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (q *Queue) sweepForwardMarks(role string) {
	q.sweep(roleFile(role, ""), func(name string) bool { return strings.HasPrefix(name, forwardMark) })
}

// Audited reports whether this very draft is the one that the role was last
// asked to review.
func (q *Queue) Audited(role string, draft *protocol.Draft) (bool, error) {
	data, _, err := q.read(roleFile(role, auditFile), maxCopy)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return string(data) == draft.String(), err
}

// AuditAsked records that the role has been asked to review a draft. Losing the
// record only means that it is asked again.
func (q *Queue) AuditAsked(role string, draft *protocol.Draft) error {
	return q.jot(roleFile(role, auditFile), []byte(draft.String()))
}

// ReportWake stores the daemon's account of a role's wake-ups, for status.
func (q *Queue) ReportWake(role string, report protocol.WakeReport) error {
	if report == (protocol.WakeReport{}) {
		return q.remove(roleFile(role, wakeFile))
	}
	data, _ := json.Marshal(report) // plain fields
	return q.jot(roleFile(role, wakeFile), data)
}

// WakeReport returns the daemon's account of a role's wake-ups.
func (q *Queue) WakeReport(role string) (report protocol.WakeReport) {
	data, _, _ := q.read(roleFile(role, wakeFile), maxCopy)
	_ = json.Unmarshal(data, &report) // none, or half written: nothing to report
	return report
}
