package daemon

import (
	"context"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// A sweeper deletes the tasks' folders that are no longer needed on this machine. It has a
// goroutine of its own, since one may hold gigabytes.
type sweeper struct {
	process.Background
	records *safedir.Watch // only the daemon's loop touches it
}

// tendSweeper has the folders looked at whenever a task has moved.
func (d *daemon) tendSweeper() {
	s, root, log := &d.sweeper, d.proj.Root, d.log
	if d.settings.Land == "" {
		return
	}
	if s.records == nil {
		s.records = task.WatchRecords(d.proj)
		s.Begin(func(ctx context.Context) { s.run(ctx, root, log) })
	}
	if s.records.Changed() {
		s.Poke()
	}
}

// restBetween keeps a burst of steps from costing a sweep each.
const restBetween = 200 * time.Millisecond

func (s *sweeper) run(ctx context.Context, root string, log *logger) {
	for again := false; ; {
		if !again {
			select {
			case <-ctx.Done():
			case <-s.Poked:
			}
		}
		if ctx.Err() != nil {
			return
		}
		proj, err := project.Load(root)
		if err == nil {
			again, err = workspace.Sweep(proj, time.Time{})
		}
		log.complain("the tasks' folders", err)
		select {
		case <-ctx.Done():
		case <-time.After(restBetween):
		}
	}
}
