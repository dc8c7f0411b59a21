package landing

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"swarmbox/gitcli"
)

// A Stall is why tasks cannot land, through no fault of theirs.
type Stall struct {
	Tasks         []Task // none, if it was the trial on the tip that failed
	Cause, Remedy string
	Since         time.Time

	err     error
	tip     gitcli.Tip
	ready   *candidate // it has passed, and only the move is left
	retryAt time.Time  // zero for never, while the tip stays
}

var (
	errNoBranch       = errors.New("the branch is gone")
	errAgentHasBranch = errors.New("an agent's worktree has the branch checked out")
)

// A redTipError means that the check fails without any task.
type redTipError struct{ Check }

func (e *redTipError) Error() string { return e.Failure }

// clearsByItself reports whether an error is the passing state of someone's work.
func clearsByItself(err error) bool {
	_, inTheWay := errors.AsType[*gitcli.InTheWayError](err)
	_, unfinished := errors.AsType[*gitcli.UnfinishedError](err)
	return inTheWay || unfinished || isLock(err) || errors.Is(err, errAgentHasBranch)
}

func isLock(err error) bool {
	_, locked := errors.AsType[*gitcli.LockedError](err)
	return locked || errors.Is(err, gitcli.ErrBusy)
}

// stall notes a failure, if err is one.
func (r *round) stall(tip gitcli.Tip, tasks []Task, err error) *Stall {
	if err == nil || r.ctx.Err() != nil {
		return nil
	}
	now := time.Now()
	s := &Stall{Tasks: tasks, Since: now, err: err, tip: tip}
	s.Cause, s.Remedy = r.explain(tip, err)
	for _, old := range r.before {
		if slices.Equal(old.Tasks, tasks) && old.tip == tip && isLock(old.err) == isLock(err) {
			s.Since = old.Since
		}
	}
	// The pause doubles, since a try may cost a check, or ask for the key to sign with.
	if _, red := errors.AsType[*redTipError](err); !red && !clearsByItself(err) {
		s.retryAt = now.Add(min(now.Sub(s.Since), 5*time.Minute))
	}
	r.stalls = append(r.stalls, s)
	return s
}

// stands reports whether nothing has happened that could end a stall.
func (s *Stall) stands(tip gitcli.Tip, waiting []Task) bool {
	gone := func(task Task) bool { return !slices.Contains(waiting, task) }
	if len(s.Tasks) == 0 {
		return s.tip.Commit == tip.Commit
	}
	if slices.ContainsFunc(s.Tasks, gone) || !s.retryAt.IsZero() && time.Now().After(s.retryAt) {
		return false
	}
	// Which branch the person has out matters only to a move.
	return s.tip == tip || s.ready == nil && s.tip.Commit == tip.Commit
}

func (r *round) review(s *Stall) {
	if s.ready != nil {
		r.move(s.ready)
	} else {
		r.stalls = append(r.stalls, s)
	}
}

// Stalls returns those that a person should know of. A lock that is held for a
// moment, or a failure that the next try may not meet, is not yet one.
func (l *Lander) Stalls() (stalls []Stall) {
	for _, s := range l.stalls {
		age := time.Since(s.Since)
		passing := isLock(s.err) && age < 5*time.Second || !s.retryAt.IsZero() && age < time.Second
		if !passing {
			stalls = append(stalls, *s)
		}
	}
	return stalls
}

// Stalled reports whether Land should be called from time to time, for a stall's sake.
func (l *Lander) Stalled() bool { return len(l.stalls) > 0 }

func (l *Lander) explain(tip gitcli.Tip, err error) (cause, remedy string) {
	const byItself = "; the task then lands by itself"
	cause = fmt.Sprintf("cannot land on %s: %v", l.Branch, err)
	if red, ok := errors.AsType[*redTipError](err); ok {
		return fmt.Sprintf("the check fails on %s itself: `%s` %s: %s", l.Branch, l.Check, red.Failure, red.lastLine()),
			fmt.Sprintf("read %s, and mend the branch or the setting; or `swarmbox retry --all`", red.Log)
	}
	if _, ok := errors.AsType[*gitcli.InTheWayError](err); ok {
		return cause, "commit, stash or move them in " + tip.Checkout + byItself
	}
	if open, ok := errors.AsType[*gitcli.UnfinishedError](err); ok {
		return cause, "finish that, or `" + open.Abort() + "`" + byItself
	}
	if locked, ok := errors.AsType[*gitcli.LockedError](err); ok {
		return cause, "if no git is running, delete " + locked.File + byItself
	}
	switch {
	case errors.Is(err, errNoBranch):
		return cause, "`git branch " + l.Branch + " COMMIT`, or change `land` and run `swarmbox up`"
	case errors.Is(err, errAgentHasBranch):
		return cause, "`git switch --detach` in " + tip.Checkout + byItself
	}
	return cause, "mend that; it is tried again by itself, or at once by `swarmbox retry --all`"
}
