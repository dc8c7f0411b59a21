package work

import (
	"maps"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/rolestate"
)

// A result is how one run of a headless command ended. The zero value is well.
type result struct {
	Kind  resultKind
	Cause string
	// LastWords are the end of what the program said.
	LastWords string
	Reset     time.Time // when an outage ends, if the program said
	// Doubt is how often other work must succeed between this work's outages for the fault to
	// be its own. It is 0 for an outage that is never the work's fault.
	Doubt int
}

func (r result) text() string { return protocol.WithLastWords(r.Cause, r.LastWords) }

// A resultKind says whose fault a run's end was.
type resultKind int

const (
	succeeded  resultKind = iota // also when the agent gave the work up
	crashed                      // the work's fault or the program's; more runs will tell
	outage                       // the program says that it can do no work now
	hung                         // it was ended for taking too long
	uneventful                   // it was ended for a reason that says nothing of the work or the program
	hopeless                     // another try would end the same way
)

// A verdict is what becomes of the work after a run.
type verdict string

const (
	completed verdict = "completed"
	failed    verdict = "failed"
	putBehind verdict = "will try again"
	resumed   verdict = "will go on with" // at once
	kept      verdict = "paused on"       // it stays in process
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
	// Another worker may have met the outage while this run was under way. If that seems to
	// lie in the future, the clock has been set back.
	informed := !began.Before(s.Outage.Met) || now.Before(s.Outage.Met)
	disproved := r.Kind == succeeded || r.Kind == crashed && !s.Outage.Inferred
	if informed && (disproved || !s.Outage.Lasts(began)) {
		s.Outage = protocol.Outage{}
	}
	if r.Kind == succeeded {
		s.Streak = nil
		delete(s.Strikes, ids[0])
		for id, strike := range s.Strikes {
			strike.Alone = strike.Alone || !began.Before(strike.At)
			s.Strikes[id] = strike
		}
		return completed
	}

	strike, v := s.Strikes[ids[0]], putBehind
	switch r.Kind {
	case hopeless:
		v = failed
	case uneventful:
		v = resumed
	case hung:
		if v = resumed; strike.Hung {
			v = failed
		}
		strike.Hung = true
	case outage:
		v = judgeOutage(s, &strike, r, informed, now)
	case crashed:
		if s.Outage.Since.IsZero() && countFailure(s, ids, &strike) {
			v = failed
		} else if informed && len(s.Streak) >= maxStreak {
			s.Outage.Extend("task after task fails; "+r.text(), time.Time{}, now)
			s.Outage.Inferred = true
		}
	}
	if v == failed {
		strike = rolestate.Strike{} // a retry starts afresh
	}
	// A crash within an inferred outage says nothing new of the work.
	strike.Alone = strike.Alone && r.Kind == crashed
	strike.Cause, strike.At, strike.InOutage = r.text(), now, r.Kind == outage
	if s.Strikes == nil {
		s.Strikes = map[string]rolestate.Strike{}
	}
	s.Strikes[ids[0]] = strike
	return v
}

// judgeOutage pauses the role, unless the evidence is against the work: it has met an outage,
// other work has succeeded since, and now it has met one again.
func judgeOutage(s *rolestate.Setbacks, strike *rolestate.Strike, r result, informed bool, now time.Time) verdict {
	if r.Doubt > 0 && r.Reset.IsZero() && strike.InOutage && strike.Alone {
		if strike.Outages++; strike.Outages >= r.Doubt {
			return failed
		}
	}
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

// countFailure reports whether the work is to blame for a crash.
func countFailure(s *rolestate.Setbacks, ids []string, strike *rolestate.Strike) bool {
	// This work has already crashed while other work succeeded, so the fault is its own. Do not
	// count it towards an outage: the last tasks of a backlog may all be like it.
	if strike.Alone && strike.Count > 0 {
		return true
	}
	for _, id := range ids {
		if len(s.Streak) < maxStreak && !slices.Contains(s.Streak, id) {
			s.Streak = append(s.Streak, id)
		}
	}
	strike.Count++
	strike.Alone = false
	return len(s.Streak) < maxStreak && strike.Count >= maxStrikes
}
