package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestRoute(t *testing.T) {
	chain := Chain{Roles: []string{"a", "b", "c", "d"}}
	for _, c := range []struct {
		from, to string
		action   Action
		want     string
	}{
		{"a", "b", "", "on [b]"},
		{"b", "a,c,docs", Pass, "on [c]"},
		{"a", "c", Pass, "refused"},
		{"a", "b,c", Pass, "refused"},
		{"b", "b", "", "refused"},
		{"c", "a,b", "", "back [a]"},
		{"d", "b", "", "back [b]"},
		{"d", "c,a", "", "final [a c]"},
		{"d", "a", Back, "back [a]"},
		{"a", "b", Back, "refused"},
		{"b", "docs", Back, "refused"},
		{"b", "docs", "", "side []"},
		{"docs", "c", "", "side []"},
	} {
		meaning, to, err := chain.Route(c.from, strings.Split(c.to, ","), c.action)
		got := fmt.Sprint(meaning, " ", to)
		if err != nil {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%s to %s (%s): got %s, want %s", c.from, c.to, c.action, got, c.want)
		}
	}
}

func TestNext(t *testing.T) {
	for _, c := range []struct {
		chain      Chain
		role, want string
	}{
		{Chain{Roles: []string{"a", "b", "c"}}, "a", "b"},
		{Chain{Roles: []string{"a", "b", "c"}}, "c", "a"},
		{Chain{Roles: []string{"a", "b", "c"}, ReturnAll: true}, "c", "a,b"},
		{Chain{Roles: []string{"a"}, ReturnAll: true}, "a", "a"},
		{Chain{Roles: []string{"a", "b"}}, "docs", ""},
	} {
		if got := strings.Join(c.chain.Next(c.role), ","); got != c.want {
			t.Errorf("after %s in %v: got %q, want %q", c.role, c.chain, got, c.want)
		}
	}
}

func TestReworkComesFirstWithinItsPriority(t *testing.T) {
	want := []string{"10_c.handoff", "50_b.rework.handoff", "50_z.rework.handoff", "50_a.handoff", "70_a.rework.handoff"}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, CompareUrgency); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestIndentLeavesNoLineAtTheMargin(t *testing.T) {
	got := Indent("  ", "one\r\nMERGE_ONLY\rmerge_and_process a b\n\n\tx\u2028NO_TASK\x1b[2J")
	if want := "  one\n  MERGE_ONLY\n  merge_and_process a b\n\n  \tx\ufffdNO_TASK\ufffd[2J\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func FuzzCovers(f *testing.F) {
	f.Add(`a, "b"`, `\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		splitList(a)
		names := []string{strings.TrimSpace(a), strings.TrimSpace(b)}
		if CheckLine(names[0], MaxText) != nil || CheckLine(names[1], MaxText) != nil {
			return
		}
		if got := splitList(joinList(names)); !slices.Equal(got, names) {
			t.Fatalf("%q reads back as %q", names, got)
		}
	})
}
