package health

import (
	"testing"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// The stalls that take minutes to come about; the stories cover the rest.
func TestAgentStalls(t *testing.T) {
	now := time.Now()
	o := &Snapshot{proj: &project.Project{Root: t.TempDir()}, now: now}
	working := func(state pane.State, age, quiet time.Duration, forwarded string) Role {
		return Role{Agent: state, pane: pane.Status{Quiet: quiet}, Current: &Work{Since: now.Add(-age)}, work: &queue.Work{Forwarded: forwarded}}
	}
	held := func(state pane.State, age time.Duration) Role {
		return Role{Agent: state, Waiting: 1, waitingSince: now.Add(-age), Wake: protocol.WakeReport{Hold: "why", Since: now.Add(-age)}}
	}
	frozen := func(r Role) Role {
		r.Wake.Frozen = true
		return r
	}
	for name, c := range map[string]struct {
		role Role
		want Kind
	}{
		"at a dialog with no mail":    {Role{Agent: pane.Dialog}, AtDialog},
		"at a shell":                  {Role{Agent: pane.Shell}, AgentGone},
		"woken in vain":               {Role{Agent: pane.Idle, Waiting: 1, Wake: protocol.WakeReport{Tries: 6, Stuck: true}}, WakeUpsUsedUp},
		"half typed for a moment":     {held(pane.Typing, time.Second), ""},
		"half typed and left":         {held(pane.Typing, time.Hour), WakeHeld},
		"held on another machine":     {held(remote, time.Hour), WakeHeld},
		"busy with a person's task":   {held(pane.Busy, time.Hour), ""},
		"frozen, and read as busy":    {frozen(held(pane.Busy, time.Hour)), WakeHeld},
		"frozen with a reminder held": {frozen(working(pane.Typing, time.Hour, time.Hour, "")), WakeHeld},
		"no agent yet":                {held(pane.NoTmux, time.Second), ""},
		"no agent at all":             {held(pane.NoTmux, time.Hour), AgentGone},
		"working for hours":           {working(pane.Busy, 3*time.Hour, 0, ""), ""},
		"idle between two steps":      {working(pane.Idle, 10*time.Minute, 5*time.Second, ""), ""},
		"idle for good":               {working(pane.Idle, 10*time.Minute, time.Minute, ""), IdleWithWork},
		"idle beside a ticking clock": {working(pane.Idle, time.Hour, time.Second, ""), IdleWithWork},
		"about to complete":           {working(pane.Busy, time.Minute, 0, "id"), ""},
		"forwarded and stopped":       {working(pane.Idle, time.Minute, 0, "id"), NotCompleted},
		"headless, still running":     {working(Headless, time.Hour, 0, "id"), ""},
	} {
		if got := o.agentStall(&c.role).Kind; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
