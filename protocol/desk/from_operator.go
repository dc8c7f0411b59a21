package desk

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// start begins a new run, for the person or for a role outside the chain. old is the record of
// an earlier run, or nil.
func (d *Desk) start(old *task.Record, name string, step task.Step, h *protocol.Handoff) (_ *task.Record, err error) {
	to := d.Settings.Chain.Among(h.Recipients())
	if len(to) == 0 {
		return nil, nil
	}
	step.Action = protocol.Start
	step.Meaning = protocol.On
	step.To = to[:1]
	if h.Get(protocol.Type) == protocol.GitHandoff {
		if step.Commit, err = d.resolve(h); err != nil {
			return nil, err
		}
	}
	if old != nil && !old.EndedAs(task.Finished) {
		if err := d.withdrawOldRun(old); err != nil {
			return nil, err
		}
	}
	r := task.NewRecord(name, h)
	if r.After != nil {
		step.Parked = task.Prerequisites
	}
	return r.WithStep(step), nil
}

// withdrawOldRun withdraws the mail and the marks of an old run, whose record is about to be
// replaced. It refuses if that run has not ended.
func (d *Desk) withdrawOldRun(old *task.Record) error {
	m := task.ReadMail(d.project)
	// Leave out the mail that the old run does not know. The new start is among it.
	isUnrouted := func(item *queue.Item) bool { return old.IndexOf(item.Get(protocol.ID)) < 0 }
	m.Queued[old.Name] = slices.DeleteFunc(m.Queued[old.Name], isUnrouted)
	if s := task.Judge(old, m); !s.State.Ended() {
		return refuse("task %s is still %s", protocol.Quote(old.Name), s.State)
	}
	if d.remote {
		return delivery.ErrUndecided
	}
	if _, _, err := d.withdraw(old, m); err != nil {
		return err
	}
	return d.clearHeld(old.Name)
}

// fromOperator adds the step for a handoff from the operator's outbox: a new task, or whatever
// moves on one that is parked or has failed.
func (d *Desk) fromOperator(r *task.Record, name string, step task.Step, h *protocol.Handoff) (*task.Record, error) {
	switch step.Action {
	case protocol.Remark:
		return nil, nil
	case protocol.Start, "":
		return d.start(r, name, step, h)
	}
	if r == nil || r.IsOver() || !slices.Equal(h.List(protocol.Follows), []string{r.Run, strconv.Itoa(len(r.Steps))}) {
		return nil, fmt.Errorf("%w: task %s has moved on", delivery.ErrUnwanted, protocol.Quote(name))
	}
	last := r.Last()
	step.To, step.Meaning = last.To, last.Meaning
	step.Commit, step.Base = last.Commit, cmp.Or(h.Get(protocol.Base), last.Base)
	isRework := step.Action == protocol.Answer && last.Parked != task.Question && last.Parked != task.Rounds
	if isRework {
		step.Action = protocol.Back
	}
	if isRework || step.Action == protocol.CheckFailed || step.Action == protocol.Conflict {
		step.To, step.Meaning = []string{r.Holder()}, protocol.Rework
	}
	if step.Action == protocol.CheckFailed {
		d.parkReturn(r, &step)
	}
	d.parkFinal(&step)
	return r.WithStep(step), nil
}
