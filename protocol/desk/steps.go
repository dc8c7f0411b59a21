package desk

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// fromRole adds the step for a role's handoff. It repeats the helpers' checks, since an agent
// can write anything into its own outbox.
func (d *Desk) fromRole(r *task.Record, name string, step task.Step, h *protocol.Handoff) (_ *task.Record, err error) {
	chain := d.Settings.Chain
	switch {
	case (step.Action == protocol.Ask || step.Action == protocol.Spent) && chain.Has(step.From):
		step.To = []string{protocol.RoleOf(step.From)}
		step.Meaning = protocol.On
		if step.Parked = task.Question; step.Action == protocol.Spent {
			step.Parked = task.Budget
		}
	case h.Get(protocol.Type) != protocol.GitHandoff:
		return nil, nil
	case !chain.Has(step.From):
		if r != nil && !r.IsOver() || d.Settings.Land != "" {
			return nil, nil
		}
		return d.start(r, name, step, h)
	default:
		if step.Meaning, step.To, err = chain.Route(step.From, h.Recipients(), step.Action); err != nil {
			return nil, refuse("%s: %v", protocol.WrongRecipient, err)
		}
		step.Action = protocol.Pass
	}
	// A copy on the side moves no task. Nor does a non-forwarding one, unless the last role sent it.
	if step.Meaning == protocol.Side || step.Meaning != protocol.Final && h.Get(protocol.NonForwarding) == "true" {
		return nil, nil
	}
	r, received, err := d.received(r, name, step, h)
	if err != nil {
		return nil, err
	}
	if len(r.Steps) == 0 && d.Settings.Land != "" && protocol.RoleOf(step.From) != chain.Roles[0] {
		return nil, refuse("only the person and %s can start a task", chain.Roles[0])
	}
	step.Commit, step.Base = received.Commit, received.Base
	if step.Parked != "" {
		step.Meaning = cmp.Or(received.Meaning, protocol.On)
		return r.WithStep(step), nil
	}
	if err := d.checkCommit(&step, received, h); err != nil {
		return nil, err
	}
	switch {
	case step.Meaning == protocol.Rework:
		step.Action = protocol.Back
		d.parkReturn(r, &step)
	case d.Settings.NeedsApproval(step.From):
		step.Parked = task.Approval
	default:
		d.parkFinal(&step)
	}
	return r.WithStep(step), nil
}

// parkReturn holds a return for the person once the rounds are used up.
func (d *Desk) parkReturn(r *task.Record, step *task.Step) {
	if task.ReturnsLeft(r.Steps, d.Settings.Rounds()) == 0 {
		step.Parked = task.Rounds
	}
}

// parkFinal makes the last role's pass wait for the lander.
func (d *Desk) parkFinal(step *task.Step) {
	if d.Settings.Land != "" && step.Meaning == protocol.Final {
		step.Parked = task.Landing
	}
}

// received finds the step that gave the sender the task, and refuses a sender that does not
// have it. If a person gave the role the task directly, there is no such step, and the record
// is that of a new run.
func (d *Desk) received(r *task.Record, name string, step task.Step, h *protocol.Handoff) (
	*task.Record, task.Step, error) {
	if r == nil || len(r.Steps) == 0 && !r.IsOver() {
		return task.NewRecord(name, h), task.Step{}, nil
	}
	if r.EndedAs(task.Cancelled) {
		return nil, task.Step{}, errCancelled(name)
	}
	follows := h.List(protocol.Follows)
	gave := func(s task.Step) bool {
		return s.Parked == "" && s.Meaning.Owes() && slices.Contains(s.To, protocol.RoleOf(step.From))
	}
	at := -1
	for i, s := range r.Steps {
		if gave(s) && (slices.Contains(follows, s.ID) || follows == nil && !r.IsOver()) {
			at = i
		}
	}
	// A role may start a new run under a finished name, but only as the handoff's own task.
	// Listing the name under `covers` does not start one.
	if at < 0 && r.IsOver() && name == h.Get(protocol.Task) {
		return task.NewRecord(name, h), task.Step{}, nil
	}
	// Without `land`, a role may amend its handoff until the next role has acted.
	since := r.Steps[at+1:]
	byAnother := func(s task.Step) bool { return s.From != step.From }
	amends := d.Settings.Land == "" && !slices.ContainsFunc(since, byAnother)
	switch {
	case r.IsOver():
	case at >= 0 && (len(since) == 0 || amends):
		return r, r.Steps[at], nil
	case amends:
		return r, task.Step{}, nil
	case at >= 0 && slices.ContainsFunc(since, gave):
		return nil, task.Step{}, fmt.Errorf("%w: %s has newer mail for %s", delivery.ErrUnwanted,
			step.From, protocol.Quote(name))
	}
	return nil, task.Step{}, refuse("task %s is not with %s", protocol.Quote(name), step.From)
}

// resolve returns the full id of a handoff's commit.
func (d *Desk) resolve(h *protocol.Handoff) (string, error) {
	written := strings.ToLower(cmp.Or(h.Get(protocol.Head), h.Get(protocol.Commit)))
	object, err := d.git().ByPrefix(written)
	if gitcli.NamesNoObject(err) || err == nil && (object.Type != "commit" || !strings.HasPrefix(object.ID, written)) {
		return "", refuse("%s is no commit of this repository", protocol.Quote(written))
	}
	return object.ID, err
}

// checkCommit sets a step's commit. It refuses one that lacks the commit or the base that the
// sender was given.
func (d *Desk) checkCommit(step *task.Step, received task.Step, h *protocol.Handoff) (err error) {
	if step.Commit, err = d.resolve(h); err != nil {
		return err
	}
	// Only the role that began the work can say from where. Landing judges the
	// result, so a false base can lose nothing but that role's own commits.
	claimed := h.Get(protocol.Base)
	if received.Commit == "" && d.Settings.Land != "" && protocol.IsCommitID(claimed) {
		step.Base = claimed
	}
	for _, required := range []string{received.Commit, step.Base} {
		if required == "" || required == step.Commit {
			continue
		}
		contained, err := d.git().Contains(step.Commit, required)
		if _, unknown := errors.AsType[*gitcli.Error](err); err != nil && !unknown {
			return err
		}
		if !contained {
			return refuse("%s: commit %s lacks %s, which %s was given",
				protocol.MergeRequired, protocol.Short(step.Commit), protocol.Short(required), step.From)
		}
	}
	return nil
}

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
	if r.After != nil || r.FollowUp && d.Settings.Branches != "" {
		step.Parked = task.Prerequisites
	}
	return r.WithStep(step), nil
}

// withdrawOldRun withdraws the mail and the marks of an old run, whose record is about to be
// replaced. It refuses if that run has not ended.
func (d *Desk) withdrawOldRun(old *task.Record) error {
	m := d.planned
	if m == nil {
		m = task.ReadMail(d.project)
	}
	// Leave out the mail that the old run does not know. The new start is among it.
	isUnrouted := func(item *queue.Item) bool { return old.IndexOf(item.Get(protocol.ID)) < 0 }
	m.Queued[old.Name] = slices.DeleteFunc(m.Queued[old.Name], isUnrouted)
	s := task.Judge(old, m)
	if !s.State.Ended() {
		return refuse("task %s is still %s", protocol.Quote(old.Name), s.State)
	}
	old.End = s.Ending()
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
	isRework := step.Action == protocol.Answer && r.Holder() != "" &&
		slices.Contains([]task.Reason{task.Approval, task.Protected, task.Unchanged, task.Gone, task.Landing}, last.Parked)
	if step.Action == protocol.Answer && last.Parked == task.Prerequisites {
		step.Parked = task.Prerequisites
	}
	isStarting := step.Parked == "" && step.Commit == "" && (last.Parked == task.Prerequisites || last.Parked == task.Gone)
	if isStarting && d.Settings.Branches != "" && !d.remote {
		base, err := d.footing(r)
		if err != nil {
			return nil, err
		}
		step.Commit, step.Base = base, base
	}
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
