// Package desk decides what happens to tasks, and is the only writer of their records.
//
// Whatever happens to a task is a handoff. Before one is delivered, the desk checks it
// and adds it to the task's record as a step. A step may also be parked, which means
// that nothing is delivered yet: it waits for the person, for a prerequisite or for
// landing. A new handoff from the operator's outbox later moves it on. So queueing a
// handoff is the only commit point, and routing what is queued repairs any crash.
package desk

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

const lockFile = "tasks/lock"

// A Desk is the lock on the records, and the only way to change them.
type Desk struct {
	Settings config.Settings // the root's

	root    *queue.Queue
	records task.Store
	project *project.Project
	now     func() time.Time
	lock    *safedir.Lock
	opener  Opener
	posted  string // the path of the latest handoff that post has queued
	remote  bool   // another machine keeps the records, so this one must not change them
	// planned is the mail as Plan saw it. Reading it anew for each task that is replaced takes minutes for 2,000.
	planned *task.Mail
}

// An Opener says who asks for the desk, which decides how it deals with locks.
type Opener int

const (
	// Person waits for locks. Where another machine's daemon has the operator's
	// outbox, it only queues mail for that one to route.
	Person Opener = iota
	// Daemon has the operator's outbox. It waits for no lock, since an agent
	// could hold it, and fails with safedir.ErrHeld.
	Daemon
	// OtherDaemon has not, and changes no record: locks may not cross machines.
	OtherDaemon
)

// Open takes the desk.
func Open(p *project.Project, opener Opener, now func() time.Time) (*Desk, error) {
	settings, err := p.Settings(p.Root)
	if err != nil {
		return nil, err
	}
	root, err := queue.Create(p, p.Root)
	if err != nil {
		return nil, err
	}
	d := &Desk{Settings: settings, root: root, records: task.NewStore(p, root), project: p, now: now, opener: opener}
	d.remote = opener == OtherDaemon || opener == Person && delivery.ServiceOf(p, p.Root).Remote
	switch {
	case d.remote:
	case opener == Daemon:
		d.lock, err = root.Dir.TryLock(lockFile)
	default:
		d.lock, err = root.Dir.Lock(lockFile)
	}
	if err == nil && !d.remote {
		err = d.records.Adopt(settings.Chain)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the desk.
func (d *Desk) Close() {
	if d.lock != nil {
		d.lock.Close()
	}
	if d.opener == Person {
		d.root.Dir.Ring(queue.DaemonBell) // the daemon may have found the desk taken, and be waiting
	}
	d.root.Close()
}

func (d *Desk) git() gitcli.Repo { return gitcli.Repo{Dir: d.project.Root} }

// save refuses on a machine that does not keep the records.
func (d *Desk) save(r *task.Record) error {
	if d.remote {
		return delivery.ErrUndecided
	}
	return d.records.Save(r)
}

// post queues a handoff in the operator's outbox and, if it concerns a task, records it at
// once. It returns the file's path.
func (d *Desk) post(draft *protocol.Draft) (string, error) {
	outbox, err := d.root.LockOutbox(&queue.DraftFile{})
	if err != nil {
		return "", err
	}
	err = outbox.Send(protocol.Operator, draft, nil, d.now())
	outbox.Unlock()
	if err != nil {
		return "", err
	}
	d.posted = outbox.Queued
	if draft.Action == "" {
		return outbox.Queued, nil
	}
	// It is queued, so if this fails, the daemon routes it.
	if item, err := d.root.Load(path.Join(queue.OutboxDir, path.Base(outbox.Queued))); err == nil {
		_, _ = d.Route(item.Handoff)
	}
	return outbox.Queued, nil
}

// moveOn posts the handoff that moves a task on. It names the run and the number of steps so
// far, so that it is dropped if the task has moved meanwhile.
func (d *Desk) moveOn(r *task.Record, draft protocol.Draft) error {
	draft.Type = protocol.Note
	draft.To = []string{protocol.Operator}
	draft.Task = r.Name
	draft.Priority = r.Priority
	draft.Message = string(draft.Action)
	draft.Follows = []string{r.Run, strconv.Itoa(len(r.Steps))}
	_, err := d.post(&draft)
	return err
}

// routeQueued records the mail that is still in the outboxes, for the named tasks or, given
// nil, for all. It ignores refusals: the courier routes each file again, and deals with them.
func (d *Desk) routeQueued(only []string) {
	isNamed := func(name string) bool { return slices.Contains(only, name) }
	for _, worktree := range d.project.Worktrees() {
		items, _ := queue.Ask(d.project, worktree, task.QueuedIn)
		for _, item := range items {
			wanted := only == nil || slices.ContainsFunc(item.Tasks(), isNamed)
			whole := bytes.HasSuffix(item.Body, []byte("\n"))
			if wanted && whole && delivery.Check(d.project, worktree, item.Handoff) == nil {
				_, _ = d.Route(item.Handoff)
			}
		}
	}
}

// status returns how a task stands once its queued mail is routed, or nil if it has no record.
func (d *Desk) status(name string) (*task.Status, error) {
	d.routeQueued([]string{name})
	return d.records.Reader().Status(name)
}

// Sync brings the records up to date with the queues. It stores how tasks have
// ended, and starts those whose prerequisites have finished. It returns the
// tasks that were open.
func (d *Desk) Sync() ([]task.Status, error) {
	if d.remote {
		return nil, nil
	}
	d.routeQueued(nil)
	statuses, m, err := d.records.Reader().Open()
	if err != nil {
		return nil, err
	}
	for _, s := range statuses {
		err = errors.Join(err, d.settle(s, m))
	}
	return statuses, err
}

// settle does what one task's state calls for: it releases the task, stores how it ended, or
// files its record away.
func (d *Desk) settle(s task.Status, m *task.Mail) error {
	r := s.Record
	switch {
	case len(r.Steps) == 0 && !r.IsOver(), m.Unrouted(r) != nil:
		return nil
	case s.State == task.Blocked && s.Cause == "":
		if held, err := d.holdIfGone(r); held || err != nil {
			return err
		}
		return d.moveOn(r, protocol.Draft{Action: protocol.Release})
	case !s.IsStored():
		if err := d.clearHeld(r.Name); err != nil {
			return err
		}
		r.End = s.Ending()
		if err := d.save(r); err != nil {
			return err
		}
	}
	if !r.IsOver() {
		return ignoreHeld(d.withdrawAnswered(r, m))
	}
	if r.EndedAs(task.Cancelled) {
		if _, left, err := d.withdraw(r, m); left || err != nil {
			return ignoreHeld(err)
		}
		// A role's helper may have marked the task as held just as it was cancelled.
		if err := d.clearHeld(r.Name); err != nil {
			return err
		}
	}
	return d.records.MoveToEnded(r)
}

// ignoreHeld drops the error for a locked inbox, which the next Sync tries again.
func ignoreHeld(err error) error {
	if errors.Is(err, safedir.ErrHeld) {
		return nil
	}
	return err
}
