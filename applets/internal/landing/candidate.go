package landing

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

// A candidate is a row of commits on the tip, one for each task.
type candidate struct {
	tip          gitcli.Tip
	commit, tree string // the last of them
	outcomes     []Outcome
}

func (c *candidate) tasks() (tasks []Task) {
	for _, outcome := range c.outcomes {
		tasks = append(tasks, outcome.Task)
	}
	return tasks
}

// A change is a task that applies, with the tree that results.
type change struct {
	Task
	tree     string
	subjects []string
}

// build makes a candidate of the tasks that can go together. Of the others, it records
// the outcome only where that is against the tip itself; the rest wait for a round.
func (r *round) build(tip gitcli.Tip, tasks []Task) *candidate {
	c := &candidate{tip: tip, commit: tip.Commit, tree: tip.Tree}
	var changes []change
	for _, task := range tasks {
		tree := tip.Tree
		if len(changes) > 0 {
			tree = changes[len(changes)-1].tree
		}
		next, outcome, err := r.apply(task, tip, tree)
		switch {
		case err != nil:
			r.stall(tip, []Task{task}, err)
		case outcome == nil:
			changes = append(changes, next)
		case len(changes) == 0:
			r.stall(tip, []Task{task}, r.record([]Outcome{*outcome}, nil))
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
				r.stall(tip, []Task{change.Task}, err)
			}
			return &candidate{}
		}
		c.commit, c.tree = commit, change.tree
		c.outcomes = append(c.outcomes, Outcome{Task: change.Task, Verdict: Landed, Commit: commit})
	}
	return c
}

// apply makes a task's change to a tree, or returns the outcome that it has instead.
func (l *Lander) apply(task Task, tip gitcli.Tip, onto string) (change, *Outcome, error) {
	next := change{Task: task}
	landed, err := find(l.repo, task, tip.Commit)
	if err != nil {
		return next, nil, err
	}
	if landed != "" {
		return next, &Outcome{Task: task, Verdict: Landed, Commit: landed}, nil
	}
	base, err := l.repo.Base(task.Base, task.Head, tip.Commit)
	if err != nil {
		return next, nil, err
	}
	target := onto
	if onto == tip.Tree {
		target = tip.Commit
	}
	next.tree, err = l.repo.Apply(base, task.Head, target)
	if conflict, ok := errors.AsType[*gitcli.ConflictError](err); ok {
		return next, &Outcome{Task: task, Verdict: Conflicted, Commit: conflict.Merge, Files: conflict.Files}, nil
	}
	switch {
	case err != nil:
		return next, nil, err
	case next.tree == onto && task.Approved:
		return next, &Outcome{Task: task, Verdict: Landed}, nil
	case next.tree == onto:
		return next, &Outcome{Task: task, Verdict: Unchanged}, nil
	}
	files, err := l.protected(onto, next.tree)
	if err != nil {
		return next, nil, err
	}
	if len(files) > 0 && !task.Approved {
		return next, &Outcome{Task: task, Verdict: Protected, Files: files}, nil
	}
	next.subjects, err = l.repo.Subjects(base, task.Head)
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

// trailers are two lines in a row, which no subject that an agent wrote can be.
func (t Task) trailers() []string { return []string{"Task: " + t.Name, "Run: " + t.Run} }

func (c change) message(checked string) string {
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
	lines = append(lines, c.trailers()...)
	if checked != "" {
		lines = append(lines, "Checked: "+checked)
	}
	return strings.Join(lines, "\n")
}

func find(repo gitcli.Repo, task Task, tip string) (string, error) {
	if task.Base == tip {
		return "", nil
	}
	return repo.FindLines(task.Base, tip, task.trailers()...)
}

// Find returns the commit as which a task is on a branch, or "". It is for those who
// would end a task whose landing a crash may have kept out of its record.
func Find(root, branch string, task Task) (string, error) {
	repo := gitcli.Repo{Dir: root}
	mover, err := repo.NewMover()
	if err != nil {
		return "", err
	}
	// Any other failure leaves files to take back, and the branch where it is.
	if err := mover.Repair(); errors.Is(err, gitcli.ErrBusy) {
		return "", err
	}
	tip, err := repo.Tip(branch)
	if errors.Is(err, gitcli.ErrMissing) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return find(repo, task, tip.Commit)
}
