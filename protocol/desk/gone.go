package desk

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/branches"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// Follow looks for finished tasks on the branch, which the person may have rebased, reset or
// reverted since. It gives each the commit that it has there now, or marks it as gone.
func Follow(p *project.Project, tasks []task.Status) error {
	settings, _ := p.Settings(p.Root) // status names a fault in them
	isOnBranch := func(s task.Status) bool { return s.HasLanded() && s.End.Branch == "" }
	var oldest *task.Record
	for _, s := range tasks {
		if isOnBranch(s) && (oldest == nil || s.End.At.Before(oldest.End.At)) {
			oldest = s.Record
		}
	}
	if oldest == nil || settings.Land == "" || settings.Branches != "" {
		return nil
	}
	// No commit of theirs, rebased or not, is older than what the first of them landed on.
	messages, err := gitcli.Repo{Dir: p.Root}.List("rev-list", "--ignore-missing", "--topo-order", "--no-commit-header",
		"--encoding=UTF-8", "--format=%x00%H%n%B", "refs/heads/"+settings.Land, "^"+oldest.End.Commit+"^", "--")
	if err != nil {
		return err
	}
	const digits = 7                   // the fewest with which a revert names a commit
	commits := map[string]int{}        // by run, where its latest commit stands among the messages
	reverted := map[string]int{}       // by a commit's first digits, where its revert stands
	for i, message := range messages { // the latest first, so a revert that is itself reverted is passed over
		if reverted[message[:digits]] > 0 {
			continue
		}
		for line := range strings.Lines(message) {
			line = strings.TrimSpace(line)
			if run, found := strings.CutPrefix(line, "Run: "); found && commits[run] == 0 {
				commits[run] = i + 1
			} else if id, found := strings.CutPrefix(line, "This reverts commit "); found && len(id) >= digits {
				reverted[id[:digits]] = cmp.Or(reverted[id[:digits]], i+1)
			}
		}
	}
	for i := range tasks {
		s := &tasks[i]
		if !isOnBranch(*s) {
			continue
		}
		// A revert that was rebased along with the task's commit still names the commit as it landed.
		at, revertedAt := commits[s.Run], reverted[s.End.Commit[:digits]]
		if s.Gone = at == 0 || revertedAt > 0 && revertedAt < at; !s.Gone {
			s.Commit, _, _ = strings.Cut(messages[at-1], "\n")
		}
	}
	return nil
}

// holdIfGone holds a task that comes after one which is gone from the branch, unless the person
// has let it go on in spite of that. It reports whether it did.
func (d *Desk) holdIfGone(r *task.Record) (bool, error) {
	if d.Settings.Land == "" || slices.ContainsFunc(r.Steps, func(s task.Step) bool { return s.Parked == task.Gone }) {
		return false, nil
	}
	if d.Settings.Branches != "" {
		_, err := branches.Find(d.project, d.Settings, r)
		if conflict, ok := errors.AsType[*gitcli.ConflictError](err); ok {
			return true, d.holdWithoutPlace(r, conflict.Files)
		}
		return false, err
	}
	var before []task.Status
	for _, name := range r.After {
		record, err := d.records.Record(name)
		if err != nil {
			return false, err
		}
		if record != nil {
			before = append(before, task.Status{Record: record})
		}
	}
	if err := Follow(d.project, before); err != nil {
		return false, err
	}
	at := slices.IndexFunc(before, func(s task.Status) bool { return s.Gone })
	if at < 0 {
		return false, nil
	}
	return true, d.hold(r, task.Step{Parked: task.Gone, Note: fmt.Sprintf(
		"it comes after %s, which was reverted or is no longer on %s", protocol.Quote(before[at].Name), d.Settings.Land)})
}

func (d *Desk) holdWithoutPlace(r *task.Record, files []string) error {
	return d.hold(r, task.Step{Parked: task.Gone, Note: fmt.Sprintf(
		"the tasks that it comes after conflict, with each other or with %s, in:\n%s", d.Settings.Land, listFiles(files))})
}

// footing returns the commit that a task starts from under `branches`, or "" for the tip.
func (d *Desk) footing(r *task.Record) (string, error) {
	place, err := branches.Find(d.project, d.Settings, r)
	if _, conflicts := errors.AsType[*gitcli.ConflictError](err); conflicts {
		return "", nil // only since a moment ago; the lander holds it
	}
	if tip, _ := d.git().Tip(d.Settings.Land); err != nil || place.Base.Commit == tip.Commit {
		return "", err
	}
	return place.Base.Commit, d.git().SetRef(r.Ref(), place.Base.Commit)
}
