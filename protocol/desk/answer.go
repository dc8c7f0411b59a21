package desk

import (
	"fmt"

	"swarmbox/protocol"
	"swarmbox/protocol/task"
)

// Answer gives a task the person's words, and has it go on with them from wherever it is.
func (d *Desk) Answer(name, text string) error {
	s, err := d.mustFind(name)
	if err != nil {
		return err
	}
	landed, err := d.noticeLanded(s.Record)
	if err != nil {
		return err
	}
	last := s.Last()
	isRepeat := last.From == protocol.Operator && last.Note == text || s.FollowUp && len(s.Steps) == 1 && s.Request == text
	switch {
	case landed, s.State == task.Finished, s.State == task.Cancelled && s.FollowUp:
		return d.followUp(s.Record, text)
	case s.State == task.Cancelled, len(s.Steps) == 0 && s.State == task.Failed:
		return fmt.Errorf("task %s is %s, and cannot go on; send it again", protocol.Quote(name), s.State)
	case s.Unreadable() != nil:
		return s.Unreadable()
	case len(s.Steps) == 0:
		return fmt.Errorf("task %s is not on record yet; try again in a moment", protocol.Quote(name))
	case isRepeat && s.State != task.Failed && s.State != task.Held:
		return fmt.Errorf("task %s has those words already", protocol.Quote(name))
	case d.Settings.Land == "" && last.Parked == "":
		return d.remark(s, text)
	}
	if err := d.moveOn(s.Record, protocol.Draft{Action: protocol.Answer, Note: text}); err != nil || d.remote {
		return err
	}
	r, err := d.records.Record(name)
	if err != nil {
		return err
	}
	return d.withdrawAnswered(r, task.ReadMail(d.project))
}

// followUp starts a new run of a finished task, whose request is the person's words.
func (d *Desk) followUp(r *task.Record, text string) error {
	if len(d.Settings.Chain.Roles) == 0 {
		return fmt.Errorf("task %s has ended, and there is no `chain` for a follow-up to go down", protocol.Quote(r.Name))
	}
	_, err := d.post(&protocol.Draft{Type: protocol.Note, To: d.Settings.Chain.Roles[:1], Priority: r.Priority,
		Task: r.Name, Message: "follow-up", Text: text, Action: protocol.Start, Follows: []string{r.Run}})
	return err
}

// remark is for a role without `land`. Its mail may carry other tasks too, and its agent may be in a
// pane, so neither can be taken back. The words follow as a note.
func (d *Desk) remark(s *task.Status, text string) error {
	if s.State == task.Failed {
		if err := d.Retry(s.Name); err != nil {
			return err
		}
	}
	_, err := d.post(&protocol.Draft{Type: protocol.Note, To: s.Last().To, Priority: s.Priority,
		Task: s.Name, Message: string(protocol.Answer), Text: text, Action: protocol.Remark})
	return err
}

// withdrawAnswered takes back the mail that an answer has replaced, which ends an agent that is at
// work on it. The answer's mail brings that role back to the same folder.
func (d *Desk) withdrawAnswered(r *task.Record, m *task.Mail) error {
	replaced := &task.Record{Name: r.Name}
	for i, step := range r.Steps[:max(0, len(r.Steps)-1)] {
		if step.Parked == "" && r.Steps[i+1].Action == protocol.Answer && m.IsPending(step) {
			replaced.Steps = append(replaced.Steps, step)
		}
	}
	if replaced.Steps == nil {
		return nil
	}
	_, _, err := d.withdraw(replaced, m)
	return err
}

// followsUp says what the runs that a follow-up continues were asked, and what they did.
func followsUp(r *task.Record) (text string) {
	for run := r.Followed(); run != nil; run = run.Followed() {
		asked := "  it was asked:\n" + protocol.Indent("    ", run.Request)
		for _, step := range run.Steps {
			if step.Author() == protocol.Operator && step.Action != protocol.Hold && step.Note != "" {
				asked += "  " + step.Summary() + ":\n" + protocol.Indent("    ", step.Note)
			}
		}
		text = asked + outcome("it finished", run) + text
	}
	if text == "" {
		return ""
	}
	return "FOLLOW_UP: the request corrects or continues earlier work on this task\n" + text
}
