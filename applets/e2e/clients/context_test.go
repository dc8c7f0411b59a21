//go:build clients && linux

package clients_test

import (
	"strings"
	"testing"

	"swarmbox/applets/internal/clients"
)

// TestFreshContext requires that a client's Clear drops the talk and keeps the role.
func TestFreshContext(t *testing.T) {
	for _, c := range subjects() {
		client, _ := clients.Lookup(c.name)
		if client.Clear == "" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			s := prepare(t, c, layout{folder: "project", worktree: "coder", trusted: true})
			s.up()
			s.wantPrompts(s.heard("constitution.prompt"))
			s.prompt("remember marzipan", reply{})
			s.untilSettled()
			s.keys(client.Clear, "Enter")
			s.prompt("begin anew", reply{})
			after := s.heard("begin anew")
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
