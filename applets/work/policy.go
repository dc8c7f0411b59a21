package work

import (
	"maps"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/worklog"
)

// A result is how one run of a headless command ended. The zero value is well.
type result struct {
	Kind  resultKind
	Cause string
	// LastWords are the end of what the program said.
	LastWords string
	Reset     time.Time // when an outage ends, if the program said
	Usage     worklog.Usage
}

func (r result) text() string { return protocol.WithLastWords(r.Cause, r.LastWords) }

// A resultKind says whose fault a run's end was.
type resultKind int

const (
	succeeded resultKind = iota // also when the agent gave the work up
	crashed                     // the work's fault or the program's; more runs will tell
	outage                      // the program says that it can do no work now
	hopeless                    // another try would end the same way
)

// A verdict is what becomes of the work after a run.
type verdict string

const (
	completed verdict = "completed"
	failed    verdict = "failed"
	putBehind verdict = "will try again"
	kept      verdict = "paused on" // it stays in process
)

const (
	maxStrikes = 3
	maxStreak  = 3
	// retryAfter is the least time between two tries of one piece of work.
	retryAfter = time.Second
	// forgetAfter drops the strikes of work that was cancelled meanwhile.
	forgetAfter = 7 * 24 * time.Hour
)

// judge is the whole policy for a run that lasted from began until now. ids are the
// handoffs that it was for.
//
// Only failures outside an outage count against work. So a program that fails on
// everything costs at most the two tasks that came before the third.
func judge(s *rolestate.Setbacks, ids []string, r result, began, now time.Time) verdict {
	isOld := func(_ string, strike rolestate.Strike) bool { return now.Sub(strike.At) > forgetAfter }
	maps.DeleteFunc(s.Strikes, isOld)
	// Another worker may have met the outage while this run was under way.
	informed := !began.Before(s.Outage.Met)
	disproved := r.Kind == succeeded || r.Kind == crashed && !s.Outage.Inferred
	if informed && (disproved || !s.Outage.Lasts(began)) {
		s.Outage = protocol.Outage{}
	}
	switch r.Kind {
	case succeeded:
		s.Streak = nil
		delete(s.Strikes, ids[0])
		for id, strike := range s.Strikes {
			strike.Alone = strike.Alone || !began.Before(strike.At)
			s.Strikes[id] = strike
		}
		return completed
	case hopeless:
		delete(s.Strikes, ids[0])
		return failed
	case outage:
		if informed || r.Reset.After(s.Outage.Until) {
			s.Outage.Extend(r.text(), r.Reset, now)
			s.Outage.Inferred = false
		}
		// Work that always ends so must not shut the rest out.
		if s.Outage.Tries >= maxStrikes {
			return putBehind
		}
		return kept
	}
	if s.Outage.Since.IsZero() && countFailure(s, ids, now) {
		delete(s.Strikes, ids[0])
		return failed
	}
	if informed && len(s.Streak) >= maxStreak {
		s.Outage.Extend("task after task fails; "+r.text(), time.Time{}, now)
		s.Outage.Inferred = true
	}
	return putBehind
}

// countFailure reports whether the work is to blame.
func countFailure(s *rolestate.Setbacks, ids []string, now time.Time) bool {
	before := s.Strikes[ids[0]]
	// It adds nothing to a streak: such work waits behind all the rest, so at the end of a
	// backlog it fails in a row, and would pass for an outage that never ends.
	if before.Alone {
		return true
	}
	for _, id := range ids {
		if len(s.Streak) < maxStreak && !slices.Contains(s.Streak, id) {
			s.Streak = append(s.Streak, id)
		}
	}
	if s.Strikes == nil {
		s.Strikes = map[string]rolestate.Strike{}
	}
	s.Strikes[ids[0]] = rolestate.Strike{Count: before.Count + 1, At: now}
	return len(s.Streak) < maxStreak && before.Count+1 >= maxStrikes
}
