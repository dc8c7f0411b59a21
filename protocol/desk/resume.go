package desk

import (
	"cmp"
	"errors"
	"fmt"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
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

func (d *Desk) held(name string) (*task.Status, error) {
	s, err := d.mustFind(name)
	if err == nil && s.State != task.Held {
		return nil, fmt.Errorf("task %s is %s, and waits for nothing from you", protocol.Quote(name), s.State)
	}
	return s, err
}

// Approve lets a held task go on as it is.
func (d *Desk) Approve(name string) error {
	s, err := d.held(name)
	if err != nil {
		return err
	}
	if s.Last().Parked == task.Question {
		return fmt.Errorf("task %s needs an answer: %s\nRun: swarmbox answer %s TEXT",
			protocol.Quote(name), s.Cause, config.ShellWord(name))
	}
	return d.moveOn(s.Record, protocol.Draft{Action: protocol.Approve})
}

// Answer sends a held task back to work, with the person's text.
func (d *Desk) Answer(name, text string) error {
	s, err := d.held(name)
	if err != nil {
		return err
	}
	return d.moveOn(s.Record, protocol.Draft{Action: protocol.Answer, Note: text})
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
