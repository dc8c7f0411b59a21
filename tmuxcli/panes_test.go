package tmuxcli

import (
	"maps"
	"strings"
	"testing"
)

func TestChooseAgentPanes(t *testing.T) {
	got := chooseAgentPanes([]Slot{
		{ID: "%10", Session: "a"}, {ID: "%9", Session: "a"},
		{ID: "%1", Session: "b b"}, {ID: "%3", Session: "b b", Role: "b"}, {ID: "%2", Session: "b b"},
	})
	if want := map[string]string{"a": "%9", "b b": "%3"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParseCaptureTakesRowsByCount(t *testing.T) {
	// A row may look like a header.
	const header = "%1 42 0 1 0 1 1 5 1 80 2 1700000000 /dev/pts/3 a title"
	c, rest := parseCapture([]string{header, header, "", "next"})
	if c.ID != "%1" || c.PID != 42 || !c.InMode || c.CursorX != 5 ||
		c.Title != "a title" || len(c.Rows) != 2 || len(rest) != 1 {
		t.Errorf("got %+v, leaving %q", c, rest)
	}
	// A missing pane leaves the fields empty.
	for _, out := range []string{"", strings.Repeat(" ", 13) + "\n", header + "\ncut short"} {
		if c, _ := parseCapture(strings.Split(out, "\n")); c.ID != "" {
			t.Errorf("%q gave %+v", out, c)
		}
	}
}
