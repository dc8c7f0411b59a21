package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"swarmbox/applets/internal/health"
	"swarmbox/applets/internal/process"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

const (
	notifySetting = "swarmbox.notify"
	// A command has this long to itself, so that news comes in order. After that the
	// next one runs beside it, until notifyTimeout ends it.
	notifyAlone   = time.Second
	notifyTimeout = time.Minute
	// Looking for stalls runs git and tmux, so it gets rarer while nothing changes.
	soonestLook = time.Second
	workingLook = 16 * time.Second // the longest pause while a task is being worked on
	idleLook    = time.Minute
)

// A notifier runs the person's command for each event, apart from the daemon's loop.
type notifier struct {
	process.Background
	log  *logger
	proj atomic.Pointer[project.Project] // nil while the tasks are not this daemon's

	// Only its own goroutine uses the rest.
	commands sync.WaitGroup
	timer    health.StallTimer
	started  map[task.Event]bool // the stored events whose command this daemon has run
	told     map[string]bool     // the stalls that the person knows of
}

func startNotifier(log *logger) *notifier {
	n := &notifier{log: log, started: map[task.Event]bool{}}
	n.Begin(n.run)
	return n
}

func (n *notifier) run(ctx context.Context) {
	defer n.commands.Wait()
	// The command that is running when the daemon stops still has its time alone.
	commands, endCommands := context.WithCancel(context.Background())
	defer endCommands()
	pause := soonestLook
	look := time.NewTimer(pause)
	for {
		due := false
		select {
		case <-ctx.Done():
			return
		case <-look.C:
			due = true
		case <-n.Poked:
			if pause > soonestLook {
				pause = soonestLook
				look.Reset(pause)
			}
		}
		longest := idleLook
		if proj := n.proj.Load(); proj != nil {
			var err error
			longest, err = n.round(ctx, commands, proj, due)
			n.log.complain("notify", err)
		}
		if due {
			pause = min(2*pause, longest)
			look.Reset(pause)
		}
	}
}

// round tells of the stored events and, if that is due, of new stalls. It returns
// how long the next look for stalls can wait.
func (n *notifier) round(ctx, commands context.Context, proj *project.Project, due bool) (time.Duration, error) {
	setting := sync.OnceValues(func() (string, error) { return gitcli.Repo{Dir: proj.Root}.Setting(notifySetting) })
	tell := func(what notice) bool {
		command, err := setting()
		if err != nil || ctx.Err() != nil {
			return false
		}
		what.command = command
		what.dir = proj.Root
		n.start(commands, what)
		return true
	}
	err := n.tellEvents(proj, tell)
	if err != nil || !due {
		return workingLook, err
	}
	if command, err := setting(); command == "" {
		return idleLook, err
	}
	o := health.Take(proj, n.log.env.Now())
	told := map[string]bool{}
	var fresh []health.Finding
	for _, f := range o.Stalls {
		switch {
		case f.Kind == health.TaskHeld, f.Kind.IsFailure() && len(f.Tasks) > 0: // these have their own events
		case n.told[f.Key()]:
			told[f.Key()] = true
		default:
			fresh = append(fresh, f)
		}
	}
	for _, f := range n.timer.Lasting(o, fresh) {
		told[f.Key()] = tell(notice{event: "stalled", task: o.TaskOf(f), text: f.Text() + "\n" + f.Remedy})
	}
	n.told = told
	switch {
	case n.timer.Running():
		return soonestLook, nil
	case slices.ContainsFunc(o.Tasks, func(s task.Status) bool { return s.State == task.Working && !s.Stuck }):
		return workingLook, nil
	}
	return idleLook, nil
}

// tellEvents starts the command for each stored event that is new. The event stays on
// file until that command has ended, so that the next daemon repeats one that was cut off.
func (n *notifier) tellEvents(proj *project.Project, tell func(notice) bool) error {
	events, err := task.Events(proj)
	if err == nil {
		maps.DeleteFunc(n.started, func(e task.Event, _ bool) bool { return !slices.Contains(events, e) })
	}
	for _, e := range events {
		if n.started[e] {
			continue
		}
		forget := func() error { return e.Forget(proj) }
		if !tell(notice{event: string(e.State), task: e.Task, text: e.Text, branch: e.Branch, forget: forget}) {
			break
		}
		n.started[e] = true
	}
	return err
}

// A notice is one run of the command.
type notice struct {
	command, dir      string
	event, task, text string
	branch            string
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
	cmd.Env = append(gitcli.Environ(), "SWARMBOX_BRANCH="+what.branch,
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
