// Package task keeps a record of each task that goes down a chain, and says what
// state the task is in.
//
// Whatever happens to a task is a handoff. Before one is delivered, the Desk
// checks it and adds it to the record as a Step. A step may also be parked, with
// no delivery: for the person, for a prerequisite or for landing. What moves it
// on is then a new handoff from the operator's outbox. So queueing a handoff is
// the only commit point, and a crash is repaired by routing what is queued.
//
// The records are in the root's queue, where agents in other worktrees cannot write.
package task

import (
	"slices"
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
	Steps    []Step   `json:"steps"`
	Check    *Check   `json:"check,omitempty"` // the latest that came to a verdict on it
	End      *End     `json:"end,omitempty"`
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
}

// A Reason says why a step is parked.
type Reason string

const (
	// The holds, which wait for the person.
	Question  Reason = "question"
	Approval  Reason = "approval"
	Rounds    Reason = "rounds"
	Protected Reason = "protected"
	Unchanged Reason = "unchanged"

	Prerequisites Reason = "prerequisites"
	Landing       Reason = "landing"
)

// IsHold reports whether only the person can move the task on.
func (r Reason) IsHold() bool {
	return slices.Contains([]Reason{Question, Approval, Rounds, Protected, Unchanged}, r)
}

// An End is how a task ended. A failure is the only one that can be undone.
type End struct {
	State  State     `json:"state"`
	At     time.Time `json:"at"`
	Commit string    `json:"commit,omitempty"`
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

// isReturn leaves out conflicts and what the person sent back, which are not an
// agent going round in circles.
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

// returnsLeft counts down from when the person last let the task go on.
func returnsLeft(steps []Step, rounds int) int {
	since := 0
	for i, step := range steps {
		if i > 0 && steps[i-1].Parked == Rounds && step.From == protocol.Operator {
			since = i
		}
	}
	return max(0, rounds-countReturns(steps[since:]))
}

func (r *Record) indexOf(id string) int {
	return slices.IndexFunc(r.Steps, func(s Step) bool { return s.ID == id })
}

func (r *Record) endedAs(state State) bool { return r != nil && r.End != nil && r.End.State == state }

// isOver reports whether nothing can happen to this run any more.
func (r *Record) isOver() bool { return r.endedAs(Finished) || r.endedAs(Cancelled) }

// withStep returns a copy that has gone on by one step.
func (r Record) withStep(step Step) *Record {
	r.Steps = append(slices.Clip(r.Steps), step)
	r.End = nil
	return &r
}
