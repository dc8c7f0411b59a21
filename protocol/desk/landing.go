package desk

import (
	"fmt"
	"strings"

	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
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
		note := fmt.Sprintf("With this work on %s, `%.500s` %s. Its output ends:\n%s",
			d.Settings.Land, o.Check.Command, o.Check.Failure, o.Check.Tail)
		note = fmt.Sprintf("%.*s", protocol.MaxNote, note)
		return d.moveOn(r, protocol.Draft{Action: protocol.CheckFailed, Note: note})
	case task.TouchesProtect:
		return d.hold(r, task.Protected, "it changes protected files:\n"+listFiles(o.Files))
	case task.ChangesNothing:
		return d.hold(r, task.Unchanged, "it changes nothing on "+d.Settings.Land)
	}
	if o.Check.Command == "" {
		r.Check = nil // an earlier one says nothing of what landed
	}
	r.End = &task.End{State: task.Finished, At: d.now(), Commit: o.Commit}
	return d.save(r)
}

func (d *Desk) hold(r *task.Record, reason task.Reason, note string) error {
	last := r.Last()
	return d.save(r.WithStep(task.Step{
		At: d.now(), From: protocol.Operator, Action: protocol.Hold, Parked: reason, Note: note,
		To: last.To, Meaning: last.Meaning, Commit: last.Commit, Base: last.Base,
	}))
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
	mover, err := checkout.NewMover(d.git())
	if err != nil {
		return false, err
	}
	c := r.Change()
	commit, err := mover.Find(d.Settings.Land, c.Base, c.Trailers()...)
	if commit == "" || err != nil {
		return false, err
	}
	return true, d.conclude(r, task.Outcome{Change: c, Verdict: task.Landed, Commit: commit})
}
