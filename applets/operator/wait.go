package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// An outcome is how a wait ended.
type outcome struct {
	Result result  `json:"result"`
	Task   string  `json:"task,omitempty"`
	Commit string  `json:"commit,omitempty"`
	Cause  string  `json:"cause,omitempty"`
	Stalls []stall `json:"stalls,omitempty"`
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

// A vigil is one call of wait.
type vigil struct {
	env      *cli.Env
	project  *queue.Project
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
	project, err := env.WholeProject("")
	if err != nil {
		return err
	}
	settings, err := project.Settings(project.Root)
	if err != nil {
		return err
	}
	v := &vigil{env: env, project: project, task: task, chained: task != "" && settings.Chain.Roles != nil,
		patient: flags.Given("timeout"), reminded: settings.Remind > 0}
	end, err := v.keep(time.Now().Add(*timeout))
	if err != nil {
		return err
	}
	if end.Task = v.task; *asJSON {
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
		return printLines(env, []string{protocol.Printable(end.Commit)})
	}
	columns, _ := env.Size()
	heading := map[result]string{failed: "Failed", needsPerson: "A person is needed", timedOut: "Timed out"}[end.Result]
	lines := paragraph("", heading+": "+end.Cause, columns)
	for _, s := range end.Stalls {
		lines = append(lines, s.lines(env.Now(), columns, env.Painter(env.Stdout))...)
	}
	return printLines(env, lines)
}

func (v *vigil) keep(deadline time.Time) (*outcome, error) {
	var open []queue.Hop
	var nextJudged time.Time
	concluded := false // this stretch of quiet has been looked up in history
	for roles, mail := v.project.WatchRuntime(), v.project.WatchMail(); ; time.Sleep(pollEvery) {
		// The task may be handed to a role that was added meanwhile.
		if roles.Changed() {
			if project, err := queue.Load(v.project.Root); err == nil && !slices.Equal(project.Roles, v.project.Roles) {
				v.project, mail = project, project.WatchMail()
			}
		}
		if began := time.Now(); mail.Changed() {
			var err error
			if open, err = v.open(); err != nil {
				return nil, err
			}
			// With a deep inbox, reading it must not take the machine from the agents.
			if concluded = concluded && len(open) == 0; len(open) > 0 {
				time.Sleep(min(4*time.Since(began), judgeEvery))
			}
		}
		if now := time.Now(); len(open) == 0 && (!concluded || now.After(nextJudged)) {
			if end, err := v.conclude(); end != nil || err != nil {
				return end, err
			}
			concluded, nextJudged = true, time.Now().Add(judgeEvery)
		} else if len(open) > 0 && now.After(nextJudged) {
			if stalls := v.lastingStalls(open); len(stalls) > 0 {
				return &outcome{Result: needsPerson, Cause: "the work cannot go on by itself.", Stalls: stalls}, nil
			}
			nextJudged = now.Add(judgeEvery)
		}
		if v.patient && !time.Now().Before(deadline) {
			return &outcome{Result: timedOut, Cause: whereItIs(open)}, nil
		}
	}
}

// open returns the mail that is being waited for. The queues cannot be read at
// one instant, so finding none counts only the second time in a row.
func (v *vigil) open() (hops []queue.Hop, err error) {
	query := queue.Query{Open: true}
	if v.chained {
		query.Ref = v.task
	}
	for range 2 {
		if hops, _, err = v.project.Hops(query); len(hops) > 0 || err != nil {
			break
		}
	}
	// An id stands for its task, which goes on under other ids.
	if v.chained && len(hops) > 0 {
		v.follow(hops[0].Get(protocol.ID), hops[0].Get(protocol.Task))
	}
	return hops, err
}

func (v *vigil) follow(id, task string) (changed bool) {
	if changed = v.task == id && task != "" && task != id; changed {
		v.task = task
	}
	return changed
}

// conclude says how things ended, now that no mail is open. It returns nil to
// go on waiting.
func (v *vigil) conclude() (*outcome, error) {
	for _, worktree := range v.project.Worktrees() {
		if !queue.Exists(worktree) {
			return &outcome{Result: needsPerson, Cause: worktree + " is missing, with whatever mail it holds. See `swarmbox doctor`."}, nil
		}
	}
	t, err := readTrail(v.env, v.project, v.task)
	if err != nil {
		return nil, err
	} else if len(t.Hops) > 0 && t.Hops[0].Stage == queue.Completed && v.follow(t.Hops[0].ID, t.Hops[0].Task) {
		return v.conclude()
	}
	end := &outcome{Result: finished}
	for _, hop := range t.Hops {
		end.Commit = cmp.Or(hop.Commit, end.Commit)
	}
	if v.task == "" {
		end.Stalls = slices.DeleteFunc(takeOverview(v.project, v.env.Now()).Stalls, func(s stall) bool { return s.Kind != gaveUp && s.Kind != deliveryFailed })
		if len(end.Stalls) > 0 {
			end.Result, end.Cause = failed, "no mail is open, but not all of it was done."
		}
		return end, nil
	}
	if len(t.Hops) == 0 {
		if !v.patient {
			return nil, cli.Failf("%s\nTo wait for a task that is yet to be sent, give --timeout.", unknownTask(v.project, v.task))
		} else if !v.warned {
			v.warned = true
			v.env.Warnf("%s Waiting for one.", unknownTask(v.project, v.task))
		}
		return nil, nil
	}
	switch last, open := t.ending(); {
	case open:
		return nil, nil
	case last.Stage != queue.Completed:
		end.Result, end.Cause = failed, last.fate()
	case v.chained && last.Task != "" && !last.Terminal:
		end.Result, end.Cause = needsPerson, "the task ended with "+last.To+", short of the chain's end. See `swarmbox trace`."
	}
	return end, nil
}

// lastingStalls returns the stalls that hold the open mail up, once they have
// lasted longer than they might while a swarm mends itself.
func (v *vigil) lastingStalls(open []queue.Hop) (lasting []stall) {
	now, noticed := time.Now(), map[string]time.Time{}
	for _, s := range takeOverview(v.project, v.env.Now()).Stalls {
		if !slices.ContainsFunc(open, s.holdsUp) || s.Kind == idleInProcess && v.reminded {
			continue
		}
		patience := 3 * time.Second
		if s.Kind == blocked || s.Kind == notCompleted {
			patience = idleAfter
		}
		key := string(s.Kind) + " " + s.Role
		if noticed[key] = cmp.Or(v.noticed[key], now); now.Sub(noticed[key]) >= patience {
			lasting = append(lasting, s)
		}
	}
	v.noticed = noticed
	return lasting
}

func (s stall) holdsUp(hop queue.Hop) bool {
	switch s.Kind {
	case gaveUp, deliveryFailed:
		return false
	case daemonDown, blocked:
		return hop.Stage == queue.Queued && (s.worktree == "" || s.worktree == hop.Worktree) ||
			hop.Stage == queue.Waiting && s.Kind == daemonDown && time.Since(hop.Modified) > idleAfter
	}
	return hop.Stage != queue.Queued && (s.Role == hop.Role || s.Role == "" && (s.worktree == "" || s.worktree == hop.Worktree))
}

func whereItIs(open []queue.Hop) string {
	if len(open) == 0 {
		return "no handoff has that task yet."
	}
	return fmt.Sprintf("%s still open; the oldest is for %s, and is %s.", cli.Count(len(open), "handoff"), open[0].Role, open[0].Stage)
}
