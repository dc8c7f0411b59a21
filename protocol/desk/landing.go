package desk

import (
	"cmp"
	"fmt"
	"strings"

	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/branches"
	"swarmbox/protocol/task"
)

// Conclude records what the lander made of some changes. If one of the tasks no longer waits
// to land, it records nothing and returns task.ErrWithdrawn. Otherwise it first calls move, if
// given, to move the branch. The desk is locked meanwhile, so `cancel` wins for exactly as
// long as the branch has not moved.
func (d *Desk) Conclude(outcomes []task.Outcome, move func() error) error {
	if d.remote {
		return task.ErrWithdrawn
	}
	records := make([]*task.Record, len(outcomes))
	for i, outcome := range outcomes {
		r, err := d.records.Record(outcome.Name)
		if err != nil {
			return err
		}
		if !r.WaitsToLand() || r.Change() != outcome.Change {
			return task.ErrWithdrawn
		}
		if move != nil && d.Settings.Branches == "" {
			// The person may have reverted a prerequisite while this task was being worked on.
			if held, err := d.holdIfGone(r); held || err != nil {
				return cmp.Or(err, task.ErrWithdrawn)
			}
		}
		records[i] = r
	}
	if move != nil {
		if err := move(); err != nil {
			return err
		}
	}
	for i, outcome := range outcomes {
		if err := d.conclude(records[i], outcome); err != nil {
			return err
		}
	}
	return nil
}

func (d *Desk) conclude(r *task.Record, o task.Outcome) error {
	if o.Check.Command != "" {
		r.Check = &o.Check
	}
	switch o.Verdict {
	case task.Conflicts:
		if err := d.git().SetRef(r.BaseRef(), o.Commit); err != nil {
			return err
		}
		note := fmt.Sprintf("It conflicts with %s in:\n%s", d.Settings.Land, listFiles(o.Files))
		return d.moveOn(r, protocol.Draft{Action: protocol.Conflict, Note: note, Base: o.Commit})
	case task.FailsCheck:
		if err := d.save(r); err != nil {
			return err
		}
		note := fmt.Sprintf("In a fresh clone of %s with this work, `%.500s` %s.", d.Settings.Land, o.Check.Command,
			o.Check.Failure)
		if o.Check.Tail != "" {
			note += " Its output ends:\n" + o.Check.Tail
		}
		note = fmt.Sprintf("%.*s", protocol.MaxNote, note)
		return d.moveOn(r, protocol.Draft{Action: protocol.CheckFailed, Note: note})
	case task.NeedsReview:
		var causes []string
		for _, cause := range o.Causes {
			causes = append(causes, "it "+cause.Why+":\n"+listFiles(cause.Files))
		}
		return d.hold(r, task.Step{Parked: task.Protected, Note: strings.Join(causes, "\n"), Reviewed: o.Reviewed})
	case task.HasNoPlace:
		return d.holdWithoutPlace(r, o.Files)
	case task.ChangesNothing:
		return d.hold(r, task.Step{Parked: task.Unchanged, Note: "it changes nothing on " + d.Settings.Land})
	}
	r.Marks = o.Marks
	if o.Check.Command == "" {
		r.Check = nil // an earlier one says nothing of what landed
	}
	r.End = &task.End{State: task.Finished, At: d.now(), Commit: o.Commit, Branch: o.Branch}
	return d.save(r)
}

// hold adds a step that has only its reason so far, and leaves the task where it is.
func (d *Desk) hold(r *task.Record, step task.Step) error {
	last := r.Last()
	step.At, step.From, step.Action = d.now(), protocol.Operator, protocol.Hold
	step.To, step.Meaning, step.Commit, step.Base = last.To, last.Meaning, last.Commit, last.Base
	return d.save(r.WithStep(step))
}

func listFiles(files []string) string {
	clipped := func(file string) string { return fmt.Sprintf("%.200s", protocol.Printable(file)) }
	return strings.Join(protocol.Abridge(files, 15, clipped), "\n")
}

// noticeLanded finishes a task whose commit is on the branch although its record does not say
// so, as after a crash. It reports whether it did.
func (d *Desk) noticeLanded(r *task.Record) (bool, error) {
	if !r.WaitsToLand() || d.remote {
		return false, nil
	}
	c := r.Change()
	commit, branch, err := d.findLanded(c)
	if commit == "" || err != nil {
		return false, err
	}
	return true, d.conclude(r, task.Outcome{Change: c, Verdict: task.Landed, Commit: commit, Branch: branch})
}

func (d *Desk) findLanded(c task.Change) (commit, branch string, err error) {
	if d.Settings.Branches != "" {
		return branches.Landed(d.git(), d.Settings, c)
	}
	mover, err := checkout.NewMover(d.git())
	if err == nil {
		commit, err = mover.Find(d.Settings.Land, c.Base, c.Trailers()...)
	}
	return commit, "", err
}
