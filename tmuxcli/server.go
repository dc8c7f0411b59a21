// Package tmuxcli makes typed calls to the system's tmux. It knows sessions and
// panes, and nothing of handoffs.
package tmuxcli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

const (
	// timeout bounds a call, since a stopped server accepts a client and never
	// answers it.
	timeout = 5 * time.Second
	// startTimeout allows for the user's tmux.conf, which may load plugins.
	startTimeout = 2 * time.Minute
	// perCall is how many panes or sessions one call names: tmux refuses a call
	// of more than 16 KB.
	perCall = 32
)

// running limits the calls that are under way, each of which holds several
// descriptors: hundreds of roles may be woken at once.
var running = make(chan struct{}, 16)

// A Server is the tmux server that listens on Socket.
type Server struct{ Socket string }

// A command is one tmux command and its arguments.
type command []string

// run sends the commands in one client process and returns what they print.
func (s Server) run(ctx context.Context, commands ...command) (string, error) {
	return s.runWith(ctx, options{}, commands...)
}

// options are what few calls need.
type options struct {
	timeout time.Duration // in place of the usual one
	flags   []string      // of tmux itself
	env     []string      // additions to its environment
}

func (s Server) runWith(ctx context.Context, o options, commands ...command) (string, error) {
	select {
	case running <- struct{}{}:
		defer func() { <-running }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.timeout, timeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, "tmux", append(o.flags, s.args(commands...)...)...)
	cmd.Env = append(cmd.Environ(), o.env...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// The client hands its pipes to the server, which closes them late if it is busy
	// and never if it is stopped. A client that exited well has printed everything.
	cmd.WaitDelay = 500 * time.Millisecond
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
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
