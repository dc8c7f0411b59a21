package queue

import (
	"cmp"
	"os"
	"path"
	"strconv"
	"syscall"

	"swarmbox/protocol"
)

// A restamping replaces files where they stand, so that each is always in exactly
// one place. All are written before any is replaced: a full disk changes none.
type restamping struct {
	in    *Inbox
	items []*Item
	tag   string // keeps its temporary files apart from another's
}

func (r restamping) tmp(i int) string { return path.Join(inboxTmpDir, r.tag+strconv.Itoa(i)) }

// each runs a step for every file, several at a time, and cleans up if one fails.
func (r restamping) each(step func(i int, item *Item) error) error {
	errs := make([]error, len(r.items))
	together(len(r.items), writers, func(i int) { errs[i] = step(i, r.items[i]) })
	err := cmp.Or(errs...)
	if err != nil {
		r.discard()
	}
	return err
}

func (r restamping) write(stamp func(*protocol.Handoff)) error {
	return r.each(func(i int, item *Item) error {
		stamp(item.Handoff)
		return r.in.write(r.tmp(i), item.Bytes(), item.mode)
	})
}

func (r restamping) swap() error {
	if len(r.items) == 1 {
		// Freeing the old file's blocks can take as long as a sync. Held open across
		// the rename, it is freed alongside the syncs that follow.
		if old, err := r.in.root.OpenFile(r.items[0].name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			defer func() { go old.Close() }()
		}
	}
	return r.each(func(i int, item *Item) error { return r.in.rename(r.tmp(i), item.name) })
}

func (r restamping) discard() {
	for i := range r.items {
		_ = r.in.remove(r.tmp(i)) // or else the next holder of the lock does
	}
}

// advance puts the written files in place and moves them to dir, durably.
func (r restamping) advance(dir string) error {
	if err := r.swap(); err != nil {
		return err
	}
	for _, item := range r.items {
		if err := r.in.move(item, dir); err != nil {
			return err
		}
	}
	return r.in.sync(dir)
}

// restamp stamps files, and leaves them where they are.
func (in *Inbox) restamp(items []*Item, stamp func(*protocol.Handoff)) error {
	r := restamping{in: in, items: items}
	if err := r.write(stamp); err != nil {
		return err
	}
	return r.swap()
}

// advance is the one transition: it stamps files and moves them to dir.
func (in *Inbox) advance(items []*Item, dir string, stamp func(*protocol.Handoff)) error {
	r := restamping{in: in, items: items}
	if err := r.write(stamp); err != nil {
		return err
	}
	return r.advance(dir)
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
