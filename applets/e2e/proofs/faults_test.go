package proofs

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestDraftIsDeletedUnlessOnlyLent(t *testing.T) {
	s := newSwarm(t, memoryDir(t))
	c := s.note(coder, 50, cleaner)
	draft := c.args[1]
	for _, name := range []string{"/dev/stdin", "/dev/fd/0"} {
		s.env = append(s.env, "DRAFT="+draft, "SWARMFORGE_ROLE="+coder)
		out := s.tool("sh", "-c", "swarm_handoff.sh "+name+` <"$DRAFT"`)
		if !exists(draft) || strings.Contains(out, "but:") {
			t.Fatalf("sending %s tried to delete a file: %s", name, out)
		}
	}
	s.must(c)
	if _, err := os.Stat(draft); err == nil {
		t.Fatalf("%s is still there, to be queued again", draft)
	}
}

// The heap takes longer to try than the pause between its tries.
func TestHeapOfBlockedMailHoldsUpNoOther(t *testing.T) {
	s := newSwarm(t, memoryDir(t))
	s.write(s.queue(coder, "inbox/staged"), "in the way")
	large := s.write(s.queue(coder, "outbox/00_0.handoff"), forged(coder, coder, strings.Repeat("x", 1000<<10)))
	for n := 1; n < 1500; n++ {
		check(t, os.Link(large, s.queue(coder, fmt.Sprintf("outbox/00_%d.handoff", n))))
	}
	s.send(s.note(lead, 50, cleaner))
	daemon := s.daemon(nil)
	s.await(daemon, func() bool { return exists(s.queue(cleaner, "inbox/new")) && s.open(cleaner) == 1 })
	s.stop(daemon)
}

// forged is a handoff that no helper wrote.
func forged(from, to, text string) string {
	const format = "id: forged\nfrom: %s\nto: %s\npriority: 00\ntype: note\ncreated_at: 2026-01-01T00:00:00Z\n\n%s\n"
	return fmt.Sprintf(format, from, to, text)
}
