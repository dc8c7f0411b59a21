package queue

import (
	"cmp"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// An Outcome is how work ended. The zero value is that it has not.
type Outcome struct {
	At        time.Time
	Failure   string // the reason, if the agent gave up
	Cancelled bool
}

// stamp also removes the stamps of any other outcome, which an interrupted call
// or a retry may have left.
func (o Outcome) stamp(h *protocol.Handoff) {
	h.Set(protocol.CompletedAt, "")
	h.Set(protocol.CancelledAt, "")
	if o.Cancelled {
		h.Stamp(protocol.CancelledAt, o.At)
	} else if !o.At.IsZero() {
		h.Stamp(protocol.CompletedAt, o.At)
	}
	h.Set(protocol.FailedReason, o.Failure)
}

// Complete stamps work and moves it to inbox/completed in one rename, so that a
// batch is never half completed. It updates the work's paths.
func (in *Inbox) Complete(w *Work, outcome Outcome) error {
	to, err := in.freeName(CompletedDir, w.Name())
	if err != nil {
		return err
	}
	if err := in.restamp(w.Items, outcome.stamp); err != nil {
		return err
	}
	if w.Batch {
		if err := in.Dir.Sync(w.File); err != nil {
			return err
		}
	}
	// The record lets status find work that was given up without reading history.
	// It counts only once the work is there, with its reason.
	record := path.Join(gaveUpDir, path.Base(to))
	if outcome.Failure == "" {
		_ = in.Dir.Remove(record) // left by an interrupted --fail, and harmless
	} else if err := cmp.Or(in.Dir.Touch(record), in.Dir.Sync(gaveUpDir)); err != nil {
		return err
	}
	counts := in.Counts()
	if err := in.Dir.Rename(w.File, to); err != nil {
		return err
	}
	for _, item := range w.Items {
		item.File = to + item.File[len(w.File):]
		item.Path = in.Dir.Path(item.File)
	}
	w.File, w.Path = to, in.Dir.Path(to)
	counts.Done[w.Role] += len(w.Items)
	in.storeCounts(counts)
	in.sweepWorkMarks(w.Role)
	if w.Items[0].Get(protocol.Run) != "" {
		in.Dir.Ring(DaemonBell) // a task may have ended
	}
	return in.Dir.Sync(CompletedDir)
}

// Completed returns the role's completed work that ref names, or nil.
func (q *Queue) Completed(role, ref string) (*Work, error) {
	names, err := q.Dir.List(CompletedDir)
	if err != nil {
		return nil, err
	}
	// Newest batches first, and no file whose name says that it is another.
	slices.Sort(names)
	for _, name := range slices.Backward(names) {
		if !protocol.IsBatch(name) && !mayBe(name, ref) {
			continue
		}
		w, err := q.LoadWork(CompletedDir, name, IgnoreDamage)
		if err != nil {
			return nil, err
		}
		if protocol.RoleOf(w.Role) == protocol.RoleOf(role) && w.Is(ref) {
			return w, nil
		}
	}
	return nil, nil
}

// mayBe reports whether a file of that name could be the one that ref names.
func mayBe(name, ref string) bool {
	if path.Ext(ref) == protocol.Extension {
		return name == path.Base(ref)
	}
	id := protocol.IDOf(name)
	return id == ref || id == "" || !protocol.IsID(ref)
}
