package protocol

import (
	"slices"
	"strings"
	"testing"
)

func handoffOf(headers ...string) *Handoff {
	h, _ := Parse([]byte(strings.Join(headers, "\n") + "\n\n"))
	return h
}

func TestForwarding(t *testing.T) {
	const commit, task = "type: git_handoff", "task: t"
	first, all := Chain{Roles: []string{"a", "b", "c"}}, Chain{Roles: []string{"a", "b", "c"}, ReturnAll: true}
	for name, c := range map[string]struct {
		chain    Chain
		role     string
		h        *Handoff
		terminal bool
		forward  string
	}{
		"no chain":               {Chain{}, "b", handoffOf(commit, task, "from: a", "to: b"), false, ""},
		"along the chain":        {first, "b", handoffOf(commit, task, "from: a", "to: b"), false, "c"},
		"a note with a task":     {first, "a", handoffOf("type: note", task, "from: operator", "to: a"), false, "b"},
		"a note without one":     {first, "a", handoffOf("type: note", "from: c", "to: a"), false, ""},
		"back to the first":      {first, "c", handoffOf(commit, task, "from: b", "to: c"), false, "a"},
		"back to all":            {all, "c", handoffOf(commit, task, "from: b", "to: c"), false, "a,b"},
		"the terminal broadcast": {all, "b", handoffOf(commit, task, "from: c", "to: a,b"), true, ""},
		"sent back for rework":   {all, "b", handoffOf(commit, task, "from: c", "to: b"), false, "c"},
		"outside the chain":      {first, "x", handoffOf(commit, task, "from: a", "to: x"), false, ""},
	} {
		if terminal, forward := c.chain.IsTerminal(c.h), strings.Join(c.chain.ForwardTo(c.role, c.h), ","); terminal != c.terminal || forward != c.forward {
			t.Errorf("%s: terminal %v, forward to %q", name, terminal, forward)
		}
	}
}

func TestABatchOfFinishedAndNewWork(t *testing.T) {
	chain := Chain{Roles: []string{"a", "b", "c"}, ReturnAll: true}
	work := []*Handoff{
		handoffOf("type: git_handoff", "from: c", "to: a,b", "task: old"),
		handoffOf("type: git_handoff", "from: a", "to: b", "task: new", "covers: x,y"),
		handoffOf("type: git_handoff", "from: a", "to: b", "task: y"),
	}
	if owed := chain.Owed("b", work); owed == nil || owed.Task != "new" {
		t.Errorf("owed %v", owed)
	}
	if covered := chain.Covered("b", work, "new"); !slices.Equal(covered, []string{"x", "y"}) {
		t.Errorf("covered %q", covered)
	}
	if chain.Finishes(work, "old") || !chain.Finishes(work[:1], "old") || chain.Finishes(work[:1], "other") {
		t.Error("only work that is all terminal finishes, and only its own task")
	}
}

func FuzzCovers(f *testing.F) {
	f.Add(`a, "b"`, `\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		splitTasks(a)
		names := []string{strings.TrimSpace(a), strings.TrimSpace(b)}
		if CheckLine(names[0], MaxText) != nil || CheckLine(names[1], MaxText) != nil {
			return
		}
		if got := splitTasks(joinTasks(names)); !slices.Equal(got, names) {
			t.Fatalf("%q reads back as %q", names, got)
		}
	})
}
