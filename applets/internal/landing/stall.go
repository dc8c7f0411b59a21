package landing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol/task"
)

// A stall is why changes cannot land, and what must happen before the next try.
type stall struct {
	changes []task.Change // none, if it was the trial on the tip that failed
	since   time.Time
	err     error
	tip     gitcli.Tip
	ready   *candidate // it has passed, and only the move is left
	retryAt time.Time  // zero for one that clears by itself
}

var errNoBranch = errors.New("the branch is gone")

// A redTipError means that the check fails without any task.
type redTipError struct{ task.Check }

func (e *redTipError) Error() string { return e.Failure }

func (s *stall) isRedTip() bool {
	_, red := errors.AsType[*redTipError](s.err)
	return red
}

// clearsByItself reports whether an error is the passing state of someone's work.
func clearsByItself(err error) bool {
	_, inTheWay := errors.AsType[*checkout.InTheWayError](err)
	_, unfinished := errors.AsType[*gitcli.UnfinishedError](err)
	return inTheWay || unfinished || isLock(err)
}

func isLock(err error) bool {
	_, locked := errors.AsType[*gitcli.LockedError](err)
	return locked || errors.Is(err, checkout.ErrBusy)
}

// stall notes a failure, if err is one.
func (r *round) stall(tip gitcli.Tip, tasks []task.Change, err error) *stall {
	if err == nil || r.ctx.Err() != nil {
		return nil
	}
	now := time.Now()
	s := &stall{changes: tasks, since: now, err: err, tip: tip}
	for _, old := range r.before {
		if slices.Equal(old.changes, tasks) && old.tip == tip && isLock(old.err) == isLock(err) {
			s.since = old.since
		}
	}
	// The pause doubles, since a try may cost a check, or ask for the key to sign with.
	if !clearsByItself(err) {
		s.retryAt = now.Add(min(now.Sub(s.since), 5*time.Minute))
	}
	r.stalls = append(r.stalls, s)
	return s
}

// stands reports whether nothing has happened that could end a stall.
func (s *stall) stands(tip gitcli.Tip, waiting []task.Change) bool {
	return s.isAbout(tip, waiting) && (s.retryAt.IsZero() || time.Now().Before(s.retryAt))
}

// isAbout reports whether the tip and the stall's tasks are still as they were.
func (s *stall) isAbout(tip gitcli.Tip, waiting []task.Change) bool {
	if slices.ContainsFunc(s.changes, func(change task.Change) bool { return !slices.Contains(waiting, change) }) {
		return false
	}
	// Which branch the person has out matters only to a move.
	return s.tip == tip || s.ready == nil && s.tip.Commit == tip.Commit
}

func (r *round) resume(s *stall) {
	if s.ready != nil {
		r.move(s.ready)
	} else {
		r.stalls = append(r.stalls, s)
	}
}

// report gives the desk the stalls that a person should know of. A lock that is held for a
// moment, or a failure that the next try may not meet, is not yet one.
func (l *Lander) report() {
	var stalls []task.Stall
	all := l.stalls
	if trial := l.checker.trial; trial.IsRed() && !slices.ContainsFunc(all, (*stall).isRedTip) {
		trial.Check.Tail = trial.Tail // no task starts while the tip is being checked again
		all = append(slices.Clip(all), &stall{err: &redTipError{trial.Check}})
	}
	for _, s := range all {
		age := time.Since(s.since)
		passing := isLock(s.err) && age < 5*time.Second || !s.retryAt.IsZero() && age < time.Second
		if passing && !s.isRedTip() {
			continue
		}
		report := task.Stall{Since: s.since}
		report.Cause, report.Remedy = l.explain(s.tip, s.err)
		for _, c := range s.changes {
			report.Tasks = append(report.Tasks, c.Name)
		}
		stalls = append(stalls, report)
	}
	l.desk.Report(stalls)
}

// Stalled reports whether Work should be called from time to time, for a stall's sake.
func (l *Lander) Stalled() bool {
	return len(l.stalls) > 0 || l.waitsForTurn || l.checker.trial.IsRed()
}

func (l *Lander) explain(tip gitcli.Tip, err error) (cause, remedy string) {
	const byItself = "; the task then lands by itself"
	cause = fmt.Sprintf("cannot land on %s: %v", l.Land, err)
	if red, ok := errors.AsType[*redTipError](err); ok {
		lastLine := red.Tail[strings.LastIndex(red.Tail, "\n")+1:]
		cause = fmt.Sprintf("the check fails on %s itself, so no task starts: `%s` %s: %.200s (see %s)",
			l.Land, red.Command, red.Failure, lastLine, red.Log)
		return cause, "mend the branch or the setting, or `swarmbox send --mend FILE`; it is tried again by itself"
	}
	if _, ok := errors.AsType[*checkout.InTheWayError](err); ok {
		return cause, "commit, stash or move them in " + tip.Checkout + byItself
	}
	if open, ok := errors.AsType[*gitcli.UnfinishedError](err); ok {
		return cause, "finish that, or `" + open.Abort() + "`" + byItself
	}
	if locked, ok := errors.AsType[*gitcli.LockedError](err); ok {
		return cause, "if no git is running, delete " + locked.File + byItself
	}
	if errors.Is(err, errNoBranch) {
		return cause, "`git branch " + l.Land + " COMMIT`, or change `land` and run `swarmbox up`"
	}
	return cause, "mend that; it is tried again by itself, or at once by `swarmbox retry --all`"
}
