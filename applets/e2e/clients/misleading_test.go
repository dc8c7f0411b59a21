//go:build clients && linux

package clients_test

import (
	"strings"
	"testing"

	"swarmbox/applets/internal/pane"
)

// TestMisleading wakes clients whose idle screens look half typed, or busy.
func TestMisleading(t *testing.T) {
	for _, c := range []struct {
		client, capture string
		env             string
		reply           reply  // to what a person says
		shown           string // on the screen after that
	}{
		{client: "claude", capture: "idle-hint-after-529", env: "CLAUDE_CODE_MAX_RETRIES=0",
			reply: reply{status: 529}, shown: "529"},
		{client: "claude", capture: "idle-suggestion", env: "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=1",
			shown: "run the tests"},
		{client: "codex", capture: "idle-quoting",
			reply: reply{text: "It shows Working (3s • esc to interrupt) meanwhile."}, shown: "meanwhile"},
		{client: "gemini", capture: "idle-quoting",
			reply: reply{text: "It shows (esc to cancel, 3s) meanwhile."}, shown: "meanwhile"},
	} {
		t.Run(c.client+"/"+c.capture, func(t *testing.T) {
			client := subjectNamed(c.client)
			l := layout{folder: "project", worktree: "coder", trusted: true, env: strings.Fields(c.env)}
			s := prepare(t, client, l)
			// Claude Code often does not show a suggestion that comes at once.
			turnEnded := make(chan struct{})
			s.setModel(func(t turn) reply {
				switch {
				case strings.Contains(t.said, "SUGGESTION MODE"):
					return reply{text: "run the tests", thinking: turnEnded}
				case strings.HasSuffix(strings.TrimSpace(t.said), "mislead me"):
					return c.reply
				}
				return reply{}
			})
			s.up()
			s.heard("constitution.prompt")
			s.untilSettled()
			s.keys("mislead me", "Enter")
			s.heard("mislead me")
			s.untilSettled()
			close(turnEnded)
			s.until(c.shown+" on the screen", func() bool {
				return strings.Contains(s.tmux("capture-pane", "-p"), c.shown)
			})
			s.untilSettled()
			s.capture(c.capture)
			before := len(s.wakes())
			s.sendNote()
			s.until("a wake-up", func() bool { return len(s.wakes()) > before })
			s.untilState(pane.Idle)
		})
	}
}
