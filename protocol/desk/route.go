package desk

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// PlainCopies returns the copies of a handoff that belongs to no task. It removes the
// `meaning` header, which only the desk may write.
func PlainCopies(h *protocol.Handoff) (copies []delivery.Copy) {
	h = h.Clone()
	h.Set(protocol.MeaningHeader, "")
	for _, role := range h.Recipients() {
		if role != protocol.Operator {
			copies = append(copies, delivery.Copy{Role: role, Handoff: h})
		}
	}
	return copies
}

// A move is a task's record, with the index of the step that one handoff made in it.
type move struct {
	*task.Record
	at    int
	isNew bool // the record has yet to be saved
}

// Route is a delivery.Courier's Route. It adds a handoff to the records of its
// tasks, unless it is there already, and returns the copies to deliver.
func (d *Desk) Route(h *protocol.Handoff) ([]delivery.Copy, error) {
	if d.Settings.Chain.Roles == nil {
		return PlainCopies(h), nil
	}
	var moves []move
	var refusal error
	for _, name := range h.Tasks() {
		m, err := d.decide(name, h)
		switch {
		case safedir.IsDamage(err), errors.Is(err, delivery.ErrUnwanted):
			refusal = cmp.Or(refusal, err) // the other tasks that it covers go on
			if err := d.freeSender(name, h.Get(protocol.From)); err != nil {
				return nil, err
			}
		case err != nil:
			return nil, err
		case m.Record != nil && !slices.ContainsFunc(moves, func(other move) bool { return other.Name == name }):
			moves = append(moves, m)
		}
	}
	if len(moves) == 0 && refusal != nil {
		return nil, refusal
	}
	for _, m := range moves {
		if err := d.apply(m); err != nil {
			return nil, err
		}
	}
	return d.copies(h, moves), nil
}

// refuse returns the error that makes the courier move a handoff to failed/.
func refuse(format string, args ...any) error {
	return &safedir.Damage{Cause: fmt.Errorf(format, args...)}
}

// decide works out the step that a handoff adds to one task's record, and saves nothing. The
// move has no record if the handoff does not move the task.
func (d *Desk) decide(name string, h *protocol.Handoff) (m move, err error) {
	if err := protocol.CheckLine(name, protocol.MaxText); err != nil {
		return m, refuse("the name of its task %v", err)
	}
	r, err := d.records.Record(name)
	if err != nil {
		return m, err
	}
	if r != nil {
		if at := r.IndexOf(h.Get(protocol.ID)); at >= 0 {
			if r.Steps[at].From != h.Get(protocol.From) {
				return m, refuse("its id is that of another handoff")
			}
			if r.EndedAs(task.Cancelled) {
				return m, errCancelled(name)
			}
			return move{Record: r, at: at}, nil
		}
	}
	step := task.Step{
		ID:     h.Get(protocol.ID),
		At:     cmp.Or(h.Time(protocol.CreatedAt), d.now()),
		From:   h.Get(protocol.From),
		Action: protocol.Action(h.Get(protocol.ActionHeader)),
		Note:   h.Note(),
		Title:  h.Get(protocol.Title),
		Left:   h.List(protocol.Left),
	}
	old := r
	if step.From == protocol.Operator {
		r, err = d.fromOperator(r, name, step, h)
	} else {
		r, err = d.fromRole(r, name, step, h)
	}
	if r == nil || err != nil {
		return m, err
	}
	if old != nil && old.Run != r.Run {
		r.Earlier = old.Runs()
	}
	return move{Record: r, at: len(r.Steps) - 1, isNew: true}, nil
}

func errCancelled(name string) error {
	return fmt.Errorf("%w: %s: task %s was cancelled", delivery.ErrUnwanted, protocol.TaskCancelled,
		protocol.Quote(name))
}

// apply saves a new step. It first sets the mark and the ref that the step relies on, so that
// no crash leaves the step without them.
func (d *Desk) apply(m move) error {
	if !m.isNew {
		return d.records.Flush() // whoever saved it may have died before its sync
	}
	if d.remote {
		return delivery.ErrUndecided
	}
	step := m.Last()
	// When the person sends the task back to its holder, the mark stays until the holder accepts
	// that mail. Otherwise it could take another task first.
	holder := m.Holder()
	sentBack := step.From == protocol.Operator && slices.Equal(step.To, []string{holder})
	if holder != "" && !sentBack {
		if err := d.markHeld(m.Name, holder, step.Parked.IsHold()); err != nil {
			return err
		}
	}
	if d.Settings.Land != "" && step.Commit != "" && len(m.Steps) == 1 {
		// No branch need lead to the commit that a run begins with, and git would collect it.
		// Later commits get the same ref as they are taken in from the task's folder.
		if err := d.git().SetRef(m.Ref(), step.Commit); err != nil {
			return err
		}
	}
	return d.save(m.Record)
}

// markHeld sets or removes the mark that keeps a role from other work while its task is held.
// With only set to "", it does so for every role. Under `land` there are no marks, since tasks
// do not share a branch.
func (d *Desk) markHeld(task, only string, held bool) error {
	if d.Settings.Land != "" {
		return nil
	}
	for _, role := range d.project.Roles {
		if only != "" && role.Name != only {
			continue
		}
		q, err := queue.Open(d.project, role.Path)
		if err != nil {
			continue // it takes no work there either
		}
		err = q.MarkHeld(role.Name, task, held)
		q.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// freeSender removes the mark that a helper set because it expected its handoff to be held.
// That handoff was refused, so nothing else would remove it.
func (d *Desk) freeSender(name, sender string) error {
	r, err := d.records.Record(name)
	if err != nil || d.remote || r != nil && r.End == nil && r.Last().Parked.IsHold() {
		return err
	}
	return d.markHeld(name, sender, false)
}

// clearHeld tells every role that a task is not held.
func (d *Desk) clearHeld(name string) error { return d.markHeld(name, "", false) }
