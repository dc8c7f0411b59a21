package protocol

import (
	"slices"
	"strconv"
	"strings"
)

// A Chain is the pipeline that a task passes through. Without roles there is
// none, and none of its rules apply.
type Chain struct {
	Roles     []string
	ReturnAll bool // the last role hands back to all the others, not just the first
}

// IsTerminal reports whether h ends its task: its recipients merge it and stop.
func (c Chain) IsTerminal(h *Handoff) bool {
	return len(c.Roles) > 0 && h.Get(Type) == GitHandoff &&
		h.Get(From) == c.Roles[len(c.Roles)-1] && slices.Contains(h.Recipients(), c.Roles[0])
}

// ForwardTo returns the roles that must get a git_handoff from role before it
// completes h, or nil if none is owed.
func (c Chain) ForwardTo(role string, h *Handoff) []string {
	at := slices.Index(c.Roles, role)
	switch {
	case at < 0 || h.Get(Task) == "" || c.IsTerminal(h):
		return nil
	case at < len(c.Roles)-1:
		return c.Roles[at+1 : at+2]
	case c.ReturnAll:
		return c.Roles[:at]
	}
	return c.Roles[:1]
}

// Owed returns the git_handoff, all but its commit, that settles work for role,
// or nil if none is owed.
func (c Chain) Owed(role string, work []*Handoff) *Draft {
	for _, h := range work {
		if to := c.ForwardTo(role, h); to != nil && h.Get(Forwarded) == "" {
			return &Draft{Type: GitHandoff, To: to, Priority: h.Priority(), Task: h.Get(Task)}
		}
	}
	return nil
}

// Finishes reports whether work is all terminal and ends the task, which must
// then not go round again.
func (c Chain) Finishes(work []*Handoff, task string) bool {
	ended := false
	for _, h := range work {
		if !c.IsTerminal(h) {
			return false
		}
		ended = ended || slices.Contains(h.Tasks(), task)
	}
	return ended
}

// Covered returns the other tasks that role's git_handoff for task carries on.
func (c Chain) Covered(role string, work []*Handoff, task string) []string {
	var others []string
	seen := map[string]bool{task: true}
	for _, h := range work {
		if c.ForwardTo(role, h) == nil {
			continue
		}
		for _, name := range h.Tasks() {
			if !seen[name] {
				seen[name] = true
				others = append(others, name)
			}
		}
	}
	return others
}

// Tasks returns the handoff's task and those that it covers.
func (h *Handoff) Tasks() []string {
	if task := h.Get(Task); task != "" {
		return append([]string{task}, splitTasks(h.Get(Covers))...)
	}
	return nil
}

// joinTasks writes a covers header. A name with a comma or a quote is quoted.
func joinTasks(names []string) string {
	written := slices.Clone(names)
	for i, name := range names {
		if strings.ContainsAny(name, `,"`) {
			written[i] = strconv.Quote(name)
		}
	}
	return strings.Join(written, ",")
}

func splitTasks(list string) (names []string) {
	for list != "" {
		list = strings.TrimLeft(list, " ")
		name, rest, _ := strings.Cut(list, ",")
		if strings.HasPrefix(list, `"`) {
			if quoted, err := strconv.QuotedPrefix(list); err == nil {
				name, _ = strconv.Unquote(quoted)
				rest = strings.TrimPrefix(list[len(quoted):], ",")
			}
		}
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
		list = rest
	}
	return names
}
