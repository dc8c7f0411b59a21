package queue

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"swarmbox/protocol"
)

// An Inbox is a worktree's inbox with its lock held. Every transition of a
// recipient's copy is one of its methods.
type Inbox struct {
	*Queue
	// Rejected are the damaged files that were moved to failed/ on the way.
	Rejected []*Damage
	lock     *flock.Flock
}

// LockInbox waits for the inbox's lock. Roles that share a worktree share it.
func (q *Queue) LockInbox() (*Inbox, error) {
	lock, err := q.lock(inboxLockFile)
	if err != nil {
		return nil, err
	}
	// Only the lock's holder writes here, so whatever is left is a dead one's.
	q.sweep(inboxTmpDir, func(string) bool { return true })
	return &Inbox{Queue: q, lock: lock}, nil
}

// Unlock releases the inbox. The queue stays open.
func (in *Inbox) Unlock() { in.lock.Close() }

const seeDoctor = "Do not move queue files by hand. `swarmbox doctor` shows the repair, and `swarmbox doctor --fix` makes it."

// Current returns a role's work in process, or nil. It refuses a state that no
// helper could have left.
func (in *Inbox) Current(role string) (*Work, error) {
	all, err := in.inProcess(func(d *Damage) error {
		return &protocol.Refusal{Token: protocol.AmbiguousTaskState, Problem: "a file in process is damaged: " + d.Error(), Repair: seeDoctor}
	})
	if err != nil {
		return nil, err
	}
	var own []*Work
	var paths []string
	for _, w := range all {
		if len(w.Items) == 0 {
			_ = in.remove(w.name) // the folder of a batch that was cut short; it does no harm
		} else if w.Role == role {
			own, paths = append(own, w), append(paths, "\n- "+w.Path)
		}
	}
	switch len(own) {
	case 0:
		return nil, nil
	case 1:
		own[0].Resumed = !own[0].Unseen
		return own[0], nil
	}
	return nil, &protocol.Refusal{Token: protocol.AmbiguousTaskState,
		Problem: role + " has more than one piece of work in process:" + strings.Join(paths, ""), Repair: seeDoctor}
}

// A Take says how much of the waiting mail is accepted at once.
type Take int

const (
	TakeOne      Take = iota // a task
	TakePriority             // a batch of the most urgent priority
	TakeAll                  // a batch of everything
)

// Accept moves a role's next work into process, marked as not yet shown, and
// returns it, or nil if nothing waits. Given the unseen work that an interrupted
// call left, it finishes accepting that.
func (in *Inbox) Accept(role string, take Take, unseen *Work, now time.Time) (*Work, error) {
	w := cmp.Or(unseen, &Work{Role: role, Batch: take != TakeOne, Unseen: true})
	var items []*Item
	if unseen == nil || w.Batch {
		var err error
		if items, err = in.choose(role, take, w.Items); err != nil {
			return nil, err
		}
	}
	if unseen == nil {
		if len(items) == 0 {
			return nil, nil
		}
		if err := in.begin(w, now); err != nil {
			return nil, err
		}
	}
	dir := inProcessDir
	if w.Batch {
		dir = w.name
	}
	err := in.advance(items, dir, func(h *protocol.Handoff) {
		h.Stamp(protocol.DequeuedAt, now)
		Outcome{}.stamp(h)
	})
	if err != nil {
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

// Shown records that work has been printed, so that it may be completed.
func (in *Inbox) Shown(w *Work) error {
	if !w.Unseen {
		return nil
	}
	return in.remove(roleFile(w.Role, unseenMark))
}

// advance is the one transition: it stamps files and moves them to dir, durably.
func (in *Inbox) advance(items []*Item, dir string, stamp func(*protocol.Handoff)) error {
	if err := in.restamp(items, stamp); err != nil {
		return err
	}
	for _, item := range items {
		if err := in.move(item, dir); err != nil {
			return err
		}
	}
	return in.sync(dir)
}

// restamp replaces files where they stand, so that each is always in exactly
// one place. All are written before any is replaced: a full disk changes none.
func (in *Inbox) restamp(items []*Item, stamp func(*protocol.Handoff)) error {
	tmp := func(i int) string { return path.Join(inboxTmpDir, strconv.Itoa(i)) }
	errs := make([]error, len(items))
	together(len(items), writers, func(i int) {
		stamp(items[i].Handoff)
		errs[i] = in.write(tmp(i), items[i].Bytes(), items[i].mode)
	})
	err := cmp.Or(errs...)
	for i, item := range items {
		if err == nil {
			err = in.rename(tmp(i), item.name)
		}
		if err != nil {
			_ = in.remove(tmp(i)) // or else the next holder of the lock does
		}
	}
	return err
}

func (in *Inbox) move(item *Item, dir string) error {
	to, err := in.freeName(dir, item.Name())
	if err == nil {
		err = in.rename(item.name, to)
	}
	if err == nil {
		item.name, item.Path = to, in.abs(to)
	}
	return err
}

// Requeue returns work in process to inbox/new, and counts that in a header.
func (in *Inbox) Requeue(w *Work) error {
	err := in.advance(w.Items, newDir, func(h *protocol.Handoff) {
		times, _ := strconv.Atoi(h.Get(protocol.Requeued))
		h.Set(protocol.Requeued, strconv.Itoa(times+1))
		// The mark goes with the next accept, and the forward must not be doubled.
		h.Set(protocol.Forwarded, cmp.Or(w.Forwarded, h.Get(protocol.Forwarded)))
	})
	if err == nil && w.Batch {
		_ = in.remove(w.name) // an empty batch does no harm
	}
	return err
}
