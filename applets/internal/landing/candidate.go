package landing

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A candidate is a row of commits on the tip, one for each task.
type candidate struct {
	tip          gitcli.Tip
	commit, tree string // the last of them
	outcomes     []task.Outcome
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
	tree     string
	subjects []string
}

// build makes a candidate of the tasks that can go together. Of the others, it records
// the outcome only where that is against the tip itself; the rest wait for a round.
func (r *round) build(tip gitcli.Tip, tasks []task.Change) *candidate {
	c := &candidate{tip: tip, commit: tip.Commit, tree: tip.Tree}
	var changes []applied
	for _, change := range tasks {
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
			r.stall(tip, []task.Change{change}, r.record([]task.Outcome{*outcome}, nil))
		default:
			r.again = true
		}
	}
	for i, change := range changes {
		checked := ""
		if i == len(changes)-1 {
			checked = r.Check
		}
		commit, err := r.repo.CommitTree(change.tree, change.message(checked), c.commit)
		if err != nil {
			for _, change := range changes {
				r.stall(tip, []task.Change{change.Change}, err)
			}
			return &candidate{}
		}
		c.commit, c.tree = commit, change.tree
		c.outcomes = append(c.outcomes, task.Outcome{Change: change.Change, Verdict: task.Landed, Commit: commit})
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
	files, err := l.protected(onto, next.tree)
	if err != nil {
		return next, nil, err
	}
	if len(files) > 0 && !change.MayTouchProtected {
		return next, &task.Outcome{Change: change, Verdict: task.TouchesProtect, Files: files}, nil
	}
	next.subjects, err = l.repo.Subjects(own.Base, own.Head)
	return next, nil, err
}

func (l *Lander) protected(from, to string) ([]string, error) {
	// Apart from the person's patterns, which may exclude; and in any case, as on a Mac.
	const own = ":(top,icase)"
	files, err := l.repo.Touched(from, to, own+project.ConfigDir, own+project.RuntimeDir, own+project.WorktreesDir)
	if err != nil || len(l.Protect) == 0 {
		return files, err
	}
	altered, err := l.repo.Altered(from, to, l.Protect...)
	return slices.Compact(slices.Sorted(slices.Values(append(files, altered...)))), err
}

func (c applied) message(checked string) string {
	const mostSubjects, longest = 50, 200
	subjects := c.subjects[:min(len(c.subjects), mostSubjects)]
	if len(subjects) == 0 {
		subjects = []string{c.Name}
	}
	var lines []string
	for i, subject := range subjects {
		subject = fmt.Sprintf("%.*s", longest, protocol.Printable(subject))
		if i > 0 {
			subject = "- " + subject
		}
		lines = append(lines, subject)
		if i == 0 || i == len(subjects)-1 {
			lines = append(lines, "")
		}
	}
	lines = append(lines, c.Trailers()...)
	if checked != "" {
		lines = append(lines, "Checked: "+checked)
	}
	return strings.Join(lines, "\n")
}
