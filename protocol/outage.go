package protocol

import (
	"strings"
	"time"
)

const (
	// maxPause is the longest wait between tries in an outage with no known end.
	maxPause = 5 * time.Minute
	// outageStall is how long such an outage lasts before a person is told.
	outageStall = 30 * time.Minute
)

// An Outage is a time in which a role's program can do no work, whatever the work.
// The zero value is none.
type Outage struct {
	Cause string    `json:"cause"` // ends with the program's own last words
	Since time.Time `json:"since"`
	Met   time.Time `json:"met_at"` // when the present pause began
	Until time.Time `json:"until"`  // when it ends
	Tries int       `json:"tries"`
	// Resets says that Until is the end that the program named.
	Resets bool `json:"resets,omitempty"`
	// Inferred says that the program named no outage, but failed on task after task.
	Inferred bool `json:"inferred,omitempty"`
}

// WithLastWords joins a cause and a program's own words in one short line, which is
// fit for a header and a terminal.
func WithLastWords(cause, lastWords string) string {
	return Printable(strings.TrimSuffix(OneLine(cause)+": "+shorten(OneLine(lastWords), 300), ": "))
}

// Extend starts the next pause: until the reset if that lies ahead, and else for a
// second, doubling each time.
func (o *Outage) Extend(cause string, reset, now time.Time) {
	if o.Since.IsZero() || o.Resets {
		*o = Outage{Since: now}
	}
	o.Cause = cause
	o.Met = now
	o.Resets = reset.After(now)
	o.Until = now.Add(min(time.Second<<min(o.Tries, 10), maxPause))
	o.Tries++
	if o.Resets {
		o.Until = reset
	}
}

// Lasts reports whether the outage is still to be reckoned with. A try that has run
// for long, or a role that has had nothing to try, has left it behind.
func (o Outage) Lasts(now time.Time) bool { return now.Before(o.Until.Add(maxPause)) }

// IsStall reports whether it has lasted long, with no end in sight.
func (o Outage) IsStall(now time.Time) bool {
	return o.Lasts(now) && !o.Resets && now.Sub(o.Since) >= outageStall
}
