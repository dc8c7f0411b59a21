// Package task reads and stores the record of each task that goes down a chain, and
// says what state the task is in. Package desk decides what goes into a record.
//
// The records are in the root's queue, where agents in other worktrees cannot write.
package task

import (
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// A Record is one run of a task.
type Record struct {
	Name     string   `json:"task"`
	Run      string   `json:"run"` // the id of the handoff that started it
	Priority string   `json:"priority"`
	Request  string   `json:"request,omitempty"` // the person's own words
	After    []string `json:"after,omitempty"`   // its prerequisites
	Mend     bool     `json:"mend,omitempty"`    // it may start on a branch that fails its check
	Steps    []Step   `json:"steps"`
	Check    *Check   `json:"check,omitempty"` // the latest that came to a verdict on it
	Marks    []Mark   `json:"marks,omitempty"` // what it landed with
	End      *End     `json:"end,omitempty"`

	FollowUp bool     `json:"follow_up,omitempty"` // its request is an answer to the run before
	Earlier  []Record `json:"earlier,omitempty"`   // the runs of this name before it, the oldest first
}

// Replaced is the cause with which a run ends if another takes its place before it has started.
const Replaced = "it was replaced"

// maxEarlier bounds a record, since a role may use one name for all that it ever sends.
const maxEarlier = 20

// Runs returns what is Earlier for the run that comes after this one.
func (r Record) Runs() []Record {
	runs := r.Earlier
	if r.Earlier = nil; len(r.Steps) > 0 && r.End != nil && r.End.Cause != Replaced {
		runs = append(slices.Clip(runs), r)
	}
	return runs[max(0, len(runs)-maxEarlier):]
}

// Followed returns the finished run that a follow-up continues, past any that were cancelled. For
// any other run it returns nil.
func (r *Record) Followed() *Record {
	for n := len(r.Earlier); r.FollowUp && n > 0; n-- {
		run := r.Earlier[n-1]
		run.Earlier = r.Earlier[:n-1]
		if r = &run; r.EndedAs(Finished) {
			return r
		}
	}
	return nil
}

// A Step is one thing that happened to a task.
type Step struct {
	ID      string           `json:"id,omitempty"` // of its handoff
	At      time.Time        `json:"at"`
	From    string           `json:"from"`
	Action  protocol.Action  `json:"action"`
	To      []string         `json:"to"` // who has the task now, or will once it is not parked
	Meaning protocol.Meaning `json:"meaning"`
	Parked  Reason           `json:"parked,omitempty"`
	Commit  string           `json:"commit,omitempty"` // all the task's work so far
	Base    string           `json:"base,omitempty"`   // under `land`, where that work starts
	Note    string           `json:"note,omitempty"`
	Title   string           `json:"title,omitempty"` // the subject that its sender gave the task's commit
	Left    []string         `json:"left,omitempty"`  // the first of the files that its sender left uncommitted
	// Reviewed has, for a hold, the id of each file that the person is asked about.
	Reviewed map[string]string `json:"reviewed,omitempty"`
}

// A Mark is something that a person should know of a finished task.
type Mark string

const (
	Flaky        Mark = "flaky"         // its check failed, and then passed
	RewroteTests Mark = "rewrote-tests" // it changed lines of tests that existed
)

// A Reason says why a step is parked.
type Reason string

const (
	// The holds, which wait for the person.
	Question  Reason = "question"
	Approval  Reason = "approval"
	Rounds    Reason = "rounds"
	Protected Reason = "protected" // for any cause that package review finds
	Budget    Reason = "budget"
	Gone      Reason = "gone" // a prerequisite has left the branch
	Unchanged Reason = "unchanged"

	Prerequisites Reason = "prerequisites"
	Landing       Reason = "landing"
)

// IsHold reports whether only the person can move the task on.
func (r Reason) IsHold() bool {
	return slices.Contains([]Reason{Question, Approval, Rounds, Protected, Budget, Gone, Unchanged}, r)
}

// An End is how a task ended. A failure is the only one that can be undone.
type End struct {
	State  State     `json:"state"`
	At     time.Time `json:"at"`
	Commit string    `json:"commit,omitempty"`
	Branch string    `json:"branch,omitempty"` // under `branches`, the one that has the commit
	Cause  string    `json:"cause,omitempty"`
	// CanRetry means that the failure is that of a file, which may be put back.
	CanRetry bool `json:"can_retry,omitempty"`
}

// Last returns the latest step. A record that could not be read has none.
func (r *Record) Last() Step {
	if len(r.Steps) == 0 {
		return Step{}
	}
	return r.Steps[len(r.Steps)-1]
}

// isReturn reports whether a step counts against `rounds`. A conflict does not, nor does what
// the person sent back: neither is an agent going round in circles.
func (s Step) isReturn() bool {
	return s.Action == protocol.CheckFailed || s.Action == protocol.Back && s.From != protocol.Operator
}

// Returns counts how often the task has come back.
func (r *Record) Returns() int { return countReturns(r.Steps) }

func countReturns(steps []Step) (n int) {
	for _, step := range steps {
		if step.isReturn() {
			n++
		}
	}
	return n
}

// ReturnsLeft returns how many more returns `rounds` allows. The count starts again each time
// that the person lets the task go on.
func ReturnsLeft(steps []Step, rounds int) int {
	since := 0
	for i, step := range steps {
		if i > 0 && steps[i-1].Parked == Rounds && step.From == protocol.Operator {
			since = i
		}
	}
	return max(0, rounds-countReturns(steps[since:]))
}

// SinceGrant returns the steps that count against the task's budget: those since it was last held for that.
func (r *Record) SinceGrant() []Step {
	for i, step := range slices.Backward(r.Steps) {
		if step.Parked == Budget {
			return r.Steps[i:]
		}
	}
	return r.Steps
}

// IndexOf returns the index of the step that a handoff made, or -1.
func (r *Record) IndexOf(id string) int {
	return slices.IndexFunc(r.Steps, func(s Step) bool { return s.ID == id })
}

// EndedAs reports whether the record, which may be nil, has that end.
func (r *Record) EndedAs(state State) bool { return r != nil && r.End != nil && r.End.State == state }

// IsOver reports whether nothing can happen to this run any more.
func (r *Record) IsOver() bool { return r.EndedAs(Finished) || r.EndedAs(Cancelled) }

// HasLanded reports whether the run has put a commit on the branch.
func (r *Record) HasLanded() bool {
	return r.EndedAs(Finished) && r.Last().Parked == Landing && r.End.Commit != ""
}

// WithStep returns a copy of the record with one more step, and no end.
func (r Record) WithStep(step Step) *Record {
	r.Steps = append(slices.Clip(r.Steps), step)
	r.End = nil
	return &r
}

// RefsPrefix starts the refs that keep tasks' commits.
const RefsPrefix = "refs/swarmbox/tasks/"

// Ref is where, under `land`, the commits of this run are kept.
func (r *Record) Ref() string { return RefsPrefix + protocol.Digest(r.Name, r.Run) }

// BaseRef is where the base that a conflict gave this run is kept.
func (r *Record) BaseRef() string { return r.Ref() + "-base" }

// NewRecord begins the run that a handoff starts.
func NewRecord(name string, h *protocol.Handoff) *Record {
	r := &Record{Name: name, Run: h.Get(protocol.ID), Priority: h.Priority()}
	if h.Get(protocol.From) == protocol.Operator {
		r.After, r.Mend = h.List(protocol.After), h.Get(protocol.Mend) != ""
		r.FollowUp = h.Get(protocol.Follows) != ""
		if h.Get(protocol.Type) == protocol.Note {
			r.Request = strings.TrimSuffix(strings.TrimPrefix(string(h.Body), protocol.Preamble), "\n")
		}
	}
	return r
}

// Holder returns the role that last acted on the task, to which the person's answer goes.
func (r *Record) Holder() string {
	for _, step := range slices.Backward(r.Steps) {
		if step.From != protocol.Operator {
			return protocol.RoleOf(step.From)
		}
	}
	return ""
}

// Author names who or what a step's note is from.
func (s Step) Author() string {
	switch s.Action {
	case protocol.CheckFailed:
		return "check"
	case protocol.Conflict:
		return "landing"
	}
	return protocol.RoleOf(s.From)
}

// Summary says in a few words what happened.
func (s Step) Summary() string {
	switch s.Action {
	case protocol.Start:
		return s.Author() + " sent it"
	case protocol.Pass:
		return s.Author() + " passed it on"
	case protocol.Back:
		return s.Author() + " sent it back"
	case protocol.Ask:
		return s.Author() + " asked"
	case protocol.Answer:
		return s.Author() + " answered"
	case protocol.Approve:
		return s.Author() + " approved"
	case protocol.Retry:
		return s.Author() + " retried it"
	case protocol.Spent:
		return "its budget was spent"
	case protocol.Release:
		return "its prerequisites finished"
	case protocol.CheckFailed:
		return "the check failed"
	case protocol.Conflict:
		return "it conflicted with the branch"
	}
	return "it was held"
}
