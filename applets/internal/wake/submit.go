package wake

import (
	"cmp"
	"context"
	"errors"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/tmuxcli"
)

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
