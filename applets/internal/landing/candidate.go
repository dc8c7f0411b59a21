package landing

import (
	"errors"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/branches"
	"swarmbox/protocol/task"
)

// A candidate is a row of commits on the tip, one for each task.
type candidate struct {
	tip          gitcli.Tip
	commit, tree string // the last of them
	outcomes     []task.Outcome
	place        branches.Place // under `branches`, where the one commit goes
}

func (c *candidate) tasks() (tasks []task.Change) {
	for _, outcome := range c.outcomes {
		tasks = append(tasks, outcome.Change)
	}
	return tasks
}

// An applied is a change that applies, with the tree that results.
type applied struct {
	task.Change
	tree    string
	message string // up to our own trailers
	marks   []task.Mark
}

// build makes a candidate of the tasks that can go together. Of the others, it records
// the outcome only where that is against the tip itself; the rest wait for a round.
func (r *round) build(tip gitcli.Tip, tasks []task.Change) *candidate {
	c := &candidate{tip: tip, commit: tip.Commit, tree: tip.Tree}
	var changes []applied
	for _, change := range tasks {
		if r.mustWait(change, tip) {
			continue
		}
		tree := tip.Tree
		if len(changes) > 0 {
			tree = changes[len(changes)-1].tree
		}
		next, outcome, err := r.apply(change, tip, tree)
		switch {
		case err != nil:
			r.stall(tip, []task.Change{change}, err)
		case outcome == nil:
			changes = append(changes, next)
		case len(changes) == 0:
			if outcome.Verdict == task.Conflicts {
				r.giveTurn(change, tip)
			}
			r.stall(tip, []task.Change{change}, r.record([]task.Outcome{*outcome}, nil))
		default:
			r.again = true
		}
	}
	for i, change := range changes {
		trailers := change.Trailers()
		if i == len(changes)-1 && r.Check != "" {
			trailers = append(trailers, checkedTrailer(r.Check))
		}
		commit, err := r.repo.CommitTree(change.tree, change.message+strings.Join(trailers, "\n"), c.commit)
		if err != nil {
			for _, change := range changes {
				r.stall(tip, []task.Change{change.Change}, err)
			}
			return &candidate{}
		}
		c.commit, c.tree = commit, change.tree
		c.outcomes = append(c.outcomes,
			task.Outcome{Change: change.Change, Verdict: task.Landed, Commit: commit, Marks: change.marks})
	}
	return c
}

// apply makes a task's change to a tree, or returns the outcome that it has instead.
func (l *Lander) apply(change task.Change, tip gitcli.Tip, onto string) (applied, *task.Outcome, error) {
	next := applied{Change: change}
	landed, err := l.repo.FindLines(change.Base, tip.Commit, change.Trailers()...)
	if err != nil {
		return next, nil, err
	}
	if landed != "" {
		return next, &task.Outcome{Change: change, Verdict: task.Landed, Commit: landed}, nil
	}
	own, err := l.repo.Change(change.Base, change.Head, tip.Commit)
	if err != nil {
		return next, nil, err
	}
	target := onto
	if onto == tip.Tree {
		target = tip.Commit
	}
	next.tree, err = l.repo.Apply(own, target)
	if conflict, ok := errors.AsType[*gitcli.ConflictError](err); ok {
		outcome := task.Outcome{Change: change, Verdict: task.Conflicts, Commit: conflict.Merge, Files: conflict.Files}
		return next, &outcome, nil
	}
	switch {
	case err != nil:
		return next, nil, err
	case next.tree == onto && change.MayBeEmpty:
		return next, &task.Outcome{Change: change, Verdict: task.Landed}, nil
	case next.tree == onto:
		return next, &task.Outcome{Change: change, Verdict: task.ChangesNothing}, nil
	}
	hold, rewritesTests, err := l.review(change, onto, next.tree)
	if hold != nil || err != nil {
		return next, hold, err
	}
	if rewritesTests {
		next.marks = []task.Mark{task.RewroteTests}
	}
	commits, err := l.repo.Log(own.Base, own.Head)
	next.message = l.checker.secrets.Blank(message(change, commits))
	return next, nil, err
}
