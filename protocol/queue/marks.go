package queue

import (
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// The files in a role's own folder of a queue.
const (
	unseenMark    = "unseen"      // its current work was accepted but not yet printed
	forwardMark   = "forwarded."  // then its current work's digest, a dot, and a file that it sent
	cancelledMark = "cancelled."  // then the digest of a task that was cancelled under its hands
	heldMark      = "held."       // then the digest of a task of its own that waits for the person
	warnedMark    = "uncommitted" // the uncommitted files that it was last told of
	auditFile     = "audit"       // the draft that it was last asked to review
	blockedFile   = "blocked"     // what only a person can clear for its current work
	roleBellFile  = "doorbell"
	listeningFile = "listening.lock"
)

func forwardPrefix(w *Work) string { return forwardMark + protocol.Digest(w.Name())[:8] + "." }

// readMarks fills in whether some work has been shown, and what has been sent for it. A sender
// makes a mark with the handoff's name before it queues the handoff, so a mark counts only if
// that file is found. This spares a search of sent/.
func (q *Queue) readMarks(w *Work) error {
	names, err := q.Dir.List(RoleFile(w.Role, ""))
	if err != nil {
		return err
	}
	for _, name := range names {
		w.Unseen = w.Unseen || name == unseenMark
		if sent, isForward := strings.CutPrefix(name, forwardPrefix(w)); isForward {
			if err := q.addSent(w, sent); err != nil {
				return err
			}
		}
	}
	if len(w.Sent) == 0 {
		return nil
	}
	slices.SortFunc(w.Sent, func(a, b *Item) int { return strings.Compare(a.Get(protocol.ID), b.Get(protocol.ID)) })
	// Outside a chain, a handoff has no action, and settles all of the work.
	owed := func(item *Item) bool {
		isFinal := item.Get(protocol.MeaningHeader) == string(protocol.Final) // only a merge settles that
		return isFinal || item.owes() && w.forwardOf(item) == ""
	}
	if w.Sent[0].Get(protocol.ActionHeader) == "" || !slices.ContainsFunc(w.Items, owed) {
		w.Forwarded = w.Sent[0].Get(protocol.ID)
	}
	return nil
}

func (q *Queue) addSent(w *Work, name string) error {
	for _, dir := range sendersDirs() {
		item, err := q.LoadSound(path.Join(dir, name), IgnoreDamage)
		if item != nil {
			w.Sent = append(w.Sent, item)
		}
		if item != nil || err != nil {
			return err
		}
	}
	return nil
}

// sendersDirs are where a queued handoff can be, in the order that it travels.
// Looking in that order finds one that is on its way.
func sendersDirs() []string { return []string{OutboxDir, SentDir, FailedDir} }

func (q *Queue) wasQueued(name string) (bool, error) {
	for _, dir := range sendersDirs() {
		if found, err := q.Dir.Exists(path.Join(dir, name)); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// sweepWorkMarks removes the marks that concern one piece of work.
func (q *Queue) sweepWorkMarks(role string) {
	q.Dir.Sweep(RoleFile(role, ""), func(name string) bool {
		return strings.HasPrefix(name, forwardMark) || strings.HasPrefix(name, cancelledMark) ||
			name == blockedFile || name == warnedMark
	})
}

// A Review is something that a helper has an agent look at once, before a handoff goes.
type Review string

const (
	Audit       Review = auditFile
	Uncommitted Review = warnedMark
)

// Reviewed returns what the role was last shown for a review, or "".
func (q *Queue) Reviewed(role string, review Review) (subject string) {
	data, _, _ := q.Dir.Read(RoleFile(role, string(review)), MaxCopy) // else it is shown again
	return string(data)
}

// MarkReviewed records what a role has been shown for a review.
func (q *Queue) MarkReviewed(role string, review Review, subject string) error {
	return q.Dir.WriteUnsynced(RoleFile(role, string(review)), []byte(subject))
}

// MarkCancelled tells a role's helpers that a task of its current work must not
// be handed on. The mark lasts until the role completes or accepts work.
func (q *Queue) MarkCancelled(role, task string) error {
	return q.Dir.Touch(RoleFile(role, cancelledMark+protocol.Digest(task)))
}

// Cancelled reports whether a task has that mark or, for "", whether any has.
func (q *Queue) Cancelled(role, task string) bool {
	marks, _ := q.marks(role, cancelledMark) // the daemon checks again
	return len(marks) > 0 && (task == "" || slices.Contains(marks, protocol.Digest(task)))
}

// MarkHeld keeps a role from other tasks until it accepts this one again, or the
// mark is taken away. Its branch would carry the held commits on with them.
func (q *Queue) MarkHeld(role, task string, held bool) error {
	mark := RoleFile(role, heldMark+protocol.Digest(task))
	if was, err := q.Dir.Exists(mark); was == held || err != nil {
		return err
	}
	change := q.Dir.Remove
	if held {
		change = q.Dir.Touch
	}
	if err := change(mark); err != nil {
		return err
	}
	q.Ring(role)
	return q.Dir.Sync(RoleFile(role, ""))
}

// marks returns what follows a prefix in the names of a role's marks.
func (q *Queue) marks(role, prefix string) (rests []string, err error) {
	names, err := q.Dir.List(RoleFile(role, ""))
	for _, name := range names {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			rests = append(rests, rest)
		}
	}
	return rests, err
}

// mayTake reports whether a role with some held tasks may accept an item.
func mayTake(item *Item, held []string) bool {
	isHeld := func(task string) bool { return slices.Contains(held, protocol.Digest(task)) }
	return len(held) == 0 || !item.owes() || slices.ContainsFunc(item.Tasks(), isHeld)
}

func (item *Item) owes() bool {
	meaning := protocol.Meaning(item.Get(protocol.MeaningHeader))
	return item.Get(protocol.Task) != "" && meaning != protocol.Final && meaning != protocol.Side
}

// HeldTasks returns the digests of the tasks that keep a role from other work.
func (q *Queue) HeldTasks(role string) ([]string, error) { return q.marks(role, heldMark) }

// ReportBlocked tells status that only a person can let the role's work go on.
// An empty cause withdraws that, and so does completing the work.
func (q *Queue) ReportBlocked(role, cause string) error {
	if cause == "" {
		return q.Dir.Remove(RoleFile(role, blockedFile))
	}
	return q.Dir.WriteUnsynced(RoleFile(role, blockedFile), []byte(cause))
}

// Blocked returns the cause that ReportBlocked gave, and when.
func (q *Queue) Blocked(role string) (cause string, since time.Time) {
	data, info, err := q.Dir.Read(RoleFile(role, blockedFile), MaxCopy)
	if err != nil {
		return "", time.Time{}
	}
	return string(data), info.ModTime()
}
