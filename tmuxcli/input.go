package tmuxcli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// ErrChanged says that a pane was no longer as captured, and got no input.
var ErrChanged = errors.New("the pane changed")

// Paste gives text to the pane as a paste, which is bracketed if its program
// asked for that: a client then takes none of it for a key.
func (s Server) Paste(ctx context.Context, seen Capture, text string) error {
	return s.input(ctx, seen, text, "-p")
}

// Type gives text to the pane as keys, with Enter for each newline.
func (s Server) Type(ctx context.Context, seen Capture, text string) error {
	return s.input(ctx, seen, text, "")
}

// Press gives the pane a control character, such as DEL, so many times. From
// 3.7 tmux spells those out in a buffer's text, but not in the separator that it
// puts for each newline.
func (s Server) Press(ctx context.Context, seen Capture, key byte, times int) error {
	return s.input(ctx, seen, strings.Repeat("\n", times), fmt.Sprintf(`-s "\%03o"`, key))
}

// input goes through a buffer because synchronize-panes would spread
// send-keys to other panes. The server itself makes the last check, with no
// output read in between: it is the same process, alive (a paste into a dead
// pane crashes tmux 3.3a), in no mode, and the cursor has not moved.
func (s Server) input(ctx context.Context, seen Capture, text, flags string) error {
	buffer := fmt.Sprintf("swarmbox-%d-%s", os.Getpid(), strings.TrimPrefix(seen.ID, "%"))
	unchanged := fmt.Sprintf("#{==:#{pane_pid} #{pane_dead} #{pane_in_mode} #{cursor_x} #{cursor_y},%d 0 0 %d %d}",
		seen.PID, seen.CursorX, seen.CursorY)
	out, err := s.run(ctx,
		command{"set-buffer", "-b", buffer, "--", text},
		command{"if-shell", "-F", "-t", seen.ID, unchanged,
			fmt.Sprintf("paste-buffer %s -d -b %s -t '%s'", flags, buffer, seen.ID),
			fmt.Sprintf("delete-buffer -b %s ; display-message -p changed", buffer)})
	if err == nil && out != "" {
		return ErrChanged
	}
	return err
}

// Announce shows text on the status line of everyone who is attached to the
// pane's session. It fails if nobody is.
func (s Server) Announce(ctx context.Context, pane, text string) error {
	out, err := s.run(ctx, command{"list-clients", "-t", pane, "-F", "#{version} #{client_name}"})
	if err != nil {
		return err
	}
	var commands []command
	for line := range strings.Lines(out) {
		version, client, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.HasPrefix(version, "3.2") {
			// Its -c takes no argument. A caller that seems to be in the pane reaches
			// whoever was last active in that session.
			inPane := options{env: []string{"TMUX_PANE=" + pane}}
			_, err := s.runWith(ctx, inPane, command{"display-message", literal(text)})
			return err
		}
		commands = append(commands, command{"display-message", "-c", client, literal(text)})
	}
	if len(commands) == 0 {
		return errors.New("nobody is attached to see the message")
	}
	_, err = s.run(ctx, commands...)
	return err
}
