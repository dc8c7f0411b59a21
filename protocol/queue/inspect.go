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

// onlyRole returns the first resident if all are workers of one role, and else "".
func (q *Queue) onlyRole() string {
	if len(q.Residents) == 0 || protocol.RoleOf(q.Residents[0]) != protocol.RoleOf(q.Residents[len(q.Residents)-1]) {
		return ""
	}
	return q.Residents[0]
}

// Owner returns the role that a file in this inbox is for, or "" for none here. Once
// one of the role's workers has accepted the file, it returns that worker.
func (q *Queue) Owner(h *protocol.Handoff) string {
	if role := q.onlyRole(); role != "" {
		if worker := h.Get(protocol.Worker); slices.Contains(q.Residents, worker) {
			return worker
		}
		return role
	}
	candidates := h.Recipients()
	if recipient := h.Get(protocol.Recipient); recipient != "" {
		candidates = []string{recipient}
	} else if len(candidates) == 0 {
		candidates = q.Residents
	}
	worksHere := func(role string) bool { return slices.Contains(q.Residents, role) }
	if at := slices.IndexFunc(candidates, worksHere); at >= 0 {
		return candidates[at]
	}
	return ""
}

// waiting returns the names in inbox/new by role, with "" for nobody's. Only a
// shared worktree's files have to be read for that.
func (q *Queue) waiting(damaged OnDamage) (map[string][]string, error) {
	names, err := q.Handoffs(NewDir)
	if role := q.onlyRole(); role != "" || err != nil {
		return map[string][]string{role: names}, err
	}
	byRole := map[string][]string{}
	for item, err := range q.each(NewDir, slices.Values(names), damaged) {
		if err != nil {
			return nil, err
		}
		role := q.Owner(item.Handoff)
		byRole[role] = append(byRole[role], item.Name())
	}
	return byRole, nil
}

// Mail returns the state of a role's inbox, without taking the lock.
func (q *Queue) Mail(role string) (protocol.Mail, error) {
	waiting, err := q.waiting(IgnoreDamage)
	if err != nil {
		return protocol.Mail{}, err
	}
	names, err := q.withoutHeldBack(role, waiting[protocol.RoleOf(role)])
	if err != nil {
		return protocol.Mail{}, err
	}
	mail := protocol.Mail{Waiting: names, Listening: q.Listening(role)}
	w, err := q.Current(role)
	if w != nil {
		mail.Current, mail.Unseen = w.Name(), w.Unseen
	}
	return mail, err
}

// withoutHeldBack leaves out the mail that waits behind a task that is held.
func (q *Queue) withoutHeldBack(role string, names []string) (free []string, err error) {
	held, err := q.marks(role, heldMark)
	if len(held) == 0 {
		return names, err
	}
	for item, err := range q.each(NewDir, slices.Values(names), IgnoreDamage) {
		if err != nil {
			return nil, err
		}
		if mayTake(item, held) {
			free = append(free, item.Name())
		}
	}
	return free, nil
}
