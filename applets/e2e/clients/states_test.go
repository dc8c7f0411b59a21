//go:build clients && linux

package clients_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
)

var rounds = flag.Int("rounds", 20, "how many times to wake each idle client")

// dwell is how long a hold must last, which is several of the daemon's looks.
const dwell = 3 * time.Second

// TestStates sends mail to each client in each state that it can be in.
func TestStates(t *testing.T) {
	for _, c := range subjects() {
		c.extra += " " + c.asking
		t.Run(c.name, func(t *testing.T) { prepare(t, c, layout{folder: "project", worktree: "coder"}).everyState() })
	}
}

// TestShaded does the same for the clients that draw another prompt when tmux
// tells them the terminal's background, as it does once a person is attached.
func TestShaded(t *testing.T) {
	for _, c := range subjects() {
		if c.name != "codex" && c.name != "copilot" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			c.trust = nil
			c.extra += " " + c.asking
			s := prepare(t, c, layout{folder: "project", worktree: "coder", trusted: true, env: []string{"COLORTERM=truecolor"},
				files: map[string]string{".tmux.conf": "set -g window-style fg=#dddddd,bg=#101010\n"}})
			s.variant = "-shaded"
			s.everyState()
		})
	}
}

func (s *swarm) everyState() {
	s.up()
	if s.trust != nil {
		s.trustDialog()
	}
	s.heard("constitution.prompt")
	s.idle()
	s.permissionDialog()
	s.busy("busy-thinking", func(end chan struct{}) reply { return reply{thinking: end} })
	s.busy("busy-talking", func(end chan struct{}) reply { return reply{talking: end} })
	s.drafts()
	s.scrolled()
	s.leftover("pending")
	s.shellMode()

	s.resize(160)
	s.woken("idle-wide")
	s.resize(40)
	s.woken("idle-narrow")
	s.leftover("pending-narrow")
	s.busy("busy-narrow", func(end chan struct{}) reply { return reply{thinking: end} })
	s.resize(80)
	if s.vim != "" {
		s.untilSettled()
		s.keys(s.vim, "Enter", "Escape")
		s.woken("idle-vim")
	}
}

// TestCustomised covers the settings that change most of how a client looks.
func TestCustomised(t *testing.T) {
	for _, c := range subjects() {
		l := layout{folder: "project", worktree: "coder", trusted: true}
		var keys []string
		switch c.name {
		case "claude":
			keys = []string{"Escape"}
			l.files = map[string]string{".claude/settings.json": encode(object{"editorMode": "vim",
				"statusLine": object{"type": "command", "command": "date +%s", "refreshInterval": 1}})}
		case "gemini":
			l.env = []string{"COLORTERM=truecolor"}
		default:
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			s := prepare(t, c, l)
			end := make(chan struct{})
			s.setModel(func(turn) reply { return reply{thinking: end} })
			s.up()
			s.heard("constitution.prompt")
			s.held("busy-customised", pane.Busy, func() { close(end) })
			s.untilState(pane.Idle)
			s.keys(keys...)
			s.capture("idle-customised")
			s.wokenBy(s.sendNote)
		})
	}
}

// TestJobControl suspends and ends Claude Code.
func TestJobControl(t *testing.T) {
	s := prepare(t, subjectNamed("claude"), layout{folder: "project", worktree: "coder", trusted: true})
	s.up()
	s.heard("constitution.prompt")
	s.untilSettled()
	s.keys("C-z")
	s.untilSettled()
	s.keys("C-c", "C-c")
	s.untilState(pane.Dead)

	s.up()
	s.untilSettled()
	running := func() []string { return process.Leftovers(s.root, []string{"coder"}) }
	before := running()
	s.run(s.root, "", "swarmbox", "down")
	if after := running(); before == nil || after != nil {
		t.Errorf("before `down`: %q; after: %q", before, after)
	}
}

// wokenBy requires that act leads to one wake-up, and returns how long it took.
func (s *swarm) wokenBy(act func()) time.Duration {
	s.Helper()
	before, began := len(s.wakes()), time.Now()
	act()
	s.until("a wake-up", func() bool { return len(s.wakes()) > before })
	s.takeNote()
	s.untilState(pane.Idle)
	if n := len(s.wakes()) - before; n != 1 {
		s.Fatalf("%d wake-ups, want one", n)
	}
	return s.wakes()[before].Sub(began)
}

func (s *swarm) woken(name string) {
	s.Helper()
	s.untilSettled()
	s.capture(name)
	s.wokenBy(s.sendNote)
	s.Logf("%s: woken", name)
}

// held requires that mail waits while the client is in state, and that the
// client is woken after release.
func (s *swarm) held(name string, state pane.State, release func()) {
	s.Helper()
	s.untilState(state)
	before := len(s.wakes())
	s.sendNote()
	time.Sleep(dwell)
	if name != "copy mode" { // which no capture shows
		s.capture(name)
	}
	pane, report := s.pane(), s.report()
	if len(s.wakes()) != before || pane.State != state || report.Hold != pane.Detail || report.Tries != 0 {
		s.Fatalf("%s: not held: %+v, %+v\n%s", name, pane, report, s.tmux("capture-pane", "-p"))
	}
	s.wokenBy(release)
	s.Logf("%s: held (%s), then woken", name, report.Hold)
}

func (s *swarm) idle() {
	s.woken("idle")
	var took []time.Duration
	for range *rounds {
		s.untilSettled()
		took = append(took, s.wokenBy(s.sendNote).Round(time.Millisecond))
	}
	slices.Sort(took)
	s.Logf("idle: %d of %d submitted; from send to the model's request, median %v, worst %v",
		len(took), *rounds, took[len(took)/2], took[len(took)-1])
}

func (s *swarm) trustDialog() {
	s.until("the trust dialog", func() bool { return strings.Contains(s.pane().Detail, "folder-trust") })
	s.held("trust", pane.Dialog, func() { s.keys(s.trust...) })
}

// prompt has a person say text, to which the model gives this reply.
func (s *swarm) prompt(text string, r reply) {
	s.setModel(func(t turn) reply {
		if strings.Contains(t.said, text) && !strings.Contains(t.said, protocol.WakeText) && len(t.results) == 0 {
			return r
		}
		return reply{}
	})
	s.untilSettled()
	s.keys(text, "Enter")
	s.heard(text)
}

func (s *swarm) busy(name string, until func(end chan struct{}) reply) {
	end := make(chan struct{})
	s.prompt("be "+name, until(end))
	s.held(name, pane.Busy, func() { close(end) })
}

func (s *swarm) drafts() {
	for _, d := range []struct {
		name       string
		begin, end []string
		whole      string
	}{
		{"typing", []string{"fix the"}, []string{" bug"}, "fix the bug"},
		{"typing-at-start", []string{"tests", "C-a"}, []string{"run the "}, "run the tests"},
		{"typing-lines", []string{"one", "C-j"}, []string{"two"}, "one\ntwo"},
		{"typing-above", []string{"C-j", "C-j", "below", "Up", "Up"}, []string{"above"}, "above\n\nbelow"},
	} {
		s.untilSettled()
		s.keys(d.begin...)
		state := pane.Typing
		if (s.name == "gemini" || s.name+s.variant == "codex-shaded") && d.name == "typing-above" {
			// Its prompt has no frame here, so an empty line hides where it ends.
			state, d.name = pane.Unknown, "unknown-"+d.name
		}
		s.held(d.name, state, func() { s.keys(append(d.end, "Enter")...) })
		s.heard(d.whole)
	}
}

func (s *swarm) permissionDialog() {
	ask := s.ask
	if ask == nil {
		ask = s.shell
	}
	s.prompt("ask me", ask(`perl -e 'mkdir "approved"'`))
	s.until("the permission dialog", func() bool { return strings.Contains(s.pane().Detail, "permission") })
	s.held("permission", pane.Dialog, func() { s.keys("Escape") })
	if _, err := os.Stat(filepath.Join(s.worktree, "approved")); err == nil {
		s.Fatal("the dialog was approved")
	}
}

func (s *swarm) scrolled() {
	s.untilSettled()
	s.tmux("copy-mode")
	s.held("copy mode", pane.Scrolled, func() { s.tmux("send-keys", "-X", "cancel") })
	if s.paging {
		s.untilSettled()
		s.keys("PageUp")
		s.held("scrolled", pane.Scrolled, func() { s.keys("PageDown", "PageDown") })
	}
}

// leftover plays a daemon that died between the text and Enter.
func (s *swarm) leftover(name string) {
	s.untilSettled()
	s.keys(protocol.WakeText)
	s.until("the text", func() bool { return strings.Contains(s.pane().Detail, "wake-up is in the prompt") })
	s.woken(name)
}

// shellMode is where "!" leads: the client would run the text as a command.
func (s *swarm) shellMode() {
	s.untilSettled()
	s.keys("!")
	s.until("shell mode", func() bool { return s.pane().State != pane.Idle })
	leave := "BSpace"
	if s.name == "gemini" {
		leave = "Escape"
	}
	s.held("bang", s.pane().State, func() { s.keys(leave) })
}
