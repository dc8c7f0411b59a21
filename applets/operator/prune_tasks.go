package operator

import (
	"cmp"
	"path"
	"strings"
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
	logs []logFile
}

// A logFile is a check's or a headless agent's, within a worktree's queue.
type logFile struct {
	worktree, name string
	written        time.Time
}

func listLogs(proj *project.Project) (logs []logFile, err error) {
	err = queue.Each(proj, func(q *queue.Queue) error {
		for _, dir := range []string{"checks", "logs"} {
			names, err := q.Dir.List(dir)
			if err != nil {
				return err
			}
			for _, name := range names {
				// The receipts beside them say what a task cost, and stay with its record.
				if info, err := q.Dir.Stat(path.Join(dir, name)); err == nil && strings.Contains(name, ".log") {
					logs = append(logs, logFile{q.Worktree, path.Join(dir, name), info.ModTime()})
				}
			}
		}
		return nil
	})
	return logs, err
}

// findLeftovers spares what a failed task holds, since that can be retried. A run
// whose record a later one has replaced is as old as its commit.
func findLeftovers(proj *project.Project, before time.Time) (old leftovers, err error) {
	refs, err := gitcli.Repo{Dir: proj.Root}.RefDates(task.RefsPrefix)
	if err != nil && proj.Lands() {
		return old, err
	}
	logs, err := listLogs(proj)
	if err != nil || len(refs)+len(logs) == 0 {
		return old, err
	}
	board, err := task.Read(proj, task.All)
	if err != nil {
		return old, err
	}
	expired, wanted := map[string]bool{}, map[string]bool{}
	for _, s := range board.Tasks {
		isOld := s.State.Ended() && s.State != task.Failed && s.Since.Before(before)
		expired[s.Ref()] = isOld
		expired[s.BaseRef()] = isOld
		if s.Check != nil && !isOld {
			wanted[path.Base(s.Check.Log)] = true
		}
		for _, step := range s.Steps {
			wanted[step.ID+".log"] = wanted[step.ID+".log"] || !isOld
		}
	}
	for ref, date := range refs {
		if isOld, known := expired[ref]; isOld || !known && date.Before(before) {
			old.refs = append(old.refs, ref)
		}
	}
	for _, log := range logs {
		if !wanted[strings.TrimSuffix(path.Base(log.name), ".1")] && log.written.Before(before) {
			old.logs = append(old.logs, log)
		}
	}
	return old, nil
}

func (old leftovers) remove(proj *project.Project) error {
	err := gitcli.Repo{Dir: proj.Root}.WithoutHooks().DeleteRefs(old.refs)
	return cmp.Or(err, queue.Each(proj, func(q *queue.Queue) (err error) {
		for _, log := range old.logs {
			if log.worktree == q.Worktree {
				err = cmp.Or(err, q.Dir.Remove(log.name))
			}
		}
		return err
	}))
}

// pruneWorkLogs removes and counts the old logs of headless work. It spares those of
// tasks that are open or failed.
func pruneWorkLogs(proj *project.Project, before time.Time, dryRun bool) (count int, err error) {
	board, err := task.Read(proj, 0)
	if err != nil {
		return 0, err
	}
	var keep []string
	for _, s := range board.Tasks {
		for _, step := range s.Steps {
			if !s.State.Ended() || s.State == task.Failed {
				keep = append(keep, step.ID)
			}
		}
	}
	err = queue.Each(proj, func(q *queue.Queue) error {
		files, err := worklog.Old(q, before, keep)
		count += len(files)
		for _, file := range files {
			if !dryRun {
				err = cmp.Or(err, q.Dir.Remove(file))
			}
		}
		return err
	})
	return count, err
}
