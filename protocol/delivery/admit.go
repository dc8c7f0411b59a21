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

// admit reads a file and checks it and all its recipients, before anyone gets
// a copy. It deals with one that cannot be delivered now, and returns nil for it.
func (r *round) admit(f *outboxFile) *attempt {
	from, err := r.open(f.outbox.worktree)
	if err != nil {
		r.settle(f, err)
		return nil
	}
	a := &attempt{outboxFile: f, from: from}
	file := path.Join(queue.OutboxDir, f.name)
	if err = r.read(a, file); err == nil {
		err = r.address(a)
	}
	if err == nil {
		return a
	}
	f.outbox.swept = false
	switch damage, damaged := errors.AsType[*safedir.Damage](err); {
	case damaged:
		if _, err = from.Reject(file, damage.Cause); err == nil {
			r.Report(Event{Kind: Failed, Name: f.name, Err: damage.Cause})
		}
	case errors.Is(err, ErrUnwanted):
		cause := err
		if _, err = from.Dismiss(file); err == nil {
			r.Report(Event{Kind: Dropped, Name: f.name, Err: cause})
		}
	case err == ErrUndecided:
		return nil // it keeps its turn, so that tasks start in the order in which they were sent
	case err == errUnfinished:
		f.due = time.Now()
		return nil
	case err == errRepeated:
		if err = from.Dir.Remove(file); err == nil {
			r.Report(Event{Kind: Repeated, Name: f.name})
		}
	case errors.Is(err, fs.ErrNotExist):
		err = nil // withdrawn since the listing
	}
	r.settle(f, err)
	return nil
}

// undeliverable is the error for a file that no later try could deliver.
func undeliverable(cause error) error { return &safedir.Damage{Cause: cause} }

func (r *round) read(a *attempt, file string) error {
	data, info, err := a.from.Dir.Read(file, protocol.MaxHandoff)
	if err != nil {
		return err
	}
	if sum := protocol.Digest(a.name, string(data)); sum != a.digest {
		a.digest = sum
		a.unchanged = time.Now()
		a.delivered = map[string]bool{}
	}
	h, err := protocol.Parse(data)
	if (err != nil || !bytes.HasSuffix(h.Body, []byte("\n"))) && time.Since(a.unchanged) < unfinishedFor {
		return errUnfinished
	}
	if err == nil {
		err = Check(r.Project, a.outbox.worktree, h)
	}
	if protocol.Printable(a.name) != a.name {
		err = errors.New("its name holds a control character")
	}
	if err != nil {
		return undeliverable(err)
	}
	a.item = &queue.Item{Handoff: h, File: file, Mode: info.Mode().Perm()}

	sent, _, err := a.from.Dir.Read(path.Join(queue.SentDir, a.name), protocol.MaxHandoff)
	switch {
	case err == nil && bytes.Equal(sent, data):
		return errRepeated
	case err == nil || safedir.IsDamage(err):
		return undeliverable(errors.New("its name is taken by a different file in sent/"))
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// One that failed and was put back may have reached some recipients before.
	if a.from.FailedBefore(a.name) {
		r.suspectCopies(a.outboxFile)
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
func (r *round) address(a *attempt) error {
	copies, err := r.Route(a.item.Handoff)
	if err != nil {
		return err
	}
	for _, routed := range copies {
		name := routed.Role
		role, _ := r.Project.Roles.Find(name)
		to, err := r.open(role.Path)
		if err == nil {
			c := &inboxCopy{attempt: a, role: name, to: to, content: routed.Handoff, name: copyName(to, a.name, routed),
				staged: path.Join(queue.StagedDir, a.item.Get(protocol.From)+","+name+","+a.digest)}
			if c.state, err = r.progress(c); err == nil {
				a.copies = append(a.copies, c)
			}
		}
		if safedir.IsDamage(err) {
			return err
		}
		if err != nil && !a.delivered[name] {
			a.err = cmp.Or(a.err, fmt.Errorf("no copy for %s: %w", name, err))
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
	recorded, err := c.to.Dir.Exists(c.staged + recordExtension)
	if err != nil {
		return state, err
	}
	if recorded {
		if staged, err := c.to.Dir.Exists(c.staged); !staged || err != nil {
			return published, err
		}
		state = committed
	}
	id := copyID{c.attempt.item.Get(protocol.ID), c.role}
	if c.attempt.mayHaveCopies {
		found, err := r.search(c.to, id)
		if err != nil {
			return state, err
		}
		if found {
			c.attempt.outbox.swept = false
			return published, nil
		}
	}
	other, err := c.to.Load(path.Join(queue.NewDir, c.name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, nil
	case err != nil && !safedir.IsDamage(err):
		return state, err
	case err == nil && id == identify(c.to, other) && bytes.Equal(other.Body, c.content.Body):
		return published, nil
	}
	return state, undeliverable(fmt.Errorf("its name is taken by a different file in the inbox of %s", c.role))
}
