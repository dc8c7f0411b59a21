package queue

import (
	"errors"
	"io/fs"
	"path"

	"swarmbox/protocol"
)

// A copyID says whose copy of which handoff a file is.
type copyID struct{ id, role string }

func (q *Queue) identify(item *Item) copyID {
	return copyID{item.Get(protocol.ID), q.owner(item.Handoff)}
}

// search reports whether an inbox has had a copy that no record speaks for. It
// reads the names in that inbox's history once, for all the suspect parcels.
func (c *Courier) search(q *Queue, id copyID) (bool, error) {
	if found, ok := c.history[q.worktree]; ok {
		return found[id], nil
	}
	wanted := map[string]bool{}
	for _, s := range c.sources {
		for name, p := range s.parcels {
			if p.suspect {
				wanted[name] = true
				for _, role := range q.residents {
					wanted[sharedName(name, role)] = true
				}
			}
		}
	}
	found := map[copyID]bool{}
	// In the order that copies travel, so that one on its way is still found, and
	// then again for one that was sent back to the start meanwhile.
	for _, dir := range []string{newDir, inProcessDir, completedDir, newDir, inProcessDir} {
		if err := q.gather(dir, wanted, found); err != nil {
			return false, err
		}
	}
	if c.history == nil {
		c.history = map[string]map[copyID]bool{}
	}
	c.history[q.worktree] = found
	return found[id], nil
}

func (q *Queue) gather(dir string, wanted map[string]bool, found map[copyID]bool) error {
	names, err := q.list(dir)
	for _, name := range names {
		if isBatch(name) && !isBatch(path.Base(dir)) {
			if info, err := q.root.Lstat(path.Join(dir, name)); err == nil && !info.IsDir() {
				continue
			}
			if err := q.gather(path.Join(dir, name), wanted, found); err != nil {
				return err
			}
		} else if wanted[name] {
			item, err := q.load(path.Join(dir, name))
			if _, damaged := errors.AsType[*Damage](err); err == nil {
				found[q.identify(item)] = true
			} else if !damaged && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return err
}
