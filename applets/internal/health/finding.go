package health

import (
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
)

// A Finding is one fact about a swarm's health. A stall is a finding that needs
// a person.
type Finding struct {
	Kind   Kind      `json:"kind"`
	Role   string    `json:"role,omitempty"`
	Tasks  []string  `json:"tasks,omitempty"` // those that it is about
	Since  time.Time `json:"since,omitzero"`
	Cause  string    `json:"cause"`
	Remedy string    `json:"remedy"` // what the person should do

	Brief    bool         `json:"-"` // Lines draws it in three lines at most
	Level    Level        `json:"-"`
	Worktree string       `json:"-"` // whose queue it holds up, if it is no one role's
	Fix      string       `json:"-"` // what Mend does
	Mend     func() error `json:"-"` // the repair that `doctor --fix` makes, if there is one
}

// A Level says how much a finding matters.
type Level int

const (
	Fault Level = iota
	Note
	Sound
	Fixed
)

func (l Level) String() string { return [...]string{"fault", "note", "ok", "fixed"}[l] }

// A Kind says what a finding is about.
type Kind string

// The kinds of stall.
const (
	DaemonDown      Kind = "daemon_down"
	DeliveryBlocked Kind = "delivery_blocked"
	DeliveryFailed  Kind = "delivery_failed"
	GaveUp          Kind = "gave_up"
	RefusedState    Kind = "refused_state"
	AgentGone       Kind = "agent_gone"
	AtDialog        Kind = "dialog"
	NeedsPerson     Kind = "needs_person"
	WakeHeld        Kind = "wake_held"
	WakeUpsUsedUp   Kind = "wake_ups_used_up"
	IdleWithWork    Kind = "idle_with_work"
	CannotLand      Kind = "cannot_land"
	BudgetSpent     Kind = "budget"
	NotCompleted    Kind = "forwarded_not_completed"
)

// The kinds of stall that only a task with a record has.
const (
	TaskHeld    Kind = "held"
	TaskFailed  Kind = "task_failed"
	TaskBlocked Kind = "task_blocked"
)

// IsOfTask reports whether a kind is one of those.
func (k Kind) IsOfTask() bool { return k == TaskHeld || k == TaskFailed || k == TaskBlocked }

// Text is the cause, with the role that it concerns.
func (f Finding) Text() string {
	if f.Role == "" || len(f.Tasks) > 0 && (f.Kind.IsOfTask() || f.Kind.IsFailure()) {
		return f.Cause
	}
	return f.Role + ": " + f.Cause
}

// Lines draws a stall with its remedy.
func (f Finding) Lines(now time.Time, room int, painter cli.Painter) []string {
	text := f.Text()
	if !f.Since.IsZero() {
		text += " (" + cli.Age(now.Sub(f.Since)) + ")"
	}
	lines := cli.Paragraph("! ", text, room)
	if f.Brief {
		lines = cli.Paragraph("! ", strings.NewReplacer(":\n", ": ", "\n", "; ").Replace(text), room)
		if len(lines) > 2 {
			lines = []string{lines[0], lines[1] + " " + strings.TrimSpace(lines[2])}
		}
		for i := range lines {
			lines[i] = cli.Clip(lines[i], room)
		}
	}
	// The command is never wrapped, so that it can be copied.
	return append(lines, "    "+painter.Paint(cli.Cyan, protocol.Printable(f.Remedy)))
}
