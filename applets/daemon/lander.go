package daemon

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"swarmbox/applets/internal/health"
	"swarmbox/applets/internal/landing"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol/config"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// stallPoll is how often the lander looks whether a stall has cleared.
const stallPoll = 500 * time.Millisecond

// A lander is the goroutine that lands tasks. Like a waker, it is replaced when what
// it was started with changes.
type lander struct {
	process.Background
	proj     *project.Project
	settings config.Settings
	log      *logger
	records  *safedir.Watch // only the daemon's loop touches it

	reported string // the stalls that are on file; "" if that is not known

	health   *health.Snapshot
	healthAt time.Time

	mu     sync.Mutex
	inHand []task.Change // those of the running round that have no outcome yet
}

// tendLander starts, replaces or stops the lander, and wakes it if a record has changed.
// It never waits: an old lander may take seconds to end its check.
func (d *daemon) tendLander() {
	wanted := landing.SettingsOf(d.settings)
	if wanted.Land != "" && !d.holds(d.proj.Root) {
		wanted = config.Settings{}
	}
	old := d.lander
	if old.proj == d.proj && reflect.DeepEqual(old.settings, wanted) {
		if wanted.Land != "" && !d.resting() && old.records.Changed() {
			old.Poke()
		}
		return
	}
	l := &lander{proj: d.proj, settings: wanted, log: d.log, records: task.WatchRecords(d.proj)}
	d.lander = l
	l.Begin(func(ctx context.Context) {
		old.Stop()
		if wanted.Land != "" {
			l.run(ctx)
		}
	})
}

func (l *lander) run(ctx context.Context) {
	defer l.Report(nil)
	worker := landing.New(l.proj, l.settings, l)
	worker.Mending = func() []task.Change { return task.Mending(l.proj, l.isStuck) }
	for ctx.Err() == nil {
		if task.TakeRetry(l.proj) {
			worker.StartAfresh()
			l.reported = ""
		}
		waiting, err := task.WaitingToLand(l.proj)
		if err == nil && l.round(ctx, worker, waiting) {
			continue
		}
		var poll <-chan time.Time
		// The daemon's loop logs a record that cannot be read.
		if worker.Stalled() || err != nil || l.reported == "" {
			poll = time.After(stallPoll)
		}
		select {
		case <-ctx.Done():
		case <-l.Poked:
		case <-poll:
		}
	}
}

// round cuts the lander's work short once that is of no use: when a task that it is
// checking is cancelled, or one comes to wait during the trial on the tip.
func (l *lander) round(ctx context.Context, worker *landing.Lander, waiting []task.Change) (again bool) {
	l.inHand = slices.Clone(waiting)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan bool)
	go func() { done <- worker.Work(ctx, waiting) }()
	for {
		select {
		case more := <-done:
			return again || more
		case <-l.Poked:
		}
		now, err := task.WaitingToLand(l.proj)
		again = again || err != nil || !slices.Equal(now, waiting)
		l.mu.Lock()
		withdrawn := slices.ContainsFunc(l.inHand, func(c task.Change) bool { return !slices.Contains(now, c) })
		l.mu.Unlock()
		if err == nil && (withdrawn || len(waiting) == 0 && len(now) > 0) {
			cancel()
		}
	}
}

// isStuck reports whether a task has stalled or is paused, so that no other should wait for it.
func (l *lander) isStuck(name string) bool {
	if time.Since(l.healthAt) > 2*time.Second {
		l.health, l.healthAt = health.Take(l.proj, l.log.env.Now()), time.Now()
	}
	return l.health.IsStuck(name)
}

func (l *lander) Conclude(outcomes []task.Outcome, move func() error) error {
	// Like a person, and unlike the daemon's loop, it can afford to wait for the desk.
	d, err := desk.Open(l.proj, desk.Person, l.log.env.Now)
	if err != nil {
		return err
	}
	defer d.Close()
	if !reflect.DeepEqual(landing.SettingsOf(d.Settings), l.settings) {
		return errors.New("the settings have changed")
	}
	l.mu.Lock()
	for _, outcome := range outcomes {
		l.inHand = slices.DeleteFunc(l.inHand, func(c task.Change) bool { return c == outcome.Change })
	}
	l.mu.Unlock()
	if err := d.Conclude(outcomes, move); err != nil {
		return err
	}
	for _, outcome := range outcomes {
		l.log.printf("task %s: %s %s", outcome.Name, outcome.Verdict, outcome.Commit)
	}
	return nil
}

func (l *lander) Report(stalls []task.Stall) {
	text := fmt.Sprint(stalls)
	if text == l.reported {
		return
	}
	l.reported = text
	if task.ReportStalls(l.proj, stalls) != nil {
		l.reported = ""
	}
	for _, stall := range stalls {
		l.log.complain("landing", errors.New(stall.Cause))
	}
}
