package delivery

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
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

var (
	errUnfinished = errors.New("still being written")
	errRepeated   = errors.New("already sent")
)

// admit reads an outboxFile and checks it and all its recipients, before anyone gets
// a copy. It deals with one that cannot be delivered now, and returns nil for it.
func (r *round) admit(p *outboxFile) *attempt {
	from, err := r.open(p.outbox.worktree)
	if err != nil {
		r.settle(p, err)
		return nil
	}
	l := &attempt{outboxFile: p, from: from}
	file := path.Join(queue.OutboxDir, p.name)
	if err = r.read(l, file); err == nil {
		err = r.address(l)
	}
	if err == nil {
		return l
	}
	p.outbox.swept = false
	switch damage, damaged := errors.AsType[*safedir.Damage](err); {
	case damaged:
		if _, err = from.Reject(file, damage.Cause); err == nil {
			r.Report(Event{Kind: Failed, Name: p.name, Err: damage.Cause})
		}
	case errors.Is(err, ErrUnwanted):
		cause := err
		if _, err = from.Dismiss(file); err == nil {
			r.Report(Event{Kind: Dropped, Name: p.name, Err: cause})
		}
	case err == ErrUndecided:
		return nil // it keeps its turn, so that tasks start in the order in which they were sent
	case err == errUnfinished:
		p.due = time.Now()
		return nil
	case err == errRepeated:
		if err = from.Dir.Remove(file); err == nil {
			r.Report(Event{Kind: Repeated, Name: p.name})
		}
	case errors.Is(err, fs.ErrNotExist):
		err = nil // withdrawn since the listing
	}
	r.settle(p, err)
	return nil
}

// undeliverable is the error for a file that no later try could deliver.
func undeliverable(cause error) error { return &safedir.Damage{Cause: cause} }

func (r *round) read(l *attempt, file string) error {
	data, info, err := l.from.Dir.Read(file, protocol.MaxHandoff)
	if err != nil {
		return err
	}
	if sum := protocol.Digest(l.name, string(data)); sum != l.digest {
		l.digest = sum
		l.unchanged = time.Now()
		l.delivered = map[string]bool{}
	}
	h, err := protocol.Parse(data)
	if (err != nil || !bytes.HasSuffix(h.Body, []byte("\n"))) && time.Since(l.unchanged) < unfinishedFor {
		return errUnfinished
	}
	if err == nil {
		err = Check(r.Project, l.outbox.worktree, h)
	}
	if protocol.Printable(l.name) != l.name {
		err = errors.New("its name holds a control character")
	}
	if err != nil {
		return undeliverable(err)
	}
	l.item = &queue.Item{Handoff: h, File: file, Mode: info.Mode().Perm()}

	sent, _, err := l.from.Dir.Read(path.Join(queue.SentDir, l.name), protocol.MaxHandoff)
	switch _, damaged := errors.AsType[*safedir.Damage](err); {
	case err == nil && bytes.Equal(sent, data):
		return errRepeated
	case err == nil || damaged:
		return undeliverable(errors.New("its name is taken by a different file in sent/"))
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// One that failed and was put back may have reached some recipients before.
	if l.from.FailedBefore(l.name) {
		r.doubt(l.outboxFile)
	}
	return nil
}

// Check says why a handoff cannot be sent from a worktree's outbox.
func Check(p *project.Project, worktree string, h *protocol.Handoff) error {
	if err := h.Deliverable(); err != nil {
		return err
	}
	if from := h.Get(protocol.From); !slices.Contains(p.Senders(worktree), from) {
		return fmt.Errorf("it is from %s, who does not work in this worktree", protocol.Quote(from))
	}
	if h.Get(protocol.To) == protocol.Operator && h.Get(protocol.ActionHeader) != "" {
		return nil // it is for the task's record
	}
	for _, name := range h.Recipients() {
		if _, ok := p.Roles.Find(name); !ok {
			return fmt.Errorf("unknown recipient %s; %s", protocol.Quote(name), protocol.Suggest(name, p.Roles.Names()))
		}
	}
	return nil
}

// address works out how far each copy has come. A passing fault at one recipient
// holds back only that copy.
func (r *round) address(l *attempt) error {
	copies, err := r.Route(l.item.Handoff)
	if err != nil {
		return err
	}
	for _, routed := range copies {
		name := routed.Role
		role, _ := r.Project.Roles.Find(name)
		to, err := r.open(role.Path)
		if err == nil {
			c := &inboxCopy{attempt: l, role: name, to: to, content: routed.Handoff, name: copyName(to, l.name, routed),
				staged: path.Join(queue.StagedDir, l.item.Get(protocol.From)+","+name+","+l.digest)}
			if c.state, err = r.progress(c); err == nil {
				l.copies = append(l.copies, c)
			}
		}
		if _, permanent := errors.AsType[*safedir.Damage](err); permanent {
			return err
		}
		if err != nil && !l.delivered[name] {
			l.err = cmp.Or(l.err, fmt.Errorf("no copy for %s: %w", name, err))
		}
	}
	return nil
}

// copyName is the original's, unless several recipients share this inbox, or the
// copy is rework.
func copyName(q *queue.Queue, name string, c Copy) string {
	suffix := ""
	sharesInbox := func(other string) bool { return other != c.Role && slices.Contains(q.Residents, other) }
	if slices.ContainsFunc(c.Recipients(), sharesInbox) {
		suffix = "_for_" + c.Role
	}
	if c.Rework {
		suffix += protocol.ReworkSuffix
	}
	if suffix == "" {
		return name
	}
	return protocol.Suffixed(name, suffix)
}

func (r *round) progress(c *inboxCopy) (copyState, error) {
	if c.attempt.delivered[c.role] {
		return published, nil
	}
	state := unsent
	if recorded, err := c.to.Dir.Exists(c.staged + recordExtension); err != nil {
		return state, err
	} else if recorded {
		if staged, err := c.to.Dir.Exists(c.staged); !staged || err != nil {
			return published, err
		}
		state = committed
	}
	id := copyID{c.attempt.item.Get(protocol.ID), c.role}
	if c.attempt.mayHaveCopies {
		if found, err := r.search(c.to, id); err != nil {
			return state, err
		} else if found {
			c.attempt.outbox.swept = false
			return published, nil
		}
	}
	other, err := c.to.Load(path.Join(queue.NewDir, c.name))
	_, damaged := errors.AsType[*safedir.Damage](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, nil
	case err != nil && !damaged:
		return state, err
	case err == nil && id == identify(c.to, other) && bytes.Equal(other.Body, c.content.Body):
		return published, nil
	}
	return state, undeliverable(fmt.Errorf("its name is taken by a different file in the inbox of %s", c.role))
}
