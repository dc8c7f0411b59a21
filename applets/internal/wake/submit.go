package wake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

const (
	echoPatience  = 3 * time.Second        // for a client to show a paste
	stopPatience  = time.Second            // for a begun wake-up to finish after Stop
	starvedSettle = 500 * time.Millisecond // before a second Enter
	takePatience  = 200 * time.Millisecond // for a polling program to read
)

var (
	errNotReading  = errors.New("running, and not reading its terminal")
	errNoEcho      = errors.New("the text did not appear in the prompt, so Enter was not pressed")
	errInterrupted = errors.New("somebody typed at the same moment, so the text was taken back")
)

// submit gets the wake-up text submitted in a pane that was judged Idle.
func submit(ctx context.Context, server tmuxcli.Server, seen sight, v verdict) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Stopping midway would leave the text in the prompt.
	begun, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, giveUp) })()

	switch v.entry {
	case line:
		return server.Type(begun, seen.Capture, protocol.WakeText+"\n")
	case probe:
		return offer(begun, server, seen)
	case paste:
		if err := server.Paste(begun, seen.Capture, protocol.WakeText); err != nil {
			return err
		}
	}
	return confirm(begun, server, seen)
}

// confirm presses Enter straight after a look that shows our text alone in the
// prompt, and watches the text leave. A starved client may take Enter for the
// end of the paste and start a new line: only that earns it another.
func confirm(ctx context.Context, server tmuxcli.Server, seen sight) error {
	var appeared time.Time
	pressedAt, mixedLooks := -1, 0 // the cursor's column at the last Enter
	for began := time.Now(); time.Since(began) < echoPatience; {
		now, err := lookAgain(ctx, server, seen)
		v := judge(now)
		ours := err == nil && v.state == Idle && v.entry == enter
		pause := max(time.Since(began)/8, 2*time.Millisecond)
		switch {
		case pressedAt >= 0 && !ours:
			return nil
		case err != nil:
			return err
		case ours && now.CursorX != pressedAt:
			if appeared.IsZero() {
				appeared = time.Now()
			}
			if pressedAt >= 0 {
				v.settle = starvedSettle
			}
			if wait := v.settle - time.Since(appeared); wait > 0 {
				pause = wait
			} else if err := server.Type(ctx, now.Capture, "\n"); err == nil {
				pressedAt, appeared, pause = now.CursorX, time.Time{}, 20*time.Millisecond
			} else if !errors.Is(err, tmuxcli.ErrChanged) {
				return err
			}
		case v.mixed:
			// One look may catch a placeholder that is half painted over.
			if mixedLooks++; mixedLooks < 3 {
				pause = 50 * time.Millisecond
			} else if server.Type(ctx, now.Capture, strings.Repeat(cmp.Or(v.erase, "\x7f"), len(protocol.WakeText))) == nil {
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

func lookAgain(ctx context.Context, server tmuxcli.Server, seen sight) (sight, error) {
	captures, err := server.Capture(ctx, seen.ID)
	if err != nil {
		return sight{absent: Missing}, err
	}
	return see(seen.agent, captures[0]), nil
}

// offer wakes a program that waits for a line in poll(2), where it cannot be
// told from one that waits for something else. The end-of-file key after the
// text makes the kernel hand it over with no Enter. If nobody takes it, it is
// withdrawn: no Enter is ever left for whatever reads next.
func offer(ctx context.Context, server tmuxcli.Server, seen sight) error {
	if err := server.Type(ctx, seen.Capture, protocol.WakeText+string(seen.terminal.eof)); err != nil {
		return err
	}
	for began := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		now, err := lookAgain(ctx, server, seen)
		if err != nil {
			return errors.Join(err, discardInput(seen.TTY))
		}
		if now.Dead || !now.terminal.lineMode {
			return tmuxcli.ErrChanged // a client took over; the next look finds any text it kept
		}
		// Until its echo shows, the text may not have reached the terminal at all.
		upToCursor := joined(now.screen.rows[:now.screen.y+1])
		echoed := strings.Contains(upToCursor, squeeze(protocol.WakeText)) && now.screen.picture() != seen.screen.picture()
		switch waited := time.Since(began); {
		case echoed && !now.terminal.unread && waited < echoPatience:
			if err := server.Type(ctx, now.Capture, "\n"); !errors.Is(err, tmuxcli.ErrChanged) {
				return err
			}
		case echoed && waited > takePatience, waited > echoPatience:
			if err := discardInput(seen.TTY); err != nil {
				return err
			}
			if now.CursorX == 0 || !strings.HasSuffix(upToCursor, squeeze(protocol.WakeText)) {
				return errNotReading
			}
			// Rub out the echo too, or the line would look half typed from now on.
			up := strings.Repeat("\x1b[A", (seen.CursorX+len(protocol.WakeText)-1)/max(seen.Width, 1))
			return cmp.Or(show(seen.TTY, fmt.Sprintf("%s\x1b[%dG\x1b[J", up, seen.CursorX+1)), errNotReading)
		}
	}
}
