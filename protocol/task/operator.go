package task

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
)

// start begins a run, for the person or for a role outside the chain.
func (d *Desk) start(old *Record, name string, step Step, h *protocol.Handoff) (_ *Record, err error) {
	to := d.Settings.Chain.Among(h.Recipients())
	if len(to) == 0 {
		return nil, nil
	}
	step.Action, step.Meaning, step.To = protocol.Start, protocol.On, to[:1]
	if h.Get(protocol.Type) == protocol.GitHandoff {
		if step.Commit, err = d.resolve(h); err != nil {
			return nil, err
		}
	}
	if old != nil && !old.isOver() {
		m := readMail(d.project)
		clear(m.queued) // this very handoff is there
		if s := judge(old, m); !s.State.Ended() {
			return nil, refuse("task %s is still %s", protocol.Quote(name), s.State)
		}
		if !d.remote {
			_, _, _ = d.withdraw(old, m) // else its failure stays in status, to be cancelled by id
		}
	}
	r := newRecord(name, h)
	if r.After != nil {
		step.Parked = Prerequisites
	}
	return r.withStep(step), nil
}

// fromOperator moves a task on from where it is parked, or has failed.
func (d *Desk) fromOperator(r *Record, name string, step Step, h *protocol.Handoff) (*Record, error) {
	switch step.Action {
	case protocol.Remark:
		return nil, nil
	case protocol.Start, "":
		return d.start(r, name, step, h)
	}
	if r == nil || r.isOver() || !slices.Equal(h.List(protocol.Follows), []string{r.Run, strconv.Itoa(len(r.Steps))}) {
		return nil, fmt.Errorf("%w: task %s has moved on", delivery.ErrUnwanted, protocol.Quote(name))
	}
	last := r.Last()
	step.To, step.Meaning = last.To, last.Meaning
	step.Commit, step.Base = last.Commit, cmp.Or(h.Get(protocol.Base), last.Base)
	isRework := step.Action == protocol.Answer && last.Parked != Question && last.Parked != Rounds
	if isRework {
		step.Action = protocol.Back
	}
	if isRework || step.Action == protocol.CheckFailed || step.Action == protocol.Conflict {
		step.To, step.Meaning = []string{r.holder()}, protocol.Rework
	}
	if step.Action == protocol.CheckFailed {
		d.parkReturn(r, &step)
	}
	d.parkFinal(&step)
	return r.withStep(step), nil
}
