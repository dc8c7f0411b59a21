// Package pane tells what an agent is doing, from its tmux pane's screen and
// from what the kernel says about that pane's terminal. It types nothing.
//
// Look takes a Snapshot, and Judge, which is pure, turns it into a Verdict.
// Whatever is not recognised is never called idle.
package pane

import (
	"context"
	"time"

	"swarmbox/tmuxcli"
)

// A Role names an agent and its tmux session, as roles.tsv does.
type Role struct{ Name, Session, Agent string }

// A Snapshot is everything that one look at a role's pane found.
type Snapshot struct {
	tmuxcli.Capture
	Quiet time.Duration // since the window's last output; up to a second too long
	// Typed is what the caller has just put in the prompt. A command that is found
	// there at any other time is a person's draft.
	Typed string

	agent    string
	absent   State // NoTmux or Missing, if there is no pane to describe
	screen   screen
	terminal terminal
}

// A Status is what a role's agent is doing, as far as its pane shows.
type Status struct {
	State  State
	Detail string        // the state as a phrase, such as "waiting at a permission dialog"
	Quiet  time.Duration // as in a Snapshot
}

// Survey judges the roles' panes, by role name.
func Survey(ctx context.Context, server tmuxcli.Server, roles []Role) map[string]Status {
	statuses := make(map[string]Status, len(roles))
	for i, snapshot := range lookAll(ctx, server, roles) {
		verdict := Judge(snapshot)
		statuses[roles[i].Name] = Status{verdict.State, verdict.Detail, snapshot.Quiet}
	}
	return statuses
}

// Look takes a snapshot of one role's pane.
func Look(ctx context.Context, server tmuxcli.Server, role Role) Snapshot {
	return lookAll(ctx, server, []Role{role})[0]
}

// LookAgain takes a new snapshot of the same pane while the caller types into
// it. Quiet carries over, since the echo of that typing is no sign of work.
func (s Snapshot) LookAgain(ctx context.Context, server tmuxcli.Server) (Snapshot, error) {
	captures, err := server.Capture(ctx, s.ID)
	if err != nil {
		return Snapshot{absent: Missing}, err
	}
	next := newSnapshot(s.agent, captures[0])
	next.Quiet = s.Quiet
	next.Typed = s.Typed
	return next, nil
}

func lookAll(ctx context.Context, server tmuxcli.Server, roles []Role) []Snapshot {
	captures, err := captureAll(ctx, server, roles)
	if err != nil {
		captures, err = captureAll(ctx, server, roles) // a pane may have closed after it was listed
	}
	snapshots := make([]Snapshot, len(roles))
	for i, role := range roles {
		switch capture, found := captures[role.Session]; {
		case found:
			snapshots[i] = newSnapshot(role.Agent, capture)
		case err != nil || server.Socket == "":
			snapshots[i].absent = NoTmux
		default:
			snapshots[i].absent = Missing
		}
	}
	return snapshots
}

// captureAll captures the agent pane of each role's session, by session name.
func captureAll(ctx context.Context, server tmuxcli.Server, roles []Role) (map[string]tmuxcli.Capture, error) {
	if server.Socket == "" {
		return nil, nil
	}
	panes, err := server.AgentPanes(ctx)
	if err != nil {
		return nil, err
	}
	var sessions, ids []string
	for _, role := range roles {
		if id, ok := panes[role.Session]; ok {
			sessions = append(sessions, role.Session)
			ids = append(ids, id)
		}
	}
	captures, err := server.Capture(ctx, ids...)
	bySession := make(map[string]tmuxcli.Capture, len(captures))
	for i, capture := range captures {
		bySession[sessions[i]] = capture
	}
	return bySession, err
}

func newSnapshot(agent string, c tmuxcli.Capture) Snapshot {
	s := Snapshot{Capture: c, Quiet: max(time.Since(c.Activity), 0), agent: agent, screen: parseScreen(c)}
	if !c.Dead {
		s.terminal = inspect(c.TTY, c.PID)
	}
	return s
}

// Fingerprint is the same for two snapshots if nothing happened between them.
// It leaves out times of day, and the status lines under an agent's prompt
// unless the agent is busy: some clients show their progress only there.
func (s Snapshot) Fingerprint(state State) string {
	switch {
	case s.absent != "":
		return ""
	case state == Busy:
		return s.Title + withoutClocks(s.screen.rows)
	}
	return string(state) + withoutClocks(s.screen.rows[:s.screen.y+1])
}
