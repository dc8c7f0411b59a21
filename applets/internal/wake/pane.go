package wake

import (
	"context"
	"errors"
	"time"

	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

// How long to wait after text that was not taken. A paste may still be on its
// way to a slow client, and is submitted as soon as it shows.
const (
	probeGap = time.Second
	pasteGap = 20 * time.Second
)

// A paneAgent is a role's agent in its tmux pane.
type paneAgent struct {
	role Role

	picture   string    // what the last look showed, but for clocks
	pictureAt time.Time // since when

	shown   int // how many files had come when a shell was last shown the text
	shownAt time.Time

	failure error // of the last try, whose like is not made again before retryAt
	retryAt time.Time
}

func (p *paneAgent) wake(ctx context.Context, c call, owed func() bool) (bool, hold) {
	server := tmuxcli.Server{Socket: p.role.Socket()}
	seen := lookAll(ctx, server, []Role{p.role})[0]
	v := judge(seen)
	if v.state == NoTmux || v.state == Missing || v.state == Dead {
		return false, hold{reason: v.detail}
	}

	typing := p.role.How != protocol.WakeMessage && p.role.How != protocol.WakeBell
	if v.state == Shell && typing && c.idleFor == 0 {
		p.tellShell(seen, c)
	}
	still := p.stillFor(seen, v.state, time.Now())
	switch {
	case typing && v.state != Idle:
		return false, hold{reason: v.detail}
	case still < c.idleFor:
		return false, hold{"the screen is still changing", c.idleFor - still}
	case typing && still < v.still:
		return false, hold{"the screen is still changing", v.still - still}
	case typing && (v.entry == probe || v.entry == paste) && time.Now().Before(p.retryAt):
		return false, hold{reason: p.failure.Error()}
	case !owed():
		return false, hold{}
	}

	if err := p.give(ctx, server, seen, v); err != nil {
		return false, hold{reason: err.Error()}
	}
	return true, hold{}
}

// tellShell prints the text for a person at a shell, once for each burst of
// mail. It is no wake-up: an agent that is started there later still gets one.
func (p *paneAgent) tellShell(seen sight, c call) {
	if c.arrivals == p.shown || time.Since(p.shownAt) < firstGap && p.shownAt.After(c.moved) {
		return
	}
	if show(seen.TTY, "\r\n"+protocol.WakeText+"\r\n") == nil {
		p.shown, p.shownAt = c.arrivals, time.Now()
	}
}

// give wakes the agent in the role's way.
func (p *paneAgent) give(ctx context.Context, server tmuxcli.Server, seen sight, v verdict) error {
	switch p.role.How {
	case protocol.WakeBell:
		return show(seen.TTY, "\a")
	case protocol.WakeMessage:
		people, err := server.Announce(ctx, p.role.Session, protocol.WakeText)
		if err == nil && people == 0 {
			return errors.New("nobody is attached to see the message")
		}
		return err
	}
	err := submit(ctx, server, seen, v)
	switch {
	case err == nil, errors.Is(err, tmuxcli.ErrChanged):
	case errors.Is(err, errNotReading):
		p.failure, p.retryAt = err, time.Now().Add(probeGap)
	default:
		p.role.Log("waking %s: %v", p.role.Name, err)
		p.failure, p.retryAt = err, time.Now().Add(pasteGap)
	}
	return err
}

// stillFor returns how long the pane is known to have shown the same thing.
// tmux's account answers at the first look, but a clock or a neighbouring pane
// resets it, so successive looks are compared as well.
func (p *paneAgent) stillFor(seen sight, state State, now time.Time) time.Duration {
	if picture := string(state) + seen.screen.picture(); picture != p.picture {
		p.picture, p.pictureAt = picture, now
	}
	return max(now.Sub(p.pictureAt), now.Sub(seen.Activity)-time.Second)
}
