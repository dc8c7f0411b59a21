package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// An outcome is how a wait ended.
type outcome struct {
	Result result           `json:"result"`
	Task   string           `json:"task,omitempty"`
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
	env      *cli.Env
	proj     *project.Project
	task     string
	chained  bool // the task is followed to its terminal handoff
	patient  bool // there is a timeout, so a task may be waited for before it is sent
	warned   bool
	noticed  map[string]time.Time // when each present stall was first seen
	reminded bool                 // the daemon wakes idle roles by itself
}

// Wait is `swarmbox wait`.
func Wait(env *cli.Env) error {
	flags := env.Flags()
	asJSON, timeout := flags.Bool("json", false, ""), flags.Period("timeout")
	task, err := flags.Optional()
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
	w := &waiter{env: env, proj: proj, task: task, chained: task != "" && settings.Chain.Roles != nil,
		patient: flags.Given("timeout"), reminded: settings.Remind > 0}
	end, err := w.keep(time.Now().Add(*timeout))
	if err != nil {
		return err
	}
	end.Task = w.task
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
	heading := map[result]string{failed: "Failed", needsPerson: "A person is needed", timedOut: "Timed out"}[end.Result]
	lines := cli.Paragraph("", heading+": "+end.Cause, columns)
	for _, s := range end.Stalls {
		lines = append(lines, s.Lines(env.Now(), columns, env.Painter(env.Stdout))...)
	}
	return env.PrintLines(lines)
}

func (w *waiter) keep(deadline time.Time) (*outcome, error) {
	var open []history.Hop
	var nextJudged time.Time
	concluded := false // this stretch of quiet has been looked up in history
	for roles, mail := w.proj.WatchRuntime(), watchMail(w.proj); ; time.Sleep(pollEvery) {
		// The task may be handed to a role that was added meanwhile.
		if roles.Changed() {
			if proj, err := project.Load(w.proj.Root); err == nil && !slices.Equal(proj.Roles, w.proj.Roles) {
				w.proj, mail = proj, watchMail(proj)
			}
		}
		if began := time.Now(); mail.Changed() {
			var err error
			if open, err = w.open(); err != nil {
				return nil, err
			}
			// With a deep inbox, reading it must not take the machine from the agents.
			if concluded = concluded && len(open) == 0; len(open) > 0 {
				time.Sleep(min(4*time.Since(began), judgeEvery))
			}
		}
		if now := time.Now(); len(open) == 0 && (!concluded || now.After(nextJudged)) {
			if end, err := w.conclude(); end != nil || err != nil {
				return end, err
			}
			concluded, nextJudged = true, time.Now().Add(judgeEvery)
		} else if len(open) > 0 && now.After(nextJudged) {
			if stalls := w.lastingStalls(open); len(stalls) > 0 {
				return &outcome{Result: needsPerson, Cause: "the work cannot go on by itself.", Stalls: stalls}, nil
			}
			nextJudged = now.Add(judgeEvery)
		}
		if w.patient && !time.Now().Before(deadline) {
			return &outcome{Result: timedOut, Cause: whereItIs(open)}, nil
		}
	}
}

// open returns the mail that is being waited for. The queues cannot be read at
// one instant, so finding none counts only the second time in a row.
func (w *waiter) open() (hops []history.Hop, err error) {
	query := history.Query{Open: true}
	if w.chained {
		query.Ref = w.task
	}
	for range 2 {
		if hops, _, err = history.Hops(w.proj, query); len(hops) > 0 || err != nil {
			break
		}
	}
	// An id stands for its task, which goes on under other ids.
	if w.chained && len(hops) > 0 {
		w.follow(hops[0].Get(protocol.ID), hops[0].Get(protocol.Task))
	}
	return hops, err
}

func (w *waiter) follow(id, task string) (changed bool) {
	if changed = w.task == id && task != "" && task != id; changed {
		w.task = task
	}
	return changed
}

// conclude says how things ended, now that no mail is open. It returns nil to
// go on waiting.
func (w *waiter) conclude() (*outcome, error) {
	for _, worktree := range w.proj.Worktrees() {
		if !project.Exists(worktree) {
			return &outcome{Result: needsPerson, Cause: worktree + " is missing, with whatever mail it holds. See `swarmbox doctor`."}, nil
		}
	}
	t, err := readTrail(w.env, w.proj, w.task)
	if err != nil {
		return nil, err
	} else if len(t.Hops) > 0 && t.Hops[0].Stage == history.Completed && w.follow(t.Hops[0].ID, t.Hops[0].Task) {
		return w.conclude()
	}
	end := &outcome{Result: finished}
	for _, hop := range t.Hops {
		end.Commit = cmp.Or(hop.Commit, end.Commit)
	}
	if w.task == "" {
		end.Stalls = slices.DeleteFunc(health.Take(w.proj, w.env.Now()).Stalls, func(s health.Finding) bool { return s.Kind != health.GaveUp && s.Kind != health.DeliveryFailed })
		if len(end.Stalls) > 0 {
			end.Result, end.Cause = failed, "no mail is open, but not all of it was done."
		}
		return end, nil
	}
	if len(t.Hops) == 0 {
		if !w.patient {
			return nil, cli.Failf("%s\nTo wait for a task that is yet to be sent, give --timeout.", unknownTask(w.proj, w.task))
		} else if !w.warned {
			w.warned = true
			w.env.Warnf("%s Waiting for one.", unknownTask(w.proj, w.task))
		}
		return nil, nil
	}
	switch last, open := t.ending(); {
	case open:
		return nil, nil
	case last.Stage != history.Completed:
		end.Result, end.Cause = failed, last.fate()
	case w.chained && last.Task != "" && !last.Terminal:
		end.Result, end.Cause = needsPerson, "the task ended with "+last.To+", short of the chain's end. See `swarmbox trace`."
	}
	return end, nil
}

// lastingStalls returns the stalls that hold the open mail up, once they have
// lasted longer than they might while a swarm mends itself.
func (w *waiter) lastingStalls(open []history.Hop) (lasting []health.Finding) {
	now, noticed := time.Now(), map[string]time.Time{}
	for _, s := range health.Take(w.proj, w.env.Now()).Stalls {
		if !slices.ContainsFunc(open, func(hop history.Hop) bool { return holdsUp(s, hop) }) || s.Kind == health.IdleWithWork && w.reminded {
			continue
		}
		patience := 3 * time.Second
		if s.Kind == health.DeliveryBlocked || s.Kind == health.NotCompleted {
			patience = health.IdleAfter
		}
		key := string(s.Kind) + " " + s.Role
		if noticed[key] = cmp.Or(w.noticed[key], now); now.Sub(noticed[key]) >= patience {
			lasting = append(lasting, s)
		}
	}
	w.noticed = noticed
	return lasting
}

func holdsUp(s health.Finding, hop history.Hop) bool {
	switch s.Kind {
	case health.GaveUp, health.DeliveryFailed:
		return false
	case health.DaemonDown, health.DeliveryBlocked:
		return hop.Stage == history.Queued && (s.Worktree == "" || s.Worktree == hop.Worktree) ||
			hop.Stage == history.Waiting && s.Kind == health.DaemonDown && time.Since(hop.Modified) > health.IdleAfter
	}
	return hop.Stage != history.Queued && (s.Role == hop.Role || s.Role == "" && (s.Worktree == "" || s.Worktree == hop.Worktree))
}

func whereItIs(open []history.Hop) string {
	if len(open) == 0 {
		return "no handoff has that task yet."
	}
	return fmt.Sprintf("%s still open; the oldest is for %s, and is %s.", cli.Count(len(open), "handoff"), open[0].Role, open[0].Stage)
}

func watchMail(p *project.Project) *safedir.Watch {
	return queue.Watch(p.Worktrees(), queue.OutboxDir, queue.NewDir, queue.InProcessDir)
}
