package tmuxcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// roleOption is the pane option that marks the pane of a session's agent.
const roleOption = "@swarmbox_role"

// A Slot is a pane as a launcher sees it.
type Slot struct {
	ID      string
	Session string
	Role    string // the value of roleOption, if it has one
	Dead    bool
}

func (s Server) list(ctx context.Context) (slots []Slot, err error) {
	const format = "#{pane_id} #{pane_dead} #{" + roleOption + "} #{session_name}"
	out, err := s.run(ctx, command{"list-panes", "-a", "-F", format})
	for line := range strings.Lines(out) {
		if f := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4); len(f) == 4 {
			slots = append(slots, Slot{ID: f[0], Dead: f[1] == "1", Role: f[2], Session: f[3]})
		}
	}
	return slots, err
}

// Slots lists every pane. A server that is not running has none.
func (s Server) Slots(ctx context.Context) ([]Slot, error) {
	if _, err := os.Stat(s.Socket); err != nil {
		return nil, nil
	}
	slots, err := s.list(ctx)
	// A socket outlives its server, which then refuses the call at once.
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		return nil, nil
	}
	return slots, err
}

// AgentPanes returns the id of each session's agent pane, by session name: the
// pane that carries roleOption, else the oldest. Ids outlast the splitting,
// swapping and renumbering that change a pane's index.
func (s Server) AgentPanes(ctx context.Context) (map[string]string, error) {
	slots, err := s.list(ctx)
	return chooseAgentPanes(slots), err
}

func chooseAgentPanes(slots []Slot) map[string]string {
	// Ids count up from %0.
	slices.SortFunc(slots, func(a, b Slot) int { return cmp.Or(len(a.ID)-len(b.ID), strings.Compare(a.ID, b.ID)) })
	ids, tagged := map[string]string{}, map[string]bool{}
	for _, slot := range slots {
		if ids[slot.Session] == "" || slot.Role != "" && !tagged[slot.Session] {
			ids[slot.Session] = slot.ID
			tagged[slot.Session] = slot.Role != ""
		}
	}
	return ids
}

// A Capture is one pane at one instant.
type Capture struct {
	ID, TTY, Title   string
	PID              int // of the pane's first process
	Dead             bool
	InMode           bool // copy mode or another of tmux's own modes has the keys
	InputOff         bool
	Alternate        bool // a full-screen program has the alternate screen
	CursorShown      bool
	CursorX, CursorY int
	Width            int
	Activity         time.Time // the window's last output, rounded down to a second
	Rows             []string  // the visible rows, with their SGR sequences
}

const captureFormat = "#{pane_id} #{pane_pid} #{pane_dead} #{pane_in_mode} #{pane_input_off} #{alternate_on} " +
	"#{cursor_flag} #{cursor_x} #{cursor_y} #{pane_width} #{pane_height} #{window_activity} #{pane_tty} #{pane_title}"

// Capture reads the panes. It fails if any is gone.
func (s Server) Capture(ctx context.Context, ids ...string) ([]Capture, error) {
	var all []Capture
	for chunk := range slices.Chunk(ids, perCall) {
		captures, err := s.captureInOneCall(ctx, chunk)
		if err != nil {
			return nil, err
		}
		all = append(all, captures...)
	}
	return all, nil
}

func (s Server) captureInOneCall(ctx context.Context, ids []string) ([]Capture, error) {
	var commands []command
	for _, id := range ids {
		commands = append(commands,
			command{"display-message", "-p", "-t", id, captureFormat},
			command{"capture-pane", "-p", "-e", "-t", id})
	}
	out, err := s.run(ctx, commands...)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(out, "\n")
	captures := make([]Capture, len(ids))
	for i, id := range ids {
		captures[i], lines = parseCapture(lines)
		if captures[i].ID != id {
			return nil, fmt.Errorf("tmux capture-pane: cannot read the answer for pane %s", id)
		}
	}
	return captures, nil
}

// parseCapture takes one header and its rows off lines. It returns a zero
// Capture for anything else.
func parseCapture(lines []string) (c Capture, rest []string) {
	if len(lines) == 0 {
		return Capture{}, nil
	}
	fields := strings.SplitN(lines[0], " ", 14)
	if len(fields) < 14 {
		return Capture{}, nil
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i]) // a field that this tmux lacks is empty
		return n
	}
	height := number(10)
	if height < 1 || height >= len(lines) {
		return Capture{}, nil
	}
	return Capture{
		ID: fields[0], PID: number(1), Dead: number(2) != 0, InMode: number(3) != 0,
		InputOff: number(4) != 0, Alternate: number(5) != 0, CursorShown: number(6) != 0,
		CursorX: number(7), CursorY: number(8), Width: number(9),
		Activity: time.Unix(int64(number(11)), 0), TTY: fields[12], Title: fields[13],
		Rows: lines[1 : 1+height],
	}, lines[1+height:]
}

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
