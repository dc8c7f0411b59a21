package desk

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// ErrUnknown means that there is no task of that name.
var ErrUnknown = errors.New("no such task")

func (d *Desk) mustFind(name string) (*task.Status, error) {
	s, err := d.status(name)
	if s == nil && err == nil {
		return nil, fmt.Errorf("%w: %s", ErrUnknown, protocol.Quote(name))
	}
	return s, err
}

// Approve lets a held task go on as it is.
func (d *Desk) Approve(name string) error {
	s, err := d.mustFind(name)
	if err != nil {
		return err
	}
	if s.State != task.Held {
		return fmt.Errorf("task %s is %s, and waits for nothing from you", protocol.Quote(name), s.State)
	}
	if s.Last().Parked == task.Question {
		return fmt.Errorf("task %s needs an answer: %s\nRun: swarmbox answer %s TEXT",
			protocol.Quote(name), s.Cause, config.ShellWord(name))
	}
	return d.moveOn(s.Record, protocol.Draft{Action: protocol.Approve})
}

// Retry gives a failed task to the role where it stopped.
func (d *Desk) Retry(name string) error {
	s, err := d.mustFind(name)
	switch {
	case err != nil:
		return err
	case s.State == task.Cancelled, s.State == task.Failed && len(s.Steps) == 0:
		return fmt.Errorf("task %s is %s, and cannot go on; send it again", protocol.Quote(name), s.State)
	case s.WaitsToLand():
		_, err := task.RetryLanding(d.project)
		return err
	case s.State != task.Failed:
		return cmp.Or(s.Unreadable(), fmt.Errorf("task %s is %s, and has not failed", protocol.Quote(name), s.State))
	}
	m := task.ReadMail(d.project)
	putBack := func(in *queue.Inbox, id string, _ queue.Match) ([]string, error) { return in.Retry(id) }
	retried, elsewhere, err := d.inInboxes([]string{s.Last().ID}, putBack)
	if err != nil || len(retried) > 0 {
		return err
	}
	if elsewhere {
		return fmt.Errorf("%s runs on another machine; run this there", s.Role)
	}
	// No file could be put back, so send new mail. First dismiss any handoff of the role's that was refused.
	if _, _, err := d.withdraw(&task.Record{Name: name}, m); err != nil {
		return err
	}
	return d.moveOn(s.Record, protocol.Draft{Action: protocol.Retry})
}

// Cancel ends a task, and takes its mail from the roles.
func (d *Desk) Cancel(name string) error {
	s, err := d.mustFind(name)
	if err != nil {
		return err
	}
	r, m := s.Record, task.ReadMail(d.project)
	landed, err := d.noticeLanded(r)
	if err != nil {
		return err
	}
	if landed {
		s.State, s.Commit = task.Finished, r.End.Commit
	}
	switch {
	case s.State == task.Finished:
		return fmt.Errorf("task %s has finished, at %s", protocol.Quote(name),
			cmp.Or(protocol.Short(s.Commit), "no commit"))
	case d.remote:
		// Cancel the mail that is here. The daemon that keeps the records then sees that.
		paths, _, err := d.withdraw(r, m)
		if len(paths) == 0 && err == nil {
			err = fmt.Errorf("the tasks are kept by %s; run this there",
				delivery.ServiceOf(d.project, d.project.Root).Host)
		}
		return err
	case !r.EndedAs(task.Cancelled):
		if err := d.clearHeld(name); err != nil {
			return err
		}
		r.End = &task.End{State: task.Cancelled, At: d.now(), Commit: s.Commit}
		if err := d.save(r); err != nil {
			return err
		}
	}
	_, _, err = d.withdraw(r, m)
	return err
}

// withdraw cancels the open and failed mail of a run that is given up, and returns the files'
// new paths. It leaves mail that also carries other tasks, mail on other machines, and mail
// that has yet to be routed; left reports whether there is any such.
func (d *Desk) withdraw(r *task.Record, m *task.Mail) (paths []string, left bool, err error) {
	var ids []string
	for _, step := range r.Steps {
		if m.IsPending(step) {
			ids = append(ids, step.ID)
		}
	}
	for _, item := range m.Rejected[r.Name] {
		ids = append(ids, item.Get(protocol.ID))
	}
	stillWanted := func(name string) bool {
		other, err := d.records.Record(name)
		return name != r.Name && (err != nil || !other.EndedAs(task.Cancelled))
	}
	// The originals first, so that no more copies are made.
	if err := d.withdrawQueued(r, m, stillWanted); err != nil {
		return nil, false, err
	}
	paths, elsewhere, err := d.inInboxes(ids, func(in *queue.Inbox, id string, match queue.Match) ([]string, error) {
		for _, item := range append(match.Open, match.GivenUp...) {
			if slices.ContainsFunc(item.Tasks(), stillWanted) {
				left = true
				return nil, in.MarkCancelled(in.Owner(item.Handoff), r.Name)
			}
		}
		return in.Cancel(id, d.now())
	})
	return paths, left || elsewhere || len(m.Queued[r.Name]) > 0, err
}

// withdrawQueued takes a run's own handoffs out of the outboxes, where they would pass for
// mail of a later run of that name. This cannot race with the courier, which needs the desk to
// deliver a task's mail.
func (d *Desk) withdrawQueued(r *task.Record, m *task.Mail, stillWanted func(task string) bool) error {
	for _, item := range m.Queued[r.Name] {
		id := item.Get(protocol.ID)
		if d.remote || r.IndexOf(id) < 0 || slices.ContainsFunc(item.Tasks(), stillWanted) {
			continue
		}
		err := queue.Each(d.project, func(q *queue.Queue) (err error) {
			if item.Path == q.Dir.Path(item.File) && !delivery.ServiceOf(d.project, q.Worktree).Remote {
				_, err = q.Withdraw(id)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// inInboxes locks each inbox on this machine that has one of the handoffs, and makes a change
// there. elsewhere reports whether a queue that another machine serves has one.
func (d *Desk) inInboxes(ids []string, change func(*queue.Inbox, string, queue.Match) ([]string, error)) (
	paths []string, elsewhere bool, err error) {
	err = queue.Each(d.project, func(q *queue.Queue) error {
		for _, id := range ids {
			match, err := q.Match(id)
			if err != nil {
				return err
			}
			if len(match.Rejected)+len(match.GivenUp)+len(match.Open) == 0 {
				continue
			}
			if delivery.ServiceOf(d.project, q.Worktree).Remote {
				elsewhere = true
				continue
			}
			lock := q.LockInbox
			if d.opener != Person {
				lock = q.TryLockInbox
			}
			in, err := lock()
			if err != nil {
				return err
			}
			changed, err := change(in, id, match)
			in.Unlock()
			paths = append(paths, changed...)
			if err != nil {
				return err
			}
		}
		return nil
	})
	return paths, elsewhere, err
}
