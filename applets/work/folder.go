package work

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// runInFolder is run under `land`. The command works in the task's folder and leaves its result
// there, which is checked and queued once the command has ended, however it has.
func (w *worker) runInFolder(ctx context.Context, job agent.Job, log *worklog.Log) (result, error) {
	if job.ForwardedAs() != "" {
		return result{}, nil // the folder may be with the next role by now
	}
	if err := w.LockFolder(ctx, job.Work); err != nil {
		return result{}, err
	}
	defer w.ReleaseFolder()
	// A worker that was killed may have left a result. If that is refused, the agent has another try.
	if ended, err := w.Collect(job); ended || err != nil && !isRefusal(err) {
		return result{}, err
	}
	if held, err := w.holdIfSpent(job); held || err != nil {
		return result{Kind: uneventful, Cause: spentCause}, err
	}
	if err := w.LayOut(ctx, &job, w.echoed(log, w.Env.Stderr)); err != nil {
		return result{}, err
	}
	r, err := w.runCommand(ctx, job, log)
	// Nothing of this run may go on writing in a folder that is checked, and then another role's.
	process.EndCommands(w.mark())

	ended, failed := w.Collect(job)
	switch {
	case isRefusal(failed) && r.Kind == succeeded:
		r = result{Kind: crashed, Cause: "its result is refused: " + firstLine(failed)}
	case isRefusal(failed):
		r.Cause += "; its result is refused: " + firstLine(failed)
	case failed != nil:
		return r, failed
	}
	if w.Folder().Task == "" && (ended || r.Kind == succeeded) {
		err = errors.Join(err, w.Folder().Remove())
	}
	return r, err
}

// holdIfSpent holds a task whose budget is spent, and otherwise notes what is left of that. The
// person grants as much again each time that they let it go on.
func (w *worker) holdIfSpent(job agent.Job) (held bool, err error) {
	budget, name := w.Settings.TaskBudget, job.Facts[0].Task
	if w.left = budget; budget.Value == 0 || job.Facts[0].ForwardTo == nil {
		return false, nil
	}
	record, err := task.RecordOf(w.Project, name)
	if record == nil {
		return false, err
	}
	spent := worklog.BillsOf(w.Project, record.SinceGrant())[0].Usage
	if !budget.IsSpent(spent) {
		w.left = budget.Less(spent)
		return false, nil
	}
	return true, w.Hold(job, fmt.Sprintf("it has cost %v, and its budget is %v", budget.Of(spent), budget))
}

// isRefusal tells a result that is at fault from a machine that is.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*protocol.Refusal](err)
	return refused || safedir.IsDamage(err)
}

// firstLine leaves out the repair, which is for an agent.
func firstLine(err error) string {
	if refusal, ok := errors.AsType[*protocol.Refusal](err); ok && refusal.Token != protocol.HandoffInvalid {
		return string(refusal.Token) + ": " + protocol.OneLine(refusal.Problem)
	}
	text, _, _ := strings.Cut(err.Error(), "\n\nExpected ")
	return protocol.OneLine(text)
}
