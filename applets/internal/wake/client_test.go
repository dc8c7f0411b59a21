package wake

import (
	"errors"
	"strings"
	"testing"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
)

const wakeText = protocol.WakeText

func TestAnIdleClientIsWoken(t *testing.T) {
	for name, c := range map[string]struct {
		width int
		flags []string
	}{
		"with a placeholder":          {80, nil},
		"with a clock":                {80, []string{"-clock"}},
		"that misses the first Enter": {80, []string{"-starved"}},
		"in a narrow pane":            {25, nil},
		"that is in no table":         {25, []string{"-plain"}},
		"in no table, with a clock":   {80, []string{"-plain", "-clock"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.session("coder", c.width, append(append([]string{standin}, c.flags...), "log")...)
			r.untilState(pane.Idle)
			r.send(Role{})
			r.wantLog(wakeText)
		})
	}
}

func TestAClientIsHeldUntilItIsIdle(t *testing.T) {
	for name, c := range map[string]struct {
		begin, end []string
		state      pane.State
		log        []string
	}{
		"busy":                   {[]string{"/busy", "Enter"}, []string{"C-g"}, pane.Busy, nil},
		"in a dialog":            {[]string{"/dialog", "Enter"}, []string{"C-g"}, pane.Dialog, nil},
		"half typed":             {[]string{"fix"}, []string{" it", "Enter"}, pane.Typing, []string{"fix it"}},
		"at the start of a text": {[]string{"bug", "C-a"}, []string{"a ", "Enter"}, pane.Typing, []string{"a bug"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run(standin, "log")
			r.untilState(pane.Idle)
			r.keys(c.begin...)
			r.untilState(c.state)
			r.send(Role{Agent: "codex"})
			r.until("the hold", func() bool { return r.reported().Hold == r.survey().Detail })
			r.keys(c.end...)
			r.wantLog(append(c.log, wakeText)...)
		})
	}
}

func TestAScrolledPaneIsHeld(t *testing.T) {
	r := newRig(t)
	r.run(standin, "log")
	r.untilState(pane.Idle)
	r.tmux("copy-mode", "-t", "=coder:")
	r.send(Role{})
	r.untilHeld("scrolled back")
	r.keys("-X", "cancel")
	r.wantLog(wakeText)
}

func TestAStartingClientFindsNothingTypedAhead(t *testing.T) {
	r := newRig(t)
	r.run(standin, "-load", "loaded", "log")
	r.send(Role{Agent: "codex"})
	r.until("a hold", func() bool { return r.reported().Hold != "" })
	if screen := r.screen(); screen != "" {
		t.Errorf("the terminal echoed %q", screen)
	}
	r.write("loaded", "")
	r.wantLog(wakeText)
}

func TestAWakeUpLeftInThePromptIsSubmitted(t *testing.T) {
	r := newRig(t)
	r.run(standin, "log")
	r.untilState(pane.Idle)
	r.keys("-l", wakeText)
	r.untilShown(wakeText)
	r.send(Role{})
	r.wantLog(wakeText)
}

// look waits for an idle pane, as the Waker would before it types.
func (r *rig) look() (seen pane.Snapshot, v pane.Verdict) {
	r.until("an idle pane", func() bool {
		seen = pane.Look(r.Context(), r.server, pane.Role{Session: "coder"})
		v = pane.Judge(seen)
		return v.State == pane.Idle
	})
	seen.Typed = wakeText
	return seen, v
}

func TestADraftBegunAfterTheLookIsKept(t *testing.T) {
	r := newRig(t)
	r.run(standin, "log")
	seen, v := r.look()
	// With the cursor back where it was, tmux's own check lets the paste through.
	r.keys("mine", "C-a")
	r.until("the cursor's return", func() bool {
		now := pane.Look(r.Context(), r.server, pane.Role{Session: "coder"})
		return now.CursorX == seen.CursorX && strings.Contains(r.screen(), "mine")
	})
	if err := submit(t.Context(), r.server, seen, v); !errors.Is(err, errInterrupted) {
		t.Fatalf("submit returned %v, want %v", err, errInterrupted)
	}
	r.keys("Enter")
	r.wantLog("mine")
}

func TestADialogOpenedAfterTheLookIsNotAnswered(t *testing.T) {
	r := newRig(t)
	r.run(standin, "log")
	seen, v := r.look()
	r.keys("/dialog", "Enter")
	r.untilState(pane.Dialog)
	if err := submit(t.Context(), r.server, seen, v); err == nil {
		t.Error("submit reported success")
	}
	r.keys("C-g", "next", "Enter")
	r.wantLog("next")
}
