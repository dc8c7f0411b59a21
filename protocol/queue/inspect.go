package queue

import (
	"errors"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// A State is all that is open or amiss in a queue. It is read without a lock
// and without history.
type State struct {
	Outbox      int
	OutboxSince time.Time           // of the file that is next
	Waiting     map[string][]string // names by role; "" for files that are for nobody here
	WaitingFrom map[string]time.Time
	InProcess   []*Work
	Damaged     []*safedir.Damage // in inbox/new, where ready sets them aside by itself
	Failed      []Rejected
	GaveUp      []*Work

	damagedInProcess map[string]*safedir.Damage // by file; the helpers refuse these
}

// sample is how many waiting files are checked for damage, so that a deep inbox
// costs little more than its listing.
const sample = 25

// Inspect reads a queue's state.
func (q *Queue) Inspect() (*State, error) {
	s := &State{WaitingFrom: map[string]time.Time{}, damagedInProcess: map[string]*safedir.Damage{}}
	queued, errOutbox := q.Handoffs(OutboxDir)
	s.Outbox = len(queued)
	if s.Outbox > 0 {
		s.OutboxSince = q.Dir.Modified(path.Join(OutboxDir, slices.Min(queued)))
	}
	var errs [4]error
	s.Waiting, errs[0] = q.waiting(CollectDamage(&s.Damaged))
	for role, names := range s.Waiting {
		if len(names) == 0 {
			continue
		}
		s.WaitingFrom[role] = q.Dir.Modified(path.Join(NewDir, slices.Min(names)))
		if q.onlyRole() != "" {
			for range q.each(NewDir, slices.Values(names[:min(len(names), sample)]), CollectDamage(&s.Damaged)) {
			}
		}
	}
	s.InProcess, errs[1] = q.inProcess(func(file string, d *safedir.Damage) error {
		s.damagedInProcess[file] = d
		return nil
	})
	s.InProcess = slices.DeleteFunc(s.InProcess, func(w *Work) bool { return len(w.Items) == 0 })
	s.Failed, errs[2] = q.rejected()
	s.GaveUp, errs[3] = q.givenUp()
	return s, errors.Join(append(errs[:], errOutbox)...)
}

// Open reports whether any mail is queued, waiting or in process.
func (s *State) Open() bool { return s.Outbox > 0 || len(s.WaitingFrom) > 0 || len(s.InProcess) > 0 }

// Failures returns the handoffs that can be retried.
func (s *State) Failures() (items []*Item) {
	for _, r := range s.Failed {
		if r.Item != nil {
			items = append(items, r.Item)
		}
	}
	for _, w := range s.GaveUp {
		items = append(items, w.Items...)
	}
	return items
}

// WorkOf returns all that a role has in process: one piece at most, unless the
// queue was changed by hand.
func (s *State) WorkOf(role string) []*Work {
	return slices.DeleteFunc(slices.Clone(s.InProcess), func(w *Work) bool { return w.Role != role })
}

// InUse returns the ids of the handoffs whose files prune must keep: a delivery that may be
// retried, the forward of current work, or a send that was killed.
func (q *Queue) InUse() (ids []string, err error) {
	dirs := []string{OutboxDir, FailedDir, outboxTmpDir}
	for _, role := range q.Residents {
		dirs = append(dirs, RoleFile(role, ""))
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
