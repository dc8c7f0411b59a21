package daemon

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/gitcli"
	"swarmbox/protocol"
)

// A notice is one run of the command.
type notice struct {
	command, dir      string
	event, task, text string
	forget            func() error // removes the stored event; nil for a stall, which is not stored
}

// start returns when the command has ended, or has had its time alone.
func (n *notifier) start(ctx context.Context, what notice) {
	ended := make(chan struct{})
	subject := strings.TrimSpace("notify: " + what.event + " " + what.task)
	n.commands.Go(func() {
		defer close(ended)
		err := what.run(ctx)
		// A command that failed or timed out has had its turn. One that the daemon's stop ended has not.
		if what.forget != nil && (err == nil || ctx.Err() == nil) {
			err = errors.Join(err, what.forget())
		}
		if err != nil {
			n.log.printf("%s: %v", subject, err)
		}
	})
	select {
	case <-ended:
	case <-time.After(notifyAlone):
		n.log.printf("%s: the command is slow, and will be ended after %v", subject, notifyTimeout)
	}
}

func (what notice) run(ctx context.Context) error {
	if what.command == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	var output process.Tail
	cmd := exec.Command("sh", "-c", what.command)
	cmd.Dir = what.dir
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.Env = append(gitcli.Environ(),
		"SWARMBOX_EVENT="+what.event, "SWARMBOX_TASK="+what.task, "SWARMBOX_TEXT="+protocol.PrintableLines(what.text))
	status, err := process.RunGroup(ctx, cmd)
	switch code := process.ExitCode(status); {
	case ctx.Err() != nil:
		return fmt.Errorf("the command was ended: %s", &output)
	case err == nil && code != 0:
		return fmt.Errorf("the command exited %d: %s", code, &output)
	}
	return err
}
