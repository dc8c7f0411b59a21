package wake

import (
	"cmp"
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

const (
	echoTimeout    = 3 * time.Second        // for a client to show a paste
	stopTimeout    = time.Second            // for a begun wake-up to finish after Stop
	secondEnterGap = 500 * time.Millisecond // before Enter is pressed again
)

var (
	errNoEcho      = errors.New("the text did not appear in the prompt, so Enter was not pressed")
	errInterrupted = errors.New("somebody typed at the same moment, so the text was taken back")
)

// submit gets seen.Typed submitted in a pane that was judged Idle.
func submit(ctx context.Context, server tmuxcli.Server, seen pane.Snapshot, v pane.Verdict) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Stopping midway would leave the text in the prompt, so it gets time to finish.
	begun, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, giveUp) })()

	switch v.Entry {
	case pane.Line:
		return sendLine(begun, server, seen, v)
	case pane.Paste:
		if err := server.Paste(begun, seen.Capture, seen.Typed); err != nil {
			return err
		}
	}
	return pressEnter(begun, server, seen)
}

// sendLine types the text and Enter for a program that reads lines, after a
// second look if the verdict asks for one.
func sendLine(ctx context.Context, server tmuxcli.Server, seen pane.Snapshot, v pane.Verdict) error {
	if v.Settle > 0 {
		time.Sleep(v.Settle)
		now, err := seen.LookAgain(ctx, server)
		if err != nil || pane.Judge(now) != v {
			return tmuxcli.ErrChanged
		}
	}
	return server.Type(ctx, seen.Capture, seen.Typed+"\n")
}

// pressEnter does so straight after a look that shows our text alone in the
// prompt, and watches the text leave. A client that is short of CPU may take
// Enter for the end of the paste. Its cursor then moves, and it gets another.
func pressEnter(ctx context.Context, server tmuxcli.Server, seen pane.Snapshot) error {
	var appeared time.Time
	pressedAt := -1 // the cursor's column at the last Enter
	mixedLooks := 0
	for began := time.Now(); time.Since(began) < echoTimeout; {
		now, err := seen.LookAgain(ctx, server)
		v := pane.Judge(now)
		ours := v.State == pane.Idle && v.Entry == pane.Enter
		pause := max(time.Since(began)/8, 2*time.Millisecond)
		switch {
		case pressedAt >= 0 && !ours:
			return nil
		case err != nil:
			return err
		case ours && now.CursorX != pressedAt:
			appeared = cmp.Or(appeared, time.Now())
			if pressedAt >= 0 {
				v.Settle = secondEnterGap
			}
			if wait := v.Settle - time.Since(appeared); wait > 0 {
				pause = wait
				break
			}
			err := server.Type(ctx, now.Capture, "\n")
			if errors.Is(err, tmuxcli.ErrChanged) {
				break
			}
			if err != nil {
				return err
			}
			pressedAt = now.CursorX
			appeared = time.Time{}
			pause = 20 * time.Millisecond
		case v.Mixed && mixedLooks < 2:
			// One look may catch a placeholder that is half painted over.
			mixedLooks++
			pause = 50 * time.Millisecond
		case v.Mixed:
			if server.Press(ctx, now.Capture, cmp.Or(v.Erase, '\x7f'), len(seen.Typed)) == nil {
				return errInterrupted
			}
		}
		time.Sleep(pause)
	}
	if pressedAt >= 0 {
		return nil
	}
	return errNoEcho
}
