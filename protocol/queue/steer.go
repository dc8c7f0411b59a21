package queue

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// A Change is what Retry or Cancel did with one file.
type Change struct {
	Role string // "" for a file that never reached one
	Path string // where it is now
}

// refersTo accepts an id, a file's name or path, or the name of its batch.
func refersTo(ref string, item *Item) bool {
	batch := path.Base(path.Dir(item.name))
	return item.Is(ref) || isBatch(batch) && path.Base(ref) == batch
}

func (f Failure) is(ref string) bool {
	name := path.Base(f.Path)
	return path.Base(ref) == name || ref == protocol.IDOf(name) || f.Item != nil && f.Item.Is(ref)
}

// Troubles returns the failed files and the given-up work that ref names.
func (q *Queue) Troubles(ref string) (failed []Failure, gaveUp []*Item, err error) {
	failed, errFailed := q.failures()
	works, err := q.gaveUp()
	for _, w := range works {
		gaveUp = append(gaveUp, w.Items...)
	}
	return slices.DeleteFunc(failed, func(f Failure) bool { return !f.is(ref) }),
		slices.DeleteFunc(gaveUp, func(item *Item) bool { return !refersTo(ref, item) }), errors.Join(errFailed, err)
}

// Pending returns the waiting and current work that ref names.
func (q *Queue) Pending(ref string) (items []*Item, err error) {
	for _, dir := range []string{newDir, inProcessDir} {
		query := Query{Ref: ref}
		if isBatch(path.Base(ref)) {
			query.Ref = ""
		}
		found, _, err := q.scan(dir, query)
		if err != nil {
			return nil, err
		}
		items = append(items, slices.DeleteFunc(found, func(item *Item) bool { return !refersTo(ref, item) })...)
	}
	return items, nil
}

// Retry puts a failed delivery back in the outbox, and work that was given up
// back in the inbox.
func (in *Inbox) Retry(ref string) (changes []Change, err error) {
	failed, gaveUp, err := in.Troubles(ref)
	if err != nil {
		return nil, err
	}
	for _, f := range failed {
		if f.Item == nil {
			return changes, fmt.Errorf("%s is not a whole handoff (%s).\nMend the file and retry, or dismiss it with `swarmbox cancel`", f.Path, f.Cause)
		}
		// The cause stays for the daemon, which learns from it to look for copies.
		change, dir := Change{}, outboxDir
		if slices.Contains(in.residents, f.Item.Get(protocol.Recipient)) {
			change.Role, dir = in.owner(f.Item.Handoff), newDir
		}
		name := f.Item.Name()
		if err := errors.Join(in.move(f.Item, dir), in.sync(dir)); err != nil {
			return changes, err
		}
		if dir == newDir {
			_ = in.clearCause(name) // litter at worst
		}
		change.Path = f.Item.Path
		changes = append(changes, change)
	}
	tally := in.Tally()
	for _, item := range gaveUp {
		// Unstamped: without its reason in completed/, a crash would leave it looking done.
		role, was := in.owner(item.Handoff), item.name
		if err := errors.Join(in.move(item, newDir), in.sync(newDir)); err != nil {
			return changes, err
		}
		tally.Done[role]--
		in.tidy(was)
		in.storeTally(tally)
		in.ring(roleFile(role, roleBellFile))
		changes = append(changes, Change{role, item.Path})
	}
	in.ring(doorbellFile)
	return changes, nil
}

// Cancel completes waiting or current work as cancelled, and dismisses failures.
func (in *Inbox) Cancel(ref string, now time.Time) (changes []Change, err error) {
	failed, gaveUp, errTroubles := in.Troubles(ref)
	pending, err := in.Pending(ref)
	if err := errors.Join(errTroubles, err); err != nil {
		return nil, err
	}
	tally := in.Tally()
	for _, item := range pending {
		role, was := in.owner(item.Handoff), item.name
		if err := in.advance([]*Item{item}, completedDir, Outcome{At: now, Cancelled: true}.stamp); err != nil {
			return changes, err
		}
		tally.Done[role]++
		in.tidy(was)
		in.storeTally(tally)
		changes = append(changes, Change{role, item.Path})
	}
	for _, item := range gaveUp {
		err := in.restamp([]*Item{item}, func(h *protocol.Handoff) { h.Stamp(protocol.CancelledAt, now) })
		if err := errors.Join(err, in.sync(path.Dir(item.name))); err != nil {
			return changes, err
		}
		in.tidy(item.name)
		in.storeTally(tally)
		changes = append(changes, Change{in.owner(item.Handoff), item.Path})
	}
	for _, f := range failed {
		change, err := in.dismiss(path.Join(failedDir, path.Base(f.Path)))
		if err != nil {
			return changes, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// Withdraw takes a handoff out of the outbox. A daemon that is at work on it may
// still publish copies, so it is for mail that is not moving.
func (q *Queue) Withdraw(ref string) (changes []Change, err error) {
	items, _, err := q.scan(outboxDir, Query{Ref: ref})
	for _, item := range items {
		if err == nil && item.Is(ref) {
			var change Change
			if change, err = q.dismiss(item.name); err == nil {
				changes = append(changes, change)
			}
		}
	}
	return changes, err
}

// dismiss keeps a file that will never be delivered, out of status's sight.
func (q *Queue) dismiss(from string) (Change, error) {
	to, err := q.freeName(dismissedDir, path.Base(from))
	if err == nil {
		err = q.rename(from, to)
	}
	if err != nil {
		return Change{}, err
	}
	_ = q.rename(from+errorExtension, to+errorExtension) // there may be none
	return Change{Path: q.abs(to)}, q.sync(dismissedDir)
}

// tidy removes the empty batch and the spent record that dealing with a file left.
func (in *Inbox) tidy(was string) {
	if batch := path.Dir(was); isBatch(path.Base(batch)) {
		_ = in.remove(batch) // fails unless it is empty
		was = batch
	}
	if w, err := in.loadWork(completedDir, path.Base(was), ignoreDamage); err == nil && !slices.ContainsFunc(w.Items, (*Item).GivenUp) {
		_ = in.remove(path.Join(gaveUpDir, path.Base(was))) // a spent record counts for nothing
	}
}
