package operator

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// leftovers are what tasks that ended long enough ago still hold. Their records stay.
type leftovers struct{ refs, logs []string }

// findLeftovers spares what a failed task holds, since that can be retried. A run
// whose record a later one has replaced is as old as its commit.
func findLeftovers(proj *project.Project, before time.Time) (old leftovers, err error) {
	refs, err := gitcli.Repo{Dir: proj.Root}.RefDates(task.RefsPrefix)
	if err != nil && proj.Lands() {
		return old, err
	}
	logs, _ := filepath.Glob(queue.Path(proj.Root, "checks/*.log"))
	if len(refs)+len(logs) == 0 {
		return old, nil
	}
	board, err := task.Read(proj, task.All)
	if err != nil {
		return old, err
	}
	expired := map[string]bool{}
	for _, s := range board.Tasks {
		isOld := s.State.Ended() && s.State != task.Failed && s.Since.Before(before)
		expired[s.Ref()] = isOld
		expired[s.BaseRef()] = isOld
		if s.Check != nil && !isOld {
			expired[filepath.Base(s.Check.Log)] = false
		}
	}
	for ref, date := range refs {
		if isOld, known := expired[ref]; isOld || !known && date.Before(before) {
			old.refs = append(old.refs, ref)
		}
	}
	for _, log := range logs {
		_, wanted := expired[filepath.Base(log)]
		if info, err := os.Lstat(log); err == nil && !wanted && info.ModTime().Before(before) {
			old.logs = append(old.logs, log)
		}
	}
	return old, nil
}

func (old leftovers) remove(proj *project.Project) error {
	err := gitcli.Repo{Dir: proj.Root}.WithoutHooks().DeleteRefs(old.refs)
	for _, log := range old.logs {
		err = cmp.Or(err, os.Remove(log))
	}
	return err
}
