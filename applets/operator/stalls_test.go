package operator

import (
	"testing"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// The stalls that take minutes to come about; the stories cover the rest.
func TestAgentStalls(t *testing.T) {
	now := time.Now()
	o := &overview{project: &queue.Project{Root: t.TempDir()}, now: now}
	working := func(state pane.State, age, quiet time.Duration, forwarded string) roleFact {
		return roleFact{Agent: state, pane: pane.Status{Quiet: quiet}, Current: &workFact{Since: now.Add(-age)}, work: &queue.Work{Forwarded: forwarded}}
	}
	held := func(state pane.State, age time.Duration) roleFact {
		return roleFact{Agent: state, Waiting: 1, waitingSince: now.Add(-age), Wake: protocol.WakeReport{Hold: "why", Since: now.Add(-age)}}
	}
	frozen := func(r roleFact) roleFact {
		r.Wake.Frozen = true
		return r
	}
	for name, c := range map[string]struct {
		role roleFact
		want stallKind
	}{
		"at a dialog with no mail":    {roleFact{Agent: pane.Dialog}, atDialog},
		"at a shell":                  {roleFact{Agent: pane.Shell}, agentGone},
		"woken in vain":               {roleFact{Agent: pane.Idle, Waiting: 1, Wake: protocol.WakeReport{Tries: 6, Stuck: true}}, wakeUsedUp},
		"half typed for a moment":     {held(pane.Typing, time.Second), ""},
		"half typed and left":         {held(pane.Typing, time.Hour), wakeHeld},
		"held on another machine":     {held(remote, time.Hour), wakeHeld},
		"busy with a person's task":   {held(pane.Busy, time.Hour), ""},
		"frozen, and read as busy":    {frozen(held(pane.Busy, time.Hour)), wakeHeld},
		"frozen with a reminder held": {frozen(working(pane.Typing, time.Hour, time.Hour, "")), wakeHeld},
		"no agent yet":                {held(pane.NoTmux, time.Second), ""},
		"no agent at all":             {held(pane.NoTmux, time.Hour), agentGone},
		"working for hours":           {working(pane.Busy, 3*time.Hour, 0, ""), ""},
		"idle between two steps":      {working(pane.Idle, 10*time.Minute, 5*time.Second, ""), ""},
		"idle for good":               {working(pane.Idle, 10*time.Minute, time.Minute, ""), idleInProcess},
		"idle beside a ticking clock": {working(pane.Idle, time.Hour, time.Second, ""), idleInProcess},
		"about to complete":           {working(pane.Busy, time.Minute, 0, "id"), ""},
		"forwarded and stopped":       {working(pane.Idle, time.Minute, 0, "id"), notCompleted},
		"headless, still running":     {working(headless, time.Hour, 0, "id"), ""},
	} {
		if got := o.agentStall(&c.role).Kind; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
