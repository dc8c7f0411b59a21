package queue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

var (
	errUnfinished = errors.New("still being written")
	errRepeated   = errors.New("already sent")
)

// admit reads a parcel and checks it and all its recipients, before anyone gets
// a copy. It deals with one that cannot be delivered now, and returns nil for it.
func (r *round) admit(p *parcel) *letter {
	from, err := r.queue(p.source.worktree)
	if err != nil {
		r.settle(p, err)
		return nil
	}
	l, file := &letter{parcel: p, from: from}, path.Join(outboxDir, p.name)
	if err = r.read(l, file); err == nil {
		if err = r.address(l); err == nil {
			return l
		}
	}
	p.source.swept = false
	if damage, ok := errors.AsType[*Damage](err); ok {
		if _, err = from.reject(file, damage.Cause); err == nil {
			r.Report(Event{Kind: Failed, Name: p.name, Err: damage.Cause})
		}
	} else if err == errUnfinished {
		p.due = time.Now()
		return nil
	} else if err == errRepeated {
		if err = from.remove(file); err == nil {
			r.Report(Event{Kind: Repeated, Name: p.name})
		}
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil // withdrawn since the listing
	}
	r.settle(p, err)
	return nil
}

func (r *round) read(l *letter, file string) error {
	data, info, err := l.from.read(file, protocol.MaxHandoff)
	if err != nil {
		return err
	}
	if sum := digest(l.name, string(data)); sum != l.digest {
		l.digest, l.unchanged, l.delivered = sum, time.Now(), map[string]bool{}
	}
	h, err := protocol.Parse(data)
	if (err != nil || !bytes.HasSuffix(h.Body, []byte("\n"))) && time.Since(l.unchanged) < grace {
		return errUnfinished
	}
	if err == nil {
		err = r.check(l, h)
	}
	if err != nil {
		return l.from.damage(file, err)
	}
	l.item = &Item{Handoff: h, name: file, mode: info.Mode().Perm()}

	sent, _, err := l.from.read(path.Join(sentDir, l.name), protocol.MaxHandoff)
	if _, damaged := errors.AsType[*Damage](err); err == nil && bytes.Equal(sent, data) {
		return errRepeated
	} else if err == nil || damaged {
		return l.from.damage(file, errors.New("its name is taken by a different file in sent/"))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// One that failed and was put back may have reached some recipients before.
	if retried, _ := l.from.exists(path.Join(failedDir, l.name+errorExtension)); retried {
		r.suspect(l.parcel)
	}
	return nil
}

func (r *round) check(l *letter, h *protocol.Handoff) error {
	if protocol.Printable(l.name) != l.name {
		return errors.New("its name holds a control character")
	} else if err := h.Deliverable(); err != nil {
		return err
	} else if from := h.Get(protocol.From); !slices.Contains(r.Project.senders(l.source.worktree), from) {
		return fmt.Errorf("it is from %s, who does not work in this worktree", protocol.Quote(from))
	}
	for _, name := range h.Recipients() {
		if _, ok := r.Project.Roles.Find(name); !ok {
			return fmt.Errorf("unknown recipient %s; %s", protocol.Quote(name), protocol.Suggest(name, r.Project.Roles.Names()))
		}
	}
	return nil
}

// senders returns the names under which a worktree's outbox may send.
func (p *Project) senders(worktree string) []string {
	if worktree == p.Root {
		return append(p.Residents(worktree), protocol.Operator)
	}
	return p.Residents(worktree)
}

// address works out how far each copy has come. A passing fault at one recipient
// holds back only that copy.
func (r *round) address(l *letter) error {
	recipients := l.item.Recipients()
	for _, name := range recipients {
		role, _ := r.Project.Roles.Find(name)
		to, err := r.queue(role.Path)
		if err == nil {
			c := &inboxCopy{letter: l, role: name, to: to, name: to.copyName(l.name, name, recipients),
				staged: path.Join(stagedDir, l.item.Get(protocol.From)+","+name+","+l.digest)}
			if c.state, err = r.progress(c); err == nil {
				l.copies = append(l.copies, c)
			}
		}
		if _, permanent := errors.AsType[*Damage](err); permanent {
			return err
		} else if err != nil && !l.delivered[name] {
			l.err = cmp.Or(l.err, fmt.Errorf("no copy for %s: %w", name, err))
		}
	}
	return nil
}

// copyName is the original's, unless several recipients share this inbox.
func (q *Queue) copyName(name, role string, recipients []string) string {
	for _, other := range q.residents {
		if other != role && slices.Contains(recipients, other) {
			return sharedName(name, role)
		}
	}
	return name
}

func sharedName(name, role string) string { return protocol.Suffixed(name, "_for_"+role) }

func (r *round) progress(c *inboxCopy) (copyState, error) {
	if c.letter.delivered[c.role] {
		return published, nil
	}
	state := unsent
	if recorded, err := c.to.exists(c.staged + recordExtension); err != nil {
		return state, err
	} else if recorded {
		if staged, err := c.to.exists(c.staged); !staged || err != nil {
			return published, err
		}
		state = committed
	}
	id := copyID{c.letter.item.Get(protocol.ID), c.role}
	if c.letter.suspect {
		if found, err := r.search(c.to, id); err != nil {
			return state, err
		} else if found {
			c.letter.source.swept = false
			return published, nil
		}
	}
	other, err := c.to.load(path.Join(newDir, c.name))
	_, damaged := errors.AsType[*Damage](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, nil
	case err != nil && !damaged:
		return state, err
	case err == nil && id == c.to.identify(other) && bytes.Equal(other.Body, c.letter.item.Body):
		return published, nil
	}
	return state, c.letter.from.damage(c.letter.item.name, fmt.Errorf("its name is taken by a different file in the inbox of %s", c.role))
}
