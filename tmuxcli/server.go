// Package tmuxcli makes typed calls to the system's tmux. It knows sessions and
// panes, and nothing of handoffs.
package tmuxcli

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// patience bounds every call, since a stopped server accepts a client and
// never answers it.
const patience = 5 * time.Second

// A Server is the tmux server that listens on Socket.
type Server struct{ Socket string }

// A command is one tmux command and its arguments.
type command []string

// run sends the commands in one client process and returns what they print.
func (s Server) run(ctx context.Context, commands ...command) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "tmux", s.args(commands...)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// The client hands its pipes to the server, which may hold them for ever.
	cmd.WaitDelay = 100 * time.Millisecond
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return "", fmt.Errorf("tmux %s: %s (%w)", commands[0][0], strings.TrimSpace(stderr.String()), err)
	}
	return stdout.String(), nil
}

func (s Server) args(commands ...command) []string {
	// Without -u, tmux outside a UTF-8 locale prints other characters as "_".
	args := []string{"-u", "-S", s.Socket}
	for i, c := range commands {
		if i > 0 {
			args = append(args, ";")
		}
		for _, arg := range c {
			// tmux ends a command at any argument that ends in a semicolon.
			if text, ok := strings.CutSuffix(arg, ";"); ok {
				arg = text + `\;`
			}
			args = append(args, arg)
		}
	}
	return args
}

// exactly is the target for the session of this very name; a bare name would
// also match a longer one.
func exactly(session string) string { return "=" + session + ":" }
