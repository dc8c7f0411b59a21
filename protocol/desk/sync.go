package desk

import (
	"bytes"
	"errors"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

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
		return nil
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
