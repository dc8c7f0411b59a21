package task

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// Mail is a snapshot of where a project's open and failed handoffs are.
type Mail struct {
	project  *project.Project
	seen     map[copyID]sighting
	Queued   map[string][]*queue.Item // in an outbox, by task
	Rejected map[string][]*queue.Item // in failed/, by task
	broken   map[string]error         // why a queue cannot be read, by worktree
}

// A copyID names one recipient's copy or, without a role, the original.
type copyID struct{ id, role string }

// A sighting is where one copy of a handoff was found.
type sighting struct {
	stage  history.Stage // "" if it is nowhere
	at     time.Time     // when it ended, if it has
	cause  string
	commit string
	worker int // who accepted it, counting from 1
}

// ReadMail reads the outboxes and then the inboxes. That is the way that mail travels, so a
// file on the move is not missed. It reads no completed files, and only the names of waiting
// ones.
func ReadMail(p *project.Project) *Mail {
	m := &Mail{project: p, seen: map[copyID]sighting{}, broken: map[string]error{}}
	m.Queued = map[string][]*queue.Item{}
	m.Rejected = map[string][]*queue.Item{}
	for _, read := range []func(*queue.Queue) error{m.readOutbox, m.readInbox} {
		for _, worktree := range p.Worktrees() {
			err := queue.With(p, worktree, read)
			// A queue that was never made is only empty.
			if err != nil && !(errors.Is(err, fs.ErrNotExist) && project.Exists(worktree)) {
				m.broken[worktree] = err
			}
		}
	}
	return m
}

// QueuedIn returns the tasks' mail in an outbox, the most urgent first.
func QueuedIn(q *queue.Queue) (items []*queue.Item, err error) {
	names, err := q.Handoffs(queue.OutboxDir)
	slices.Sort(names)
	for _, name := range names {
		item, err := q.LoadSound(path.Join(queue.OutboxDir, name), queue.IgnoreDamage)
		if err != nil {
			return nil, err
		}
		if item != nil && item.Get(protocol.Task) != "" {
			items = append(items, item)
		}
	}
	return items, err
}

func (m *Mail) readOutbox(q *queue.Queue) error {
	items, err := QueuedIn(q)
	for _, item := range items {
		item.Body = nil
		m.seen[copyID{id: item.Get(protocol.ID)}] = sighting{stage: history.Queued}
		for _, task := range item.Tasks() {
			m.Queued[task] = append(m.Queued[task], item)
		}
	}
	return err
}

func (m *Mail) readInbox(q *queue.Queue) error {
	state, err := q.Inspect()
	for worker, names := range state.Waiting {
		for _, name := range names {
			m.seen[copyID{protocol.IDOf(name), protocol.RoleOf(worker)}] = sighting{stage: history.Waiting}
		}
	}
	for _, w := range state.InProcess {
		for _, item := range w.Items {
			m.see(history.Hop{Item: item, Role: w.Role, Stage: history.Working})
		}
	}
	for _, w := range state.GaveUp {
		for _, item := range w.Items {
			m.see(history.Hop{Item: item, Role: w.Role, Stage: history.GaveUp})
		}
	}
	for _, r := range state.Failed {
		if r.Item == nil {
			continue
		}
		id := copyID{r.Item.Get(protocol.ID), r.Item.Get(protocol.Recipient)}
		m.seen[id] = sighting{stage: history.Undelivered, at: r.At, cause: r.Cause}
		for _, task := range r.Item.Tasks() {
			m.Rejected[task] = append(m.Rejected[task], r.Item)
		}
	}
	return err
}

func (m *Mail) see(hop history.Hop) {
	ended := cmp.Or(hop.Time(protocol.CancelledAt), hop.Since(protocol.CompletedAt))
	role, n := protocol.SplitWorker(hop.Role)
	m.seen[copyID{hop.Get(protocol.ID), role}] = sighting{
		stage: hop.Stage, at: ended, cause: hop.Get(protocol.FailedReason), worker: n,
		commit: hop.Get(protocol.Head),
	}
}

// peek finds a copy in the snapshot or, failing that, its original. It reads nothing.
func (m *Mail) peek(id, role string) sighting {
	return cmp.Or(m.seen[copyID{id, role}], m.seen[copyID{id: id}])
}

// locate finds a copy, and reads the completed files if the snapshot does not have it.
func (m *Mail) locate(id, name string) (sighting, error) {
	if s := m.peek(id, name); s.stage != "" {
		return s, nil
	}
	for _, worker := range m.project.Roles.WorkersOf(name) {
		if err := cmp.Or(m.broken[worker.Path], m.seeCompleted(id, worker)); err != nil {
			return sighting{}, err
		}
		if s := m.peek(id, name); s.stage != "" {
			return s, nil
		}
	}
	// It was dismissed, or its name does not spell its id, or it is lost.
	hops, _, err := history.Hops(m.project, history.Query{Ref: id})
	for _, hop := range hops {
		m.see(hop)
	}
	for _, broken := range m.broken {
		err = cmp.Or(err, broken)
	}
	if s := m.peek(id, name); s.stage != "" {
		return s, nil
	}
	return sighting{}, err
}

func (m *Mail) seeCompleted(id string, worker config.Role) error {
	q, err := queue.Open(m.project, worker.Path)
	if err != nil {
		return nil // it has no queue, or is known to be broken
	}
	defer q.Close()
	w, err := q.Completed(worker.Name, id)
	if w == nil {
		return err
	}
	for _, item := range w.Items {
		m.see(history.Hop{Item: item, Role: w.Role, Stage: history.StageOfCompleted(item)})
	}
	return nil
}

// Unrouted returns a handoff for the task that is in an outbox and not yet in its record, or
// nil.
func (m *Mail) Unrouted(r *Record) *queue.Item {
	for _, item := range m.Queued[r.Name] {
		action := protocol.Action(item.Get(protocol.ActionHeader))
		// For a run that is over, only a new start counts.
		if r.IndexOf(item.Get(protocol.ID)) < 0 && action != protocol.Remark &&
			(!r.IsOver() || action == protocol.Start) {
			return item
		}
	}
	return nil
}

// isOpen reports whether anyone still has a step's mail to deal with.
func (m *Mail) isOpen(step Step) bool {
	return slices.ContainsFunc(step.To, func(role string) bool { return m.peek(step.ID, role).stage.Open() })
}

// IsPending reports whether a step's mail is still on its way, in process, or failed.
func (m *Mail) IsPending(step Step) bool {
	return slices.ContainsFunc(step.To, func(role string) bool { return m.peek(step.ID, role).stage != "" })
}
