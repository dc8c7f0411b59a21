package tmuxcli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// RoleOption is the pane option that marks the pane of a session's agent.
const RoleOption = "@swarmbox_role"

// AgentPanes returns the id of each session's agent pane, by session name: the
// pane that carries RoleOption, else the oldest. Ids outlast the splitting,
// swapping and renumbering that change a pane's index.
func (s Server) AgentPanes(ctx context.Context) (map[string]string, error) {
	const format = "#{pane_id} #{!=:#{" + RoleOption + "},} #{session_name}"
	out, err := s.run(ctx, command{"list-panes", "-a", "-F", format})
	if err != nil {
		return nil, err
	}
	return chooseAgentPanes(out), nil
}

// AgentPane returns the id of one session's agent pane.
func (s Server) AgentPane(ctx context.Context, session string) (id string, err error) {
	panes, err := s.AgentPanes(ctx)
	if err != nil {
		return "", err
	}
	id, ok := panes[session]
	if !ok {
		return "", fmt.Errorf("no such tmux session: %s", session)
	}
	return id, nil
}

func chooseAgentPanes(listing string) map[string]string {
	type candidate struct {
		number int
		tagged bool
	}
	best, ids := map[string]candidate{}, map[string]string{}
	for line := range strings.SplitSeq(listing, "\n") {
		fields := strings.SplitN(line, " ", 3)
		if len(fields) < 3 {
			continue
		}
		number, err := strconv.Atoi(strings.TrimPrefix(fields[0], "%"))
		if err != nil {
			continue
		}
		session, c := fields[2], candidate{number, fields[1] == "1"}
		old, seen := best[session]
		if !seen || c.tagged && !old.tagged || c.tagged == old.tagged && c.number < old.number {
			best[session], ids[session] = c, fields[0]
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
