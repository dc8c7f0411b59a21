package wake

import (
	"context"
	"errors"
	"time"

	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

// A paneAgent is a role's agent in its tmux pane.
type paneAgent struct {
	role Role

	picture   string    // what the last look showed, but for clocks
	pictureAt time.Time // since when
	shown     int       // how many files waited when a shell was last told
	probedAt  time.Time
}

func (p *paneAgent) wake(ctx context.Context, c call, owed func() bool) (bool, hold) {
	server := tmuxcli.Server{Socket: p.role.Socket()}
	seen := lookAll(ctx, server, []Role{p.role})[0]
	v := judge(seen)
	if v.state != Shell {
		p.shown = 0
	}
	if v.state == NoTmux || v.state == Missing || v.state == Dead {
		return false, hold{reason: v.detail}
	}

	typing := p.role.How != protocol.WakeMessage && p.role.How != protocol.WakeBell
	if v.state == Shell && typing && c.idleFor == 0 && max(c.waiting, 1) > p.shown {
		// Output, not input: a person sees it, and the shell never does.
		if show(seen.TTY, "\r\n"+protocol.WakeText+"\r\n") == nil {
			p.shown = max(c.waiting, 1)
		}
	}
	still := p.stillFor(seen, time.Now())
	switch {
	case typing && v.state != Idle:
		return false, hold{reason: v.detail}
	case still < c.idleFor:
		return false, hold{"the screen is still changing", c.idleFor - still}
	case typing && still < v.still:
		return false, hold{"the screen is still changing", v.still - still}
	case typing && v.entry == probe && time.Since(p.probedAt) < probeGap:
		return false, hold{reason: errNotReading.Error()}
	case !owed():
		return false, hold{}
	}

	var err error
	switch p.role.How {
	case protocol.WakeBell:
		err = show(seen.TTY, "\a")
	case protocol.WakeMessage:
		var people int
		if people, err = server.Announce(ctx, p.role.Session, protocol.WakeText); err == nil && people == 0 {
			err = errors.New("nobody is attached to see the message")
		}
	default:
		if err = submit(ctx, server, seen, v); errors.Is(err, errNotReading) {
			p.probedAt = time.Now()
		} else if err != nil && !errors.Is(err, tmuxcli.ErrChanged) {
			// Text may be on its way to a slow client, and must not be sent twice.
			p.role.Log("waking %s: %v", p.role.Name, err)
			return errors.Is(err, errNoEcho), hold{err.Error(), slowestLook}
		}
	}
	if err != nil {
		return false, hold{reason: err.Error()}
	}
	return true, hold{}
}

// stillFor returns how long the pane is known to have shown the same thing.
// tmux's account answers at the first look, but a clock or a neighbouring pane
// resets it, so successive looks are compared as well.
func (p *paneAgent) stillFor(seen sight, now time.Time) time.Duration {
	if picture := seen.screen.picture(); picture != p.picture {
		p.picture, p.pictureAt = picture, now
	}
	return max(now.Sub(p.pictureAt), now.Sub(seen.Activity)-time.Second)
}
