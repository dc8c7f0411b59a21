package protocol

import (
	"fmt"
	"slices"
	"strings"
)

// A Chain is the pipeline that a task passes through. Without roles there is
// none, and none of its rules apply.
type Chain struct {
	Roles     []string
	ReturnAll bool // the last role hands back to all the others, not just the first
}

// An Action is what the sender of a task's handoff did.
type Action string

const (
	// A role's actions.
	Pass Action = "pass"
	Back Action = "back"
	Ask  Action = "ask"
	// Spent is its worker's, in place of a run that the task's budget cannot pay for.
	Spent Action = "spent"

	// The person's.
	Start   Action = "start"
	Remark  Action = "remark" // a note on the side, which changes nothing
	Answer  Action = "answer"
	Approve Action = "approve"
	Retry   Action = "retry"

	// swarmbox's own, which it sends in the person's name.
	Release     Action = "release" // what the task was waiting for has come
	CheckFailed Action = "check_failed"
	Conflict    Action = "conflict"
	Hold        Action = "hold"
)

// A Meaning is what a handoff asks of one recipient.
type Meaning string

const (
	On     Meaning = "on"    // do your part, and hand it on
	Rework Meaning = "back"  // mend it, and hand it on
	Final  Meaning = "final" // merge it, and stop
	Side   Meaning = "side"  // nothing is owed
)

// Owes reports whether the recipient has to hand the task on.
func (m Meaning) Owes() bool { return m == On || m == Rework }

// MeaningOf returns what a copy means. One that another program delivered has
// no stamp, and is judged by today's chain.
func (c Chain) MeaningOf(h *Handoff) Meaning {
	switch stamped := Meaning(h.Get(MeaningHeader)); {
	case h.Get(Task) == "":
		return Side
	case h.Get(NonForwarding) == "true" && !stamped.Owes():
		return Final
	case stamped != "":
		return stamped
	case len(c.Roles) == 0:
		return Side
	case h.Get(Type) == GitHandoff && c.ends(h.Get(From), h.Recipients()):
		return Final
	}
	return On
}

func (c Chain) ends(from string, to []string) bool {
	return RoleOf(from) == c.Roles[len(c.Roles)-1] && slices.Contains(to, c.Roles[0])
}

func (c Chain) index(worker string) int { return slices.Index(c.Roles, RoleOf(worker)) }

// Has reports whether a role, or a worker's role, is in the chain.
func (c Chain) Has(worker string) bool { return c.index(worker) >= 0 }

// Next returns the roles that a role passes its tasks to, or nil for a role
// outside the chain.
func (c Chain) Next(role string) []string {
	switch at := c.index(role); {
	case at < 0:
		return nil
	case at < len(c.Roles)-1:
		return c.Roles[at+1 : at+2]
	case c.ReturnAll && at > 0:
		return c.Roles[:at]
	}
	return c.Roles[:1]
}

// Before returns the roles that a role may send a task back to, in order.
func (c Chain) Before(role string) []string { return c.Roles[:max(0, c.index(role))] }

// Among returns those of some roles that are in the chain, in its order.
func (c Chain) Among(roles []string) []string {
	return slices.DeleteFunc(slices.Clone(c.Roles), func(role string) bool { return !slices.Contains(roles, role) })
}

// Route works out what a role's git_handoff means, and which of its recipients
// have the task from then on. To any others it is Side. The error says why the
// chain does not allow it.
func (c Chain) Route(from string, to []string, action Action) (Meaning, []string, error) {
	at := c.index(from)
	inChain := c.Among(to)
	if at < 0 || len(inChain) == 0 && action != Back {
		return Side, nil, nil
	}
	isEarlier := len(inChain) > 0 && slices.Index(c.Roles, inChain[0]) < at
	switch {
	case action == Back && !isEarlier:
		return "", nil, fmt.Errorf("%s does not come before %s in the chain", strings.Join(to, ","), from)
	case action == Back:
		return Rework, inChain[:1], nil
	case c.ends(from, to):
		return Final, inChain, nil
	}
	last := inChain[len(inChain)-1]
	switch ahead := slices.Index(c.Roles, last) - at; {
	case ahead == 1:
		return On, []string{last}, nil
	case ahead <= 0 && isEarlier:
		return Rework, inChain[:1], nil
	}
	return "", nil, fmt.Errorf("after %s comes %s, and not %s", from, strings.Join(c.Next(from), ","), last)
}
