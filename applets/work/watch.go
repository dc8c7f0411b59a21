package work

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/clients"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/worklog"
)

const (
	watchEvery = 250 * time.Millisecond
	// lingering is how long an agent may go on once it has ended its work, as for its last words.
	lingering = 30 * time.Second
)

// A stop is why a run was ended. It is the cause of the run's context, and the result of the run.
type stop struct{ result }

func (s stop) Error() string { return s.Cause }

// A watch ends a run that is of no more use, and keeps its cost on record meanwhile.
type watch struct {
	*worker
	job    agent.Job
	open   string          // the file that is there until the agent ends its work
	name   string          // the program's
	reader *clients.Reader // nil unless that is a known client
	meter  *worklog.Meter

	began, lastOpen time.Time
}

// run returns once the context has ended.
func (w *watch) run(ctx context.Context, end context.CancelCauseFunc) {
	w.began, w.lastOpen = time.Now(), time.Now()
	for tick := time.Tick(watchEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if r, due := w.look(); due {
			end(stop{r})
		}
	}
}

func (w *watch) look() (r result, due bool) {
	var soFar clients.Report
	if w.reader != nil {
		soFar = w.reader.SoFar()
		_ = w.meter.Note(soFar.Usage, w.Env.Now()) // the end of the run reports a failure
	}
	if !isGone(w.open) {
		w.lastOpen = time.Now()
	}
	limit, silence := w.Settings.Timeout, w.Settings.Silence()
	switch {
	case isGone(w.job.Path) && w.wasCancelled():
		return result{Kind: uneventful}, true
	case time.Since(w.lastOpen) > lingering:
		return result{}, true
	case w.isOverage(soFar):
		return overage(w.name, soFar), true
	case w.left.IsSpent(soFar.Usage):
		return result{Kind: uneventful, Cause: spentCause}, true
	case limit > 0 && time.Since(w.began) > limit:
		return result{Kind: hung, Cause: fmt.Sprintf("%s was ended after the timeout of %v", w.name, limit)}, true
	case w.reader != nil && w.reader.SilentFor() > silence:
		return result{Kind: hung, Cause: fmt.Sprintf("%s was ended after %v of silence", w.name, silence)}, true
	}
	return r, false
}

const spentCause = "the task's budget was spent"

// isOverage reports whether a subscription has gone over into paid usage, for which the person has
// set no limit.
func (w *worker) isOverage(report clients.Report) bool {
	return report.Overage && w.Settings.Budget.Value == 0
}

func overage(name string, report clients.Report) result {
	return result{Kind: outage, Reset: report.Reset,
		Cause: name + " has gone over into paid usage; to allow that, set a `budget`"}
}

func isGone(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *watch) wasCancelled() bool {
	// A cancellation takes each file out of its batch.
	item, _ := queue.Ask(w.Project, w.Role.Path, func(q *queue.Queue) (*queue.Item, error) {
		return q.Load(path.Join(queue.CompletedDir, w.job.Items[0].Name()))
	})
	return item != nil && item.Get(protocol.CancelledAt) != ""
}
