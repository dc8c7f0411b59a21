package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// An outcome is how a wait ended.
type outcome struct {
	Result result           `json:"result"`
	Task   string           `json:"task,omitempty"`
	State  task.State       `json:"state,omitempty"`
	Commit string           `json:"commit,omitempty"`
	Cause  string           `json:"cause,omitempty"`
	Stalls []health.Finding `json:"stalls,omitempty"`
}

type result string

const (
	finished    result = "finished"
	failed      result = "failed"
	needsPerson result = "needs_person"
	timedOut    result = "timed_out"
)

func (r result) exitCode() int {
	return map[result]int{finished: 0, failed: 3, needsPerson: 4, timedOut: 5}[r]
}

const (
	pollEvery = 50 * time.Millisecond // a few stats
	// Judging stalls runs tmux, so it is done seldom.
	judgeEvery = time.Second
)

// A waiter is one call of wait.
type waiter struct {
	env     *cli.Env
	proj    *project.Project
	ref     string // a task or an id; "" for all work
	chained bool
	patient bool // there is a timeout, so a task may be waited for before it is sent
	warned  bool
	timer   health.StallTimer
}

// Wait is `swarmbox wait`.
func Wait(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	timeout := flags.Period("timeout")
	ref, err := flags.Optional()
	if err != nil {
		return err
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	settings, err := proj.Settings(proj.Root)
	if err != nil {
		return err
	}
	w := &waiter{env: env, proj: proj, ref: ref, chained: settings.Chain.Roles != nil, patient: flags.Given("timeout")}
	end, err := w.within(*timeout)
	if err != nil {
		return err
	}
	if *asJSON {
		err = env.PrintJSON(end)
	} else {
		err = end.print(env)
	}
	if code := end.Result.exitCode(); err == nil && code != 0 {
		return &cli.Failure{Code: code}
	}
	return err
}

// print leaves nothing but the commit on stdout when all went well, for scripts.
func (end *outcome) print(env *cli.Env) error {
	if end.Result == finished {
		env.Notef("Finished.")
		if end.Commit == "" {
			return nil
		}
		return env.PrintLines([]string{protocol.Printable(end.Commit)})
	}
	columns, _ := env.Size()
	headings := map[result]string{failed: "Failed", needsPerson: "A person is needed", timedOut: "Timed out"}
	heading := headings[end.Result] + ": " + end.Cause
	if len(end.Stalls) > 0 && strings.HasSuffix(end.Stalls[0].Cause, end.Cause) {
		heading = headings[end.Result] + ":"
	}
	lines := cli.Paragraph("", heading, columns)
	return env.PrintLines(append(lines, stallLines(end.Stalls, env.Now(), columns, env.Painter(env.Stdout))...))
}

// within keeps to the timeout even if a look takes long, as on a mount that hangs.
// However short the timeout, there is time for one ordinary look.
func (w *waiter) within(timeout time.Duration) (*outcome, error) {
	deadline := time.Now().Add(timeout)
	var late <-chan time.Time
	if w.patient {
		late = time.After(max(timeout, time.Second) + 5*pollEvery)
	}
	unread := &outcome{Result: timedOut, Task: w.ref, Cause: "the queues are still being read."}
	var end *outcome
	done := make(chan error, 1)
	go func() {
		var err error
		if end, err = w.until(deadline); err == nil {
			end.Task = w.ref
		}
		done <- err
	}()
	select {
	case err := <-done:
		return end, err
	case <-late:
		return unread, nil
	}
}

func (w *waiter) until(deadline time.Time) (*outcome, error) {
	var seen progress
	var nextJudged time.Time
	roles := w.proj.WatchRuntime()
	mail := task.Watch(w.proj)
	for {
		began := time.Now()
		// The task may be handed to a role that was added meanwhile.
		if roles.Changed() {
			proj, err := project.Load(w.proj.Root)
			if err == nil && !slices.Equal(proj.Roles, w.proj.Roles) {
				w.proj = proj
				mail = task.Watch(proj)
			}
		}
		due := began.After(nextJudged)
		if mail.Changed() || due {
			var err error
			if seen, err = w.look(); seen.end != nil || err != nil {
				return seen.end, err
			}
		}
		if w.patient && !time.Now().Before(deadline) {
			return &outcome{Result: timedOut, Cause: whereItIs(seen.open)}, nil
		}
		if due {
			if end, err := w.stalled(seen.open); end != nil || err != nil {
				return end, err
			}
			nextJudged = time.Now().Add(judgeEvery)
		}
		// With a deep inbox, reading it must not take the machine from the agents.
		pause := pollEvery + min(4*time.Since(began), judgeEvery)
		if w.patient && time.Until(deadline) < pause {
			pause = time.Until(deadline)
		}
		time.Sleep(pause)
	}
}

// stalled returns an outcome once stalls have held the open work up for a while:
// all of it when waiting for every task, and otherwise any.
func (w *waiter) stalled(open []health.Place) (*outcome, error) {
	o := health.TakeMail(w.proj, w.env.Now())
	irrelevant := func(f health.Finding) bool {
		return !slices.ContainsFunc(open, func(at health.Place) bool { return o.HoldsUp(f, at) })
	}
	forAll := w.chained && w.ref == ""
	// The daemon's own stalls are timed too, for the tasks that wait for it and have no mail.
	lasting := w.timer.Lasting(o, slices.DeleteFunc(slices.Clone(o.Stalls), func(f health.Finding) bool {
		return irrelevant(f) && !(forAll && (f.Kind == health.CannotLand || f.Kind == health.DaemonDown))
	}))
	moves := func(at health.Place) bool {
		return !slices.ContainsFunc(lasting, func(f health.Finding) bool { return o.HoldsUp(f, at) })
	}
	if len(lasting) == 0 || len(open) == 0 || forAll && slices.ContainsFunc(open, moves) {
		return nil, nil
	}
	if forAll {
		board, err := task.Read(w.proj, 0)
		if err != nil || slices.ContainsFunc(w.placesOf(board.Tasks), moves) {
			return nil, err
		}
		lasting = append(lasting, health.TaskStalls(board.Tasks)...)
	}
	return &outcome{Result: needsPerson, Cause: "the work cannot go on by itself.", Stalls: lasting}, nil
}

func whereItIs(open []health.Place) string {
	if len(open) == 0 {
		return "no handoff has that task yet."
	}
	count := 0
	for _, at := range open {
		count += at.Count
	}
	first := open[0]
	if first.Stage == "" {
		return protocol.Quote(first.Task) + " waits for handoffd to land it, or to start it."
	}
	role := cmp.Or(first.Role, "its sender")
	return fmt.Sprintf("%s still open; one is %s at %s.", cli.Count(count, "handoff"), first.Stage, role)
}
