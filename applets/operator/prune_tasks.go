package operator

import (
	"cmp"
	"slices"
	"time"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// leftovers are what tasks that ended long enough ago still hold. Their records stay.
type leftovers struct {
	refs []string
	logs map[string][]string // of checks and of headless work, within each worktree's queue
}

func (old leftovers) countLogs() (n int) {
	for _, files := range old.logs {
		n += len(files)
	}
	return n
}

// findLeftovers spares what a failed task holds, since that can be retried. A run
// whose record a later one has replaced is as old as its commit.
func findLeftovers(proj *project.Project, before time.Time) (old leftovers, err error) {
	refs, err := gitcli.Repo{Dir: proj.Root}.RefDates(task.RefsPrefix)
	if err != nil && proj.Lands() {
		return old, err
	}
	board, err := task.Read(proj, task.All)
	if err != nil {
		return old, err
	}
	expired := map[string]bool{} // by ref
	var checksKept, workKept []string
	for _, s := range board.Tasks {
		isOver := s.State.Ended() && s.State != task.Failed
		isOld := isOver && s.Since.Before(before)
		expired[s.Ref()] = isOld
		expired[s.BaseRef()] = isOld
		if s.Check != nil && !isOld {
			checksKept = append(checksKept, s.Check.Log)
		}
		for _, step := range s.Steps {
			if !isOver {
				workKept = append(workKept, step.ID)
			}
		}
	}
	for ref, date := range refs {
		if isOld, known := expired[ref]; isOld || !known && date.Before(before) {
			old.refs = append(old.refs, ref)
		}
	}
	old.logs = map[string][]string{}
	err = queue.Each(proj, func(q *queue.Queue) error {
		keep := slices.Clone(checksKept)
		for _, id := range workKept {
			keep = append(keep, worklog.ReceiptOf(q, id).Log)
		}
		old.logs[q.Worktree], err = worklog.Old(q, before, keep)
		return err
	})
	return old, err
}

func (old leftovers) remove(proj *project.Project) error {
	err := gitcli.Repo{Dir: proj.Root}.WithoutHooks().DeleteRefs(old.refs)
	return cmp.Or(err, queue.Each(proj, func(q *queue.Queue) (err error) {
		for _, file := range old.logs[q.Worktree] {
			err = cmp.Or(err, q.Dir.Remove(file))
		}
		return err
	}))
}
