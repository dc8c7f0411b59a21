package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// Prune is `swarmbox prune`.
func Prune(env *cli.Env) error {
	flags := env.Flags()
	olderThan := flags.Period("older-than")
	dryRun := flags.Bool("dry-run", false, "")
	asJSON := flags.Bool("json", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	if !flags.Given("older-than") {
		return cli.Usagef("say what is old, such as --older-than 7d")
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	// So that how each task ended is on record before its mail goes.
	if !*dryRun {
		if err := atDesk(env, proj, func(d *desk.Desk) error { _, err := d.Sync(); return err }); err != nil {
			return err
		}
	}
	job := &history.Pruning{Before: env.Now().Add(-*olderThan), DryRun: *dryRun, Progress: func(string, int) {}}
	if job.Keep, err = task.MailInUse(proj); err != nil {
		return err
	}
	old, err := findLeftovers(proj, job.Before)
	if err == nil && !*dryRun {
		err = old.remove(proj)
	}
	if err == nil && !*dryRun {
		_, err = workspace.Sweep(proj, job.Before)
	}
	if err != nil {
		return err
	}
	logs := old.countLogs()
	released := len(old.refs) + logs
	if released > 0 && !*asJSON {
		verb := "Deleted"
		if *dryRun {
			verb = "Would delete"
		}
		env.Sayf("%s %s and %s of tasks that have ended.", verb, cli.Count(len(old.refs), "ref"),
			cli.Count(logs, "log"))
	}
	var shown time.Time
	if cli.IsTerminal(env.Stderr) {
		job.Progress = func(verb string, files int) {
			if time.Since(shown) > 100*time.Millisecond {
				shown = time.Now()
				fmt.Fprintf(env.Stderr, "\r\x1b[K%s %s", verb, cli.Count(files, "file"))
			}
		}
	}
	err = history.Prune(proj, job, env.Now())
	if !shown.IsZero() {
		fmt.Fprint(env.Stderr, "\r\x1b[K")
	}
	for _, damage := range job.Damaged {
		env.Warnf("skipped a damaged file: %v", damage)
	}
	switch size := fmt.Sprintf("%s (%d KiB)", cli.Count(job.Files, "file"), (job.Bytes+1023)>>10); {
	case err != nil:
		return err
	case *asJSON:
		return env.PrintJSON(struct {
			Files   int    `json:"files"`
			Bytes   int64  `json:"bytes"`
			Archive string `json:"archive,omitempty"`
			Refs    int    `json:"refs,omitempty"`
			Logs    int    `json:"logs,omitempty"`
		}{job.Files, job.Bytes, job.Archive, len(old.refs), logs})
	case job.Files == 0 && released > 0:
	case job.Files == 0:
		env.Sayf("Nothing is that old.")
	case *dryRun:
		env.Sayf("Would archive %s.", size)
	default:
		env.Sayf("Archived %s in %s", size, job.Archive)
	}
	return nil
}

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
