package queue

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"swarmbox/protocol"
)

// A Match is what a person's reference names in one queue. The reference is an
// id, a file's name or path, or the name of a batch.
type Match struct {
	Rejected []Rejected
	GivenUp  []*Item
	Open     []*Item // waiting or in process
}

// Match finds what ref names, without the lock.
func (q *Queue) Match(ref string) (m Match, err error) {
	if m.Rejected, err = q.rejected(); err != nil {
		return m, err
	}
	m.Rejected = slices.DeleteFunc(m.Rejected, func(r Rejected) bool { return !r.is(ref) })
	givenUp, errGivenUp := q.givenUp()
	waiting, errWaiting := q.named(NewDir, ref)
	current, errCurrent := q.works(InProcessDir, IgnoreDamage)
	m.GivenUp = itemsNamed(givenUp, ref)
	m.Open = append(waiting, itemsNamed(current, ref)...)
	return m, errors.Join(errGivenUp, errWaiting, errCurrent)
}

// named returns the files in a folder that have ref as their id or name.
func (q *Queue) named(dir, ref string) (items []*Item, err error) {
	names, err := q.Handoffs(dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !mayBe(name, ref) })
	for item, err := range q.each(dir, inOrder(names), IgnoreDamage) {
		if err != nil {
			return nil, err
		}
		if item.Is(ref) {
			items = append(items, item)
		}
	}
	return items, err
}

func itemsNamed(works []*Work, ref string) (items []*Item) {
	for _, w := range works {
		for _, item := range w.Items {
			if item.Is(ref) || w.Name() == path.Base(ref) {
				items = append(items, item)
			}
		}
	}
	return items
}

// Retry puts a failed delivery back in the outbox, and work that was given up
// back in the inbox. It returns the files' new paths.
func (in *Inbox) Retry(ref string) (paths []string, err error) {
	m, err := in.Match(ref)
	if err != nil {
		return nil, err
	}
	for _, r := range m.Rejected {
		if err := in.retryRejected(r); err != nil {
			return paths, err
		}
		paths = append(paths, r.Item.Path)
	}
	counts := in.Counts()
	for _, item := range m.GivenUp {
		// Its stamps stay until it is accepted: without its reason, a crash
		// before the move would leave it looking done.
		role, was := in.Owner(item.Handoff), item.File
		if err := in.move([]*Item{item}, NewDir); err != nil {
			return paths, err
		}
		counts.Done[role]--
		in.tidy(was)
		in.storeCounts(counts)
		in.Ring(role)
		paths = append(paths, item.Path)
	}
	in.Dir.Ring(DaemonBell)
	return paths, nil
}

func (in *Inbox) retryRejected(r Rejected) error {
	if r.Item == nil {
		return fmt.Errorf("%s is not a whole handoff (%s).\n"+
			"Mend the file and retry, or dismiss it with `swarmbox cancel`",
			r.Path, r.Cause)
	}
	if !slices.Contains(in.Residents, r.Item.Get(protocol.Recipient)) {
		// The cause stays, and tells the daemon that some recipients may have a copy.
		return in.move([]*Item{r.Item}, OutboxDir)
	}
	name := r.Item.Name()
	if err := in.move([]*Item{r.Item}, NewDir); err != nil {
		return err
	}
	_ = in.ClearCause(name) // a leftover at worst
	return nil
}

// tidy removes the empty batch, and the record in gave_up/, that are of no use
// once a file has been retried or cancelled.
func (in *Inbox) tidy(was string) {
	if batch := path.Dir(was); protocol.IsBatch(path.Base(batch)) {
		_ = in.Dir.Remove(batch) // fails unless it is empty
		was = batch
	}
	w, err := in.LoadWork(CompletedDir, path.Base(was), IgnoreDamage)
	if err == nil && !slices.ContainsFunc(w.Items, (*Item).GivenUp) {
		_ = in.Dir.Remove(path.Join(gaveUpDir, path.Base(was))) // a leftover at worst
	}
}
