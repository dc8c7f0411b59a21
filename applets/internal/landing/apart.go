package landing

import (
	"errors"

	"swarmbox/gitcli"
	"swarmbox/protocol/branches"
	"swarmbox/protocol/task"
)

// landApart is for `branches`: a task is checked alone, on its own place, and ends on its own branch.
func (r *round) landApart(change task.Change) {
	if r.ctx.Err() != nil {
		return
	}
	tasks := []task.Change{change}
	tip, err := r.tip()
	var place branches.Place
	var outcome *task.Outcome
	if err == nil {
		place, outcome, err = r.findPlace(change)
	}
	if outcome != nil {
		err = r.record([]task.Outcome{*outcome}, nil)
	}
	if outcome != nil || err != nil {
		r.stall(tip, tasks, err)
		return
	}
	clear(r.turns) // no task's branch gets in another's way
	if c := r.build(place.Base, tasks); len(c.outcomes) > 0 {
		c.tip, c.place, c.outcomes[0].Branch = tip, place, place.Branch
		r.landAlone(c)
	}
}

// findPlace returns a task's place, or the outcome that it has instead.
func (r *round) findPlace(change task.Change) (place branches.Place, _ *task.Outcome, _ error) {
	commit, branch, err := branches.Landed(r.repo, r.Settings, change)
	if err != nil {
		return place, nil, err
	}
	if commit != "" {
		return place, &task.Outcome{Change: change, Verdict: task.Landed, Commit: commit, Branch: branch}, nil
	}
	record, err := task.RecordOf(r.proj, change.Name)
	if record == nil || err != nil {
		return place, nil, errors.Join(err, task.ErrWithdrawn)
	}
	place, err = branches.Find(r.proj, r.Settings, record)
	if conflict, ok := errors.AsType[*gitcli.ConflictError](err); ok {
		return place, &task.Outcome{Change: change, Verdict: task.HasNoPlace, Files: conflict.Files}, nil
	}
	return place, nil, err
}
