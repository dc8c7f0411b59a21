package queue

import (
	"path"
	"strconv"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// restamp stamps files where they stand, so that each is always in exactly one
// place. All are written before any is replaced, so a full disk changes none.
func (in *Inbox) restamp(items []*Item, stamp func(*protocol.Handoff)) error {
	tmp := func(i int) string { return path.Join(inboxTmpDir, strconv.Itoa(i)) }
	err := safedir.Parallel(len(items), func(i int) (err error) {
		stamp(items[i].Handoff)
		whole := items[i].Clone()
		if whole.Body, err = items[i].Payload(); err != nil {
			return err
		}
		return in.Dir.Write(tmp(i), whole.Bytes(), items[i].Mode)
	})
	if err == nil {
		err = safedir.Parallel(len(items), func(i int) error { return in.Dir.Rename(tmp(i), items[i].File) })
	}
	if err != nil {
		in.sweepTmp()
	}
	return err
}

// sweepTmp empties inbox/tmp, where only the holder of the lock writes.
func (in *Inbox) sweepTmp() { in.Dir.Sweep(inboxTmpDir, func(string) bool { return true }) }

// move takes files to another folder, durably, and updates their paths.
func (in *Inbox) move(items []*Item, dir string) error {
	for _, item := range items {
		to, err := in.freeName(dir, item.Name())
		if err != nil {
			return err
		}
		if err := in.Dir.Rename(item.File, to); err != nil {
			return err
		}
		item.File, item.Path = to, in.Dir.Path(to)
	}
	return in.Dir.Sync(dir)
}

// advance stamps files and moves them to dir.
func (in *Inbox) advance(items []*Item, dir string, stamp func(*protocol.Handoff)) error {
	if err := in.restamp(items, stamp); err != nil {
		return err
	}
	return in.move(items, dir)
}
