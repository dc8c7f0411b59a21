package queue

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// A Take says how much of the waiting mail is accepted at once.
type Take int

const (
	TakeOne        Take = iota // a task
	TakePriority               // a batch of the most urgent priority
	TakeAll                    // a batch of everything
	TakeOneAsBatch             // a batch of a single item
)

// Accept moves a role's next work into process, marked as not yet shown, and
// returns it, or nil if nothing waits. Given the unseen work that an interrupted
// call left, it finishes accepting that.
func (in *Inbox) Accept(role string, take Take, unseen *Work, now time.Time) (*Work, error) {
	if unseen != nil && (!unseen.Batch || take == TakeOneAsBatch) {
		return unseen, in.Dir.Sync(InProcessDir) // that call may have died before its sync
	}
	w := cmp.Or(unseen, &Work{Role: role, Batch: take != TakeOne, Unseen: true})
	items, err := in.choose(role, take, w.Items)
	if err != nil || len(items)+len(w.Items) == 0 {
		return nil, err
	}
	err = in.restamp(items, func(h *protocol.Handoff) {
		h.Stamp(protocol.DequeuedAt, now)
		h.Set(protocol.Worker, "")
		if protocol.RoleOf(role) != role {
			h.Set(protocol.Worker, role)
		}
		Outcome{}.stamp(h)
	})
	if err == nil && unseen == nil {
		err = in.begin(w, now)
	}
	if err != nil {
		return nil, err
	}
	w.Items = append(w.Items, items...)
	if !w.Batch {
		if err := in.move(items, InProcessDir); err != nil {
			return nil, err
		}
		w.File, w.Path = items[0].File, items[0].Path
		return w, nil
	}
	if err := in.move(items, w.File); err != nil {
		if unseen == nil {
			in.giveBack(w)
		}
		return nil, err
	}
	slices.SortFunc(w.Items, func(a, b *Item) int { return protocol.CompareUrgency(a.Name(), b.Name()) })
	return w, in.Dir.Sync(InProcessDir) // a killed call may have made the folder, and not synced it
}

// begin marks new work as unseen, before any of it is in process, and names a
// batch's folder.
func (in *Inbox) begin(w *Work, now time.Time) error {
	in.sweepWorkMarks(w.Role)
	if err := in.Dir.Touch(RoleFile(w.Role, unseenMark)); err != nil || !w.Batch {
		return err
	}
	for n := 1; ; n++ {
		name := protocol.BatchName(now, n)
		open, errOpen := in.Dir.Exists(path.Join(InProcessDir, name))
		done, errDone := in.Dir.Exists(path.Join(CompletedDir, name))
		if err := errors.Join(errOpen, errDone); err != nil {
			return err
		}
		if !open && !done {
			w.File = path.Join(InProcessDir, name)
			w.Path = in.Dir.Path(w.File)
			return nil
		}
	}
}

// giveBack undoes half a batch. If that fails too, the next call finishes it.
func (in *Inbox) giveBack(w *Work) {
	moved := slices.DeleteFunc(w.Items, func(item *Item) bool { return path.Dir(item.File) != w.File })
	_ = in.move(moved, NewDir)
	_ = in.Dir.Remove(w.File)
}

// choose picks the waiting files that join those already taken.
func (in *Inbox) choose(role string, take Take, taken []*Item) (items []*Item, err error) {
	names, err := in.Handoffs(NewDir)
	held, errHeld := in.marks(role, heldMark)
	if err := cmp.Or(err, errHeld); err != nil {
		return nil, err
	}
	priority := ""
	if len(taken) > 0 {
		priority = taken[0].Priority()
	}
	for item, err := range in.each(NewDir, inOrder(names), in.MoveAside) {
		if err != nil {
			return nil, err
		}
		if protocol.RoleOf(in.Owner(item.Handoff)) != protocol.RoleOf(role) || !mayTake(item, held) {
			continue
		}
		priority = cmp.Or(priority, item.Priority())
		if take == TakeAll || item.Priority() == priority {
			item.dropLargeBody()
			items = append(items, item)
		} else if item.Priority() > priority && strings.HasPrefix(item.Name(), item.Priority()) {
			break // names sort by priority, so the rest need not be read
		}
		if take == TakeOne || take == TakeOneAsBatch {
			break
		}
	}
	return items, nil
}

// MoveAside is an OnDamage that moves the file to failed/, and adds it to SetAside.
func (in *Inbox) MoveAside(file string, d *safedir.Damage) error {
	to, err := in.Reject(file, d.Cause)
	if err == nil {
		in.SetAside = append(in.SetAside, &safedir.Damage{Path: to, Cause: d.Cause})
	}
	return err
}

// HasMail reports whether Accept would find work for a role.
func (in *Inbox) HasMail(role string) (bool, error) {
	items, err := in.choose(role, TakeOne, nil)
	return len(items) > 0, err
}
