package delivery

import (
	"path"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// A copyID says whose copy of which handoff a file is.
type copyID struct{ id, role string }

func identify(q *queue.Queue, item *queue.Item) copyID {
	return copyID{item.Get(protocol.ID), protocol.RoleOf(q.Owner(item.Handoff))}
}

// search reports whether an inbox has had a copy that no record speaks for. It
// reads the names in that inbox's history once, for all the files that may have one.
func (c *Courier) search(q *queue.Queue, id copyID) (bool, error) {
	if found, ok := c.history[q.Worktree]; ok {
		return found[id], nil
	}
	wanted := map[string]bool{} // by the id in the name, which is "" for a name of another form
	for _, box := range c.outboxes {
		for name, f := range box.files {
			if f.mayHaveCopies {
				wanted[protocol.IDOf(name)] = true
			}
		}
	}
	found := map[copyID]bool{}
	// In the order that copies travel, so that one on its way is still found, and
	// then again for one that was sent back to the start meanwhile.
	dirs := []string{queue.NewDir, queue.InProcessDir, queue.CompletedDir, queue.NewDir, queue.InProcessDir}
	for _, dir := range dirs {
		if err := gather(q, dir, wanted, found); err != nil {
			return false, err
		}
	}
	if c.history == nil {
		c.history = map[string]map[copyID]bool{}
	}
	c.history[q.Worktree] = found
	return found[id], nil
}

func gather(q *queue.Queue, dir string, wanted map[string]bool, found map[copyID]bool) error {
	names, err := q.Dir.List(dir)
	for _, name := range names {
		files, err := q.Files(dir, name)
		if err != nil {
			return err
		}
		for _, file := range files {
			if !wanted[protocol.IDOf(path.Base(file))] {
				continue
			}
			item, err := q.LoadSound(file, queue.IgnoreDamage)
			if err != nil {
				return err
			}
			if item != nil {
				found[identify(q, item)] = true
			}
		}
	}
	return err
}
