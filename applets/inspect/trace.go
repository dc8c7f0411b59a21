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

// recentHops is how much `trace` shows when it is not asked for anything.
const recentHops = 20

// A hopFact is one handoff's way to one role, with its times.
type hopFact struct {
	ID        string        `json:"id"`
	From      string        `json:"from"`
	To        string        `json:"to"`
	Type      string        `json:"type"`
	Title     string        `json:"title"`
	Task      string        `json:"task,omitempty"`
	Covers    []string      `json:"covers,omitempty"`
	Commit    string        `json:"commit,omitempty"`
	Stage     history.Stage `json:"stage"`
	Terminal  bool          `json:"terminal,omitempty"`
	Reason    string        `json:"reason,omitempty"`
	Path      string        `json:"path"`
	Created   time.Time     `json:"created_at"`
	Enqueued  time.Time     `json:"enqueued_at,omitzero"`
	Dequeued  time.Time     `json:"dequeued_at,omitzero"`
	Completed time.Time     `json:"completed_at,omitzero"`
	WaitedMS  int64         `json:"waited_ms"`
	WorkedMS  int64         `json:"worked_ms"`

	waited, worked span
}

type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }

// A trail is the hops that were asked for, oldest first.
type trail struct {
	Query string     `json:"query,omitempty"`
	State task.State `json:"state,omitempty"` // if a task was asked for
	Hops  []hopFact  `json:"hops"`

	verdict string   // that state, in a sentence
	lanes   []string // the roles that received any, in the project's order
}

// Trace is `swarmbox trace`.
func Trace(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	mermaid := flags.Bool("mermaid", false, "")
	ref, err := flags.Optional()
	if err != nil {
		return err
	}
	if *asJSON && *mermaid {
		return cli.Usagef("choose one of --json and --mermaid")
	}
	proj, err := env.Project("")
	if err != nil {
		return err
	}
	t, err := readTrail(env, proj, ref)
	if err != nil {
		return err
	}
	columns, _ := env.Size()
	switch {
	case *asJSON:
		err = env.PrintJSON(t)
	case *mermaid:
		err = env.PrintLines(t.mermaid())
	case len(t.Hops) > 0:
		err = env.PrintLines(t.timeline(columns, env.Painter(env.Stdout)))
	case t.State != "":
		env.Sayf("%s", t.verdict)
	case ref == "":
		env.Sayf("No handoff has been sent yet.")
	}
	if err == nil && ref != "" && len(t.Hops) == 0 && t.State == "" {
		return cli.Failf("%s", cli.UnknownTask(proj, ref))
	}
	return err
}

func readTrail(env *cli.Env, proj *project.Project, ref string) (*trail, error) {
	query := history.Query{Ref: ref}
	if ref == "" {
		query.Recent = recentHops
	}
	t := &trail{Query: ref, Hops: []hopFact{}}
	if ref != "" && proj.Root != "" {
		s, err := task.Find(proj, ref)
		if err != nil {
			return nil, err
		}
		if s != nil {
			t.State = s.State
			t.verdict = verdict(*s)
			for _, step := range s.Steps {
				query.IDs = append(query.IDs, step.ID)
			}
		}
	}
	hops, damaged, err := history.Hops(proj, query)
	if err != nil {
		return nil, err
	}
	for _, damage := range damaged {
		env.Warnf("skipped a damaged file: %v", damage)
	}
	if ref == "" {
		hops = hops[max(0, len(hops)-recentHops):]
	}
	settings, _ := proj.Settings(proj.Worktrees()[0]) // without them, no hop is called terminal
	now := env.Now()
	for _, hop := range hops {
		t.Hops = append(t.Hops, describeHop(hop, settings.Chain, now))
		if !slices.Contains(t.lanes, hop.Role) {
			t.lanes = append(t.lanes, hop.Role)
		}
	}
	names := proj.Roles.Names()
	slices.SortStableFunc(t.lanes, func(a, b string) int { return slices.Index(names, a) - slices.Index(names, b) })
	return t, nil
}

func verdict(s task.Status) string {
	if s.State == task.Finished && s.Commit != "" {
		return "Finished, at commit " + protocol.Short(s.Commit) + "."
	}
	return strings.TrimRight(strings.ToUpper(string(s.State[:1]))+string(s.State[1:])+": "+whereOrWhy(s), ": .") + "."
}

func describeHop(hop history.Hop, chain protocol.Chain, now time.Time) hopFact {
	f := hopFact{ID: hop.Get(protocol.ID), From: hop.Get(protocol.From), To: hop.Role, Type: hop.Get(protocol.Type),
		Title: health.Title(hop.Handoff), Task: hop.Get(protocol.Task), Commit: hop.Get(protocol.Commit),
		Stage: hop.Stage, Terminal: chain.MeaningOf(hop.Handoff) == protocol.Final, Path: hop.Path,
		Created: hop.Since(protocol.CreatedAt), Enqueued: hop.Time(protocol.EnqueuedAt)}
	if tasks := hop.Tasks(); len(tasks) > 1 {
		f.Covers = tasks[1:]
	}
	// Where a file is counts for more than its stamps, which a retry leaves behind.
	end := now
	switch hop.Stage {
	case history.Undelivered:
		end = f.Created
	case history.Working:
		f.Dequeued = hop.Since(protocol.DequeuedAt)
	case history.Completed, history.GaveUp, history.Cancelled:
		f.Dequeued, f.Reason = hop.Time(protocol.DequeuedAt), hop.Get(protocol.FailedReason)
		f.Completed = cmp.Or(hop.Time(protocol.CompletedAt), hop.Since(protocol.CancelledAt))
		end = f.Completed
	}
	// Clocks differ between machines, and no bar may run backwards.
	later := func(a, b time.Time) time.Time { return a.Add(max(0, b.Sub(a))) }
	began := later(f.Created, cmp.Or(f.Dequeued, end))
	f.waited, f.worked = span{f.Created, began}, span{began, later(began, end)}
	f.WaitedMS, f.WorkedMS = f.waited.length().Milliseconds(), f.worked.length().Milliseconds()
	return f
}

// fate says in words what became of a hop that did not simply complete.
func (hop hopFact) fate() string {
	return strings.TrimSuffix(fmt.Sprintf("%s to %s: %s: %s", hop.ID, hop.To, hop.Stage, hop.Reason), ": ")
}
