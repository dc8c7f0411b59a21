package operator

import (
	"testing"
	"time"

	"swarmbox/applets/internal/wake"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// The stalls that take minutes to come about; the stories cover the rest.
func TestAgentStalls(t *testing.T) {
	now := time.Now()
	o := &overview{project: &queue.Project{Root: t.TempDir()}, now: now}
	working := func(state wake.State, age, quiet time.Duration, forwarded string) roleFact {
		return roleFact{Agent: state, pane: wake.Pane{Quiet: quiet}, Current: &workFact{Since: now.Add(-age)}, work: &queue.Work{Forwarded: forwarded}}
	}
	held := func(state wake.State, age time.Duration) roleFact {
		return roleFact{Agent: state, Waiting: 1, waitingSince: now.Add(-age), Wake: protocol.WakeReport{Hold: "why", Since: now.Add(-age)}}
	}
	for name, c := range map[string]struct {
		role roleFact
		want stallKind
	}{
		"at a dialog with no mail":    {roleFact{Agent: wake.Dialog}, atDialog},
		"at a shell":                  {roleFact{Agent: wake.Shell}, agentGone},
		"woken in vain":               {roleFact{Agent: wake.Idle, Waiting: 1, Wake: protocol.WakeReport{Tries: 6, Stuck: true}}, wakeUsedUp},
		"half typed for a moment":     {held(wake.Typing, time.Second), ""},
		"half typed and left":         {held(wake.Typing, time.Hour), wakeHeld},
		"held on another machine":     {held(remote, time.Hour), wakeHeld},
		"busy with a person's task":   {held(wake.Busy, time.Hour), ""},
		"no agent yet":                {held(wake.NoTmux, time.Second), ""},
		"no agent at all":             {held(wake.NoTmux, time.Hour), agentGone},
		"working for hours":           {working(wake.Busy, 3*time.Hour, 0, ""), ""},
		"idle between two steps":      {working(wake.Idle, 10*time.Minute, 5*time.Second, ""), ""},
		"idle for good":               {working(wake.Idle, 10*time.Minute, time.Minute, ""), idleInProcess},
		"idle beside a ticking clock": {working(wake.Idle, time.Hour, time.Second, ""), idleInProcess},
		"about to complete":           {working(wake.Busy, time.Minute, 0, "id"), ""},
		"forwarded and stopped":       {working(wake.Idle, time.Minute, 0, "id"), notCompleted},
		"headless, still running":     {working(headless, time.Hour, 0, "id"), ""},
	} {
		if got := o.agentStall(&c.role).Kind; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
