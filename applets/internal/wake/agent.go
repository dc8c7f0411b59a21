package wake

import (
	"context"
	"errors"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

// pasteGap is how long to wait after a paste that failed. It may still be on
// its way to a slow client, and is submitted as soon as it shows.
const pasteGap = 20 * time.Second

// A paneAgent is a role's agent in its tmux pane.
type paneAgent struct {
	role Role

	fingerprint string    // of the last snapshot
	changedAt   time.Time // when it last differed from the one before

	shown   int // how many files had come when a shell was last shown the text
	shownAt time.Time

	failure error // of the last try; nothing is pasted again before retryAt
	retryAt time.Time
}

func (p *paneAgent) wake(ctx context.Context, a attempt, owed func() bool) (bool, hold) {
	server := tmuxcli.Server{Socket: p.role.Socket()}
	seen := pane.Look(ctx, server, pane.Role{Session: p.role.Session, Agent: p.role.Agent})
	v := pane.Judge(seen)
	if v.State == pane.NoTmux || v.State == pane.Missing || v.State == pane.Dead {
		return false, hold{reason: v.Detail}
	}

	typing := p.role.How != protocol.WakeMessage && p.role.How != protocol.WakeBell
	if v.State == pane.Shell && typing && a.idleFor == 0 {
		p.tellShell(seen, a)
	}
	still := p.stillFor(seen, v.State)
	needed := a.idleFor
	if typing {
		needed = max(needed, v.Still)
	}
	switch {
	case typing && v.Script && a.working:
		// A script may work in silence for as long as it likes.
		return false, hold{reason: v.Detail}
	case typing && v.State != pane.Idle:
		return false, hold{reason: v.Detail, still: still}
	case still < needed:
		return false, hold{reason: "the screen is still changing", ends: needed - still}
	case typing && v.Entry == pane.Paste && time.Now().Before(p.retryAt):
		return false, hold{reason: p.failure.Error(), still: still}
	case !owed():
		return false, hold{}
	}

	seen.Typed = protocol.WakeText
	if a.reminds {
		seen.Typed = protocol.ReminderText
	}
	if err := p.give(ctx, server, seen, v); err != nil {
		return false, hold{reason: err.Error(), still: still}
	}
	return true, hold{}
}

// tellShell prints the text for a person at a shell, once for each burst of
// mail. It is no wake-up: an agent that is started there later still gets one.
func (p *paneAgent) tellShell(seen pane.Snapshot, a attempt) {
	sameBurst := time.Since(p.shownAt) < firstGap && p.shownAt.After(a.moved)
	if a.arrivals == p.shown || sameBurst {
		return
	}
	if seen.Print("\r\n"+protocol.WakeText+"\r\n") == nil {
		p.shown = a.arrivals
		p.shownAt = time.Now()
	}
}

// give wakes the agent in the role's way.
func (p *paneAgent) give(ctx context.Context, server tmuxcli.Server, seen pane.Snapshot, v pane.Verdict) error {
	switch p.role.How {
	case protocol.WakeBell:
		return seen.Print("\a")
	case protocol.WakeMessage:
		return server.Announce(ctx, seen.ID, seen.Typed)
	}
	err := submit(ctx, server, seen, v)
	if err != nil && !errors.Is(err, tmuxcli.ErrChanged) {
		p.role.Log("waking %s: %v", p.role.Name, err)
		p.failure = err
		p.retryAt = time.Now().Add(pasteGap)
	}
	return err
}

// stillFor returns how long the pane is known to have shown the same thing.
// tmux's own account answers at the first look, but a clock or a neighbouring
// pane resets it, so successive looks are compared as well.
func (p *paneAgent) stillFor(seen pane.Snapshot, state pane.State) time.Duration {
	if fingerprint := seen.Fingerprint(state); fingerprint != p.fingerprint {
		p.fingerprint = fingerprint
		p.changedAt = time.Now()
	}
	return max(time.Since(p.changedAt), seen.Quiet-time.Second)
}
