//go:build clients && linux

package clients_test

import (
	"strings"
	"testing"

	"swarmbox/applets/internal/clients"
	"swarmbox/protocol"
)

// TestFreshContext requires that new work under `land` finds the role and not the
// earlier talk, and that a draft holds the clearing back.
func TestFreshContext(t *testing.T) {
	for _, c := range subjects() {
		client, _ := clients.Lookup(c.name)
		if client.Clear == "" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			s := prepare(t, c, layout{folder: "project", worktree: "coder", trusted: true, settings: "chain coder lead\nland main\n"})
			s.up()
			s.wantPrompts(s.heard("constitution.prompt"))
			s.prompt("remember marzipan", reply{})
			s.untilSettled()
			s.keys("my draft")
			s.sendNote()
			s.until("the hold", func() bool { return strings.Contains(s.report().Hold, "somebody's text") })
			s.keys("Enter")
			if draft := s.heard("my draft"); !strings.Contains(draft.request, "marzipan") {
				t.Error("the context was cleared under a draft")
			}
			after := s.heard(protocol.WakeText)
			s.wantPrompts(after)
			if strings.Contains(after.request, "marzipan") {
				t.Error("the earlier talk was kept")
			}
		})
	}
}

// TestCompaction fills the context, so that the client compacts it by itself.
func TestCompaction(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, subjectNamed(name), layout{folder: "project", worktree: "coder", trusted: true})
			s.up()
			s.heard("constitution.prompt")
			s.prompt("say it", reply{text: "Marzipan."})
			s.prompt("fill up", reply{tokens: 990_000})
			s.prompt("go on", reply{})
			s.prompt("once more", reply{})
			after := s.heard("once more")
			s.wantPrompts(after)
			if strings.Contains(after.request, "Marzipan") {
				t.Error("nothing was compacted")
			}
		})
	}
}
