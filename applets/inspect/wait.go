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
	"swarmbox/protocol/history"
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

// progress is what one look finds: an outcome, or else where the open work is.
type progress struct {
	end  *outcome
	open []health.Place
}

// look reports an outcome only if two looks in a row find one, since the queues and the
// records cannot be read at one instant.
func (w *waiter) look() (seen progress, err error) {
	look := w.lookAtAll
	if w.ref != "" {
		look = w.lookAtTask
	}
	if seen, err = look(); seen.end == nil || err != nil {
		return seen, err
	}
	seen, err = look()
	if seen.end != nil && seen.end.Result == finished && w.ref == "" {
		seen.end.Commit, err = w.lastCommit()
	}
	return seen, err
}

func (w *waiter) lookAtTask() (progress, error) {
	s, err := task.Find(w.proj, w.ref)
	if err != nil {
		return progress{}, err
	}
	switch {
	case s == nil && w.chained:
		return w.lookAtHandoffs()
	case s == nil, !w.chained && w.hasUnrecordedMail(*s):
		return w.lookAtAll()
	}
	end := &outcome{State: s.State, Cause: s.Cause}
	if s.State == task.Finished {
		end.Result = finished
		end.Commit = protocol.Short(s.Commit)
		return progress{end: end}, nil
	}
	ahead, err := w.ahead(*s)
	switch {
	case s.State.Ended():
		end.Result = failed
		end.Cause = cmp.Or(s.Cause, "it was cancelled")
	case s.State == task.Held || s.Stuck:
		end.Result = needsPerson
	default:
		return progress{open: w.placesOf(ahead)}, err
	}
	end.Stalls = health.TaskStalls(ahead)
	return progress{end: end}, err
}

// hasUnrecordedMail reports whether a task's name has mail that is newer than its record.
// Without a chain nothing is recorded, so only that mail can say how the name stands.
func (w *waiter) hasUnrecordedMail(s task.Status) bool {
	hops, _, err := history.Hops(w.proj, history.Query{Ref: s.Name})
	return err != nil || slices.ContainsFunc(hops, func(hop history.Hop) bool {
		return s.IndexOf(hop.Get(protocol.ID)) < 0 && !hop.Since(protocol.CreatedAt).Before(s.Last().At)
	})
}

// ahead returns a task, and all that it waits for.
func (w *waiter) ahead(s task.Status) ([]task.Status, error) {
	if s.State != task.Blocked && s.Behind == "" {
		return []task.Status{s}, nil
	}
	board, err := task.Read(w.proj, 0)
	others := map[string]task.Status{}
	for _, other := range board.Tasks {
		others[other.Name] = other
	}
	delete(others, s.Name)
	found := []task.Status{s}
	for i := 0; i < len(found); i++ {
		names := []string{found[i].Behind}
		if found[i].State == task.Blocked {
			names = found[i].After
		}
		for _, name := range names {
			if other, ok := others[name]; ok {
				found = append(found, other)
				delete(others, name)
			}
		}
	}
	return found, err
}

// placesOf leaves out the tasks that wait for the person, or for another task.
func (w *waiter) placesOf(tasks []task.Status) (open []health.Place) {
	for _, s := range tasks {
		if s.State == task.Working && !s.Stuck || s.State == task.Blocked && s.Cause == "" {
			open = append(open, health.PlaceOf(w.proj, s))
		}
	}
	return open
}

func (w *waiter) lookAtAll() (progress, error) {
	open, unreadable := health.OpenMail(w.proj)
	if len(open) > 0 {
		return progress{open: open}, nil
	}
	for _, worktree := range w.proj.Worktrees() {
		if !project.Exists(worktree) {
			return ended(needsPerson, worktree+" is missing, with whatever mail it holds. See `swarmbox doctor`."), nil
		}
	}
	if unreadable != nil {
		return ended(needsPerson, unreadable.Error()), nil
	}
	if w.ref != "" {
		return w.lookAtHandoffs()
	}
	o := health.Take(w.proj, w.env.Now())
	if open := w.placesOf(o.Tasks); len(open) > 0 {
		return progress{open: open}, nil
	}
	stalls := slices.DeleteFunc(o.Stalls, func(f health.Finding) bool {
		return !f.Kind.IsFailure() && !f.Kind.IsOfTask()
	})
	unfinished := func(s task.Status) bool { return !s.State.Ended() }
	var seen progress
	switch {
	case slices.ContainsFunc(o.Tasks, unfinished),
		slices.ContainsFunc(stalls, func(f health.Finding) bool { return !f.Kind.IsFailure() }):
		seen = ended(needsPerson, "nothing more can move by itself.")
	case len(stalls) > 0:
		seen = ended(failed, "no mail is open, but not all of it was done.")
	default:
		seen = ended(finished, "")
	}
	seen.end.Stalls = stalls
	return seen, nil
}

func ended(how result, cause string) progress {
	return progress{end: &outcome{Result: how, Cause: cause}}
}

// lastCommit is that of the task that finished last or, with none, of the latest handoff.
func (w *waiter) lastCommit() (commit string, err error) {
	board, err := task.Read(w.proj, recentTasks)
	slices.SortStableFunc(board.Tasks, func(a, b task.Status) int { return a.Since.Compare(b.Since) })
	for _, s := range board.Tasks {
		if s.State == task.Finished {
			commit = cmp.Or(protocol.Short(s.Commit), commit)
		}
	}
	if len(board.Tasks) > 0 || err != nil {
		return commit, err
	}
	hops, _, err := history.Hops(w.proj, history.Query{Recent: recentHops})
	return latestCommit(hops), err
}

func latestCommit(hops []history.Hop) (commit string) {
	for _, hop := range hops {
		commit = cmp.Or(hop.Get(protocol.Commit), commit)
	}
	return commit
}

// lookAtHandoffs is for an id, and for a name that went down no chain and so has no record.
func (w *waiter) lookAtHandoffs() (seen progress, err error) {
	hops, _, err := history.Hops(w.proj, history.Query{Ref: w.ref})
	switch {
	case err != nil:
		return seen, err
	case len(hops) == 0 && !w.patient:
		return seen, cli.Failf("%s\nTo wait for a task that is yet to be sent, give --timeout.",
			cli.UnknownTask(w.proj, w.ref))
	case len(hops) == 0:
		if !w.warned {
			w.env.Warnf("%s Waiting for one.", cli.UnknownTask(w.proj, w.ref))
		}
		w.warned = true
		return seen, nil
	}
	// An id stands for its task, which goes on under other ids.
	if name := hops[0].Get(protocol.Task); name != "" && name != w.ref && hops[0].Get(protocol.ID) == w.ref {
		w.ref = name
		return w.look()
	}
	// A failure from before the person last sent the name belongs to another attempt.
	attempt := hops[0].Since(protocol.CreatedAt)
	for _, hop := range hops {
		if hop.Get(protocol.From) == protocol.Operator {
			attempt = hop.Since(protocol.CreatedAt)
		}
		if hop.Stage.Open() {
			at := health.Place{Role: hop.Role, Worktree: hop.Worktree, Stage: hop.Stage, Since: hop.Modified, Count: 1}
			seen.open = append(seen.open, at)
		}
	}
	if len(seen.open) > 0 {
		return seen, nil
	}
	last := hops[len(hops)-1].Get(protocol.ID)
	for _, hop := range hops {
		fact := describeHop(hop, protocol.Chain{}, w.env.Now())
		lost := hop.Stage == history.GaveUp || hop.Stage == history.Undelivered
		if lost && !fact.worked.to.Before(attempt) || fact.ID == last && hop.Stage != history.Completed {
			return ended(failed, fact.fate()), nil
		}
	}
	// The daemon may have made it a record meanwhile, and then only that can tell.
	if s, err := task.Find(w.proj, w.ref); w.chained && (s != nil || err != nil) {
		return seen, err
	}
	return progress{end: &outcome{Result: finished, Commit: latestCommit(hops)}}, nil
}
