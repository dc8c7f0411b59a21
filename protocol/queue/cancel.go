package queue

import (
	"path"
	"strings"
	"time"

	"swarmbox/protocol"
)

// Cancel completes waiting or current work as cancelled, and dismisses failures.
// It returns the files' new paths.
func (in *Inbox) Cancel(ref string, now time.Time) (paths []string, err error) {
	m, err := in.Match(ref)
	if err != nil {
		return nil, err
	}
	counts := in.Counts()
	for _, item := range m.Open {
		was := item.File
		for _, task := range item.Tasks() {
			if strings.HasPrefix(was, InProcessDir) && item.owes() {
				if err := in.MarkCancelled(in.Owner(item.Handoff), task); err != nil {
					return paths, err
				}
			}
		}
		if err := in.advance([]*Item{item}, CompletedDir, Outcome{At: now, Cancelled: true}.stamp); err != nil {
			return paths, err
		}
		in.tidy(was)
		in.storeCounts(counts)
		paths = append(paths, item.Path)
	}
	for _, item := range m.GivenUp {
		dismiss := func(h *protocol.Handoff) { h.Stamp(protocol.CancelledAt, now) }
		if err := in.restamp([]*Item{item}, dismiss); err != nil {
			return paths, err
		}
		if err := in.Dir.Sync(path.Dir(item.File)); err != nil {
			return paths, err
		}
		counts.Done[in.Owner(item.Handoff)] = max(0, counts.Done[in.Owner(item.Handoff)]-1)
		in.tidy(item.File)
		in.storeCounts(counts)
		paths = append(paths, item.Path)
	}
	for _, r := range m.Rejected {
		to, err := in.Dismiss(path.Join(FailedDir, path.Base(r.Path)))
		if err != nil {
			return paths, err
		}
		paths = append(paths, to)
	}
	return paths, nil
}

// Withdraw takes a handoff out of the outbox, and returns it. A daemon may have
// staged copies of it, which Unstage then removes.
func (q *Queue) Withdraw(ref string) ([]*Item, error) {
	items, err := q.named(OutboxDir, ref)
	for i, item := range items {
		if item.Path, err = q.Dismiss(item.File); err != nil {
			return items[:i], err
		}
	}
	return items, err
}

// Unstage removes the staged copies of a handoff that has been withdrawn. A daemon looks
// for the original after it has staged them, so it publishes none from then on.
func (q *Queue) Unstage(id string) {
	q.Dir.Sweep(StagedDir, func(name string) bool {
		item, err := q.Load(path.Join(StagedDir, name))
		return err == nil && item.Get(protocol.ID) == id
	})
}
