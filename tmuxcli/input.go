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

// Type gives text to the pane as plain bytes, with Enter for each newline.
func (s Server) Type(ctx context.Context, seen Capture, text string) error {
	return s.input(ctx, seen, text, "")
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

// Announce shows text on the status line of everyone attached to the session,
// and returns how many they are.
func (s Server) Announce(ctx context.Context, session, text string) (int, error) {
	out, err := s.run(ctx, command{"list-clients", "-t", exactly(session), "-F", "#{client_name}"})
	if err != nil {
		return 0, err
	}
	var commands []command
	for client := range strings.FieldsSeq(out) {
		commands = append(commands, command{"display-message", "-c", client, strings.ReplaceAll(text, "#", "##")})
	}
	if len(commands) == 0 {
		return 0, nil
	}
	_, err = s.run(ctx, commands...)
	return len(commands), err
}
