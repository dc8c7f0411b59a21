package queue

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// A Take says how much of the waiting mail is accepted at once.
type Take int

const (
	TakeOne      Take = iota // a task
	TakePriority             // a batch of the most urgent priority
	TakeAll                  // a batch of everything
)

// An intake is waiting work that has been chosen, with its stamped files written.
// No reader can tell yet.
type intake struct {
	restamping
	err error
}

func (in *Inbox) prepare(role string, take Take, taken []*Item, now time.Time) intake {
	items, err := in.choose(role, take, taken)
	next := restamping{in, items, "accept"}
	if err == nil {
		err = next.write(func(h *protocol.Handoff) {
			h.Stamp(protocol.DequeuedAt, now)
			Outcome{}.stamp(h)
		})
	}
	return intake{next, err}
}

// Foresee does the slow half of the next Accept, listing and syncing, alongside
// the completion that must come before it.
func (in *Inbox) Foresee(role string, take Take, now time.Time) {
	foreseen := make(chan intake, 1)
	in.foreseen = foreseen
	go func() { foreseen <- in.prepare(role, take, nil, now) }()
}

// Accept moves a role's next work into process, marked as not yet shown, and
// returns it, or nil if nothing waits. Given the unseen work that an interrupted
// call left, it finishes accepting that.
func (in *Inbox) Accept(role string, take Take, unseen *Work, now time.Time) (*Work, error) {
	w := cmp.Or(unseen, &Work{Role: role, Batch: take != TakeOne, Unseen: true})
	next := intake{restamping: restamping{in: in}}
	if in.foreseen != nil {
		next, in.foreseen = <-in.foreseen, nil
	}
	if next.err == nil && len(next.items) == 0 && (unseen == nil || w.Batch) {
		next = in.prepare(role, take, w.Items, now)
	}
	items, err := next.items, next.err
	if err != nil || unseen == nil && len(items) == 0 {
		return nil, err
	}
	if unseen == nil {
		if err := in.begin(w, now); err != nil {
			next.discard()
			return nil, err
		}
	}
	dir := inProcessDir
	if w.Batch {
		dir = w.name
	}
	if err := next.advance(dir); err != nil {
		if w.Batch && unseen == nil {
			in.giveBack(items, w.name)
		}
		return nil, err
	}
	w.Items = append(w.Items, items...)
	if w.Batch {
		slices.SortFunc(w.Items, func(a, b *Item) int { return strings.Compare(a.name, b.name) })
		return w, in.sync(inProcessDir)
	}
	w.name, w.Path = w.Items[0].name, w.Items[0].Path
	return w, nil
}

// begin marks new work as unseen, before any of it is in process, and makes a
// batch's folder.
func (in *Inbox) begin(w *Work, now time.Time) error {
	in.sweepForwardMarks(w.Role)
	if err := in.touch(roleFile(w.Role, unseenMark)); err != nil || !w.Batch {
		return err
	}
	for n := 1; w.name == ""; n++ {
		name := protocol.BatchName(now, n)
		open, errOpen := in.exists(path.Join(inProcessDir, name))
		done, errDone := in.exists(path.Join(completedDir, name))
		if err := errors.Join(errOpen, errDone); err != nil {
			return err
		} else if !open && !done {
			w.name = path.Join(inProcessDir, name)
		}
	}
	w.Path = in.abs(w.name)
	return in.explain("make", w.name, in.within(w.name, func() error { return in.root.Mkdir(w.name, 0o777) }))
}

// giveBack undoes half a batch. If that fails too, the next call finishes it.
func (in *Inbox) giveBack(items []*Item, batch string) {
	for _, item := range items {
		if path.Dir(item.name) == batch {
			_ = in.move(item, newDir)
		}
	}
	_ = in.remove(batch)
}

// choose picks the waiting files that join those already taken.
func (in *Inbox) choose(role string, take Take, taken []*Item) (items []*Item, err error) {
	names, err := in.handoffs(newDir)
	if err != nil {
		return nil, err
	}
	priority := ""
	if len(taken) > 0 {
		priority = taken[0].Priority()
	}
	for item, err := range in.each(newDir, inOrder(names), in.setAside) {
		if err != nil {
			return nil, err
		} else if in.owner(item.Handoff) != role {
			continue
		}
		priority = cmp.Or(priority, item.Priority())
		if take == TakeAll || item.Priority() == priority {
			items = append(items, item)
		} else if item.Priority() > priority && strings.HasPrefix(item.Name(), item.Priority()) {
			break // names sort by priority, so the rest need not be read
		}
		if take == TakeOne {
			break
		}
	}
	return items, nil
}

func (in *Inbox) setAside(d *Damage) error {
	to, err := in.reject(d.name, d.Cause)
	if err == nil {
		in.Rejected = append(in.Rejected, &Damage{Path: to, Cause: d.Cause})
	}
	return err
}

// HasMail reports whether Accept would find work for a role.
func (in *Inbox) HasMail(role string) (bool, error) {
	items, err := in.choose(role, TakeOne, nil)
	return len(items) > 0, err
}
