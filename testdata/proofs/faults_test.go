package proofs

import (
	"os"
	"strings"
	"testing"
)

func TestDraftIsDeletedUnlessOnlyLent(t *testing.T) {
	s := newSwarm(t, quickDir(t))
	c := s.note(coder, 50, cleaner)
	draft := c.args[1]
	for _, name := range []string{"/dev/stdin", "/dev/fd/0"} {
		s.env = append(s.env, "DRAFT="+draft, "SWARMFORGE_ROLE="+coder)
		if out := s.tool("sh", "-c", "swarm_handoff.sh "+name+` <"$DRAFT"`); !exists(draft) || strings.Contains(out, "but:") {
			t.Fatalf("sending %s tried to delete a file: %s", name, out)
		}
	}
	s.must(c)
	if _, err := os.Stat(draft); err == nil {
		t.Fatalf("%s is still there, to be queued again", draft)
	}
}
