package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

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

const (
	waitingMark = "░"
	workingMark = "█"
	leastBar    = 24
)

// timeline draws a lane for each role, with a row in it for each hop.
func (t *trail) timeline(room int, painter cli.Painter) []string {
	whole := span{t.Hops[0].Created, t.Hops[0].Created}
	for _, hop := range t.Hops {
		if hop.worked.to.After(whole.to) {
			whole.to = hop.worked.to
		}
	}
	const barColumn = 3
	tab := cli.Table{Columns: []cli.Column{{Title: "ROLE", Least: 7}, {Title: "FROM", Least: 7},
		{Title: "WORK", Least: 7}, {Title: strings.Repeat(" ", leastBar)},
		{Title: "WAITED", Right: true}, {Title: "WORKED", Right: true}}}
	var rows []hopFact
	for _, role := range t.lanes {
		lane := role
		for _, hop := range t.Hops {
			if hop.To != role {
				continue
			}
			worked := cli.Age(hop.worked.length())
			if hop.Dequeued.IsZero() {
				worked = "-"
			}
			tab.Add(cli.Cell{Text: lane, Colour: cli.Bold}, cli.Cell{Text: hop.From},
				cli.Cell{Text: hop.label()}, cli.Cell{},
				cli.Cell{Text: cli.Age(hop.waited.length())}, cli.Cell{Text: worked})
			rows = append(rows, hop)
			lane = ""
		}
	}
	_, spare := tab.Fit(room)
	width := leastBar + max(0, spare)
	length := cli.Age(whole.length())
	tab.Columns[barColumn].Title = "0" + strings.Repeat("·", max(0, width-1-len(length))) + length
	for i, hop := range rows {
		tab.Rows[i][barColumn] = hop.bar(whole, width, painter)
	}
	lines := append(tab.Lines(room, painter), "", painter.Paint(cli.Yellow, waitingMark)+" waiting   "+
		painter.Paint(cli.Green, workingMark)+
		" working   from "+whole.from.UTC().Format(time.DateTime)+" UTC")
	for _, note := range t.notes() {
		lines = append(lines, cli.Paragraph("", note, room)...)
	}
	return lines
}

func (hop hopFact) label() string {
	if len(hop.Covers) > 0 {
		return fmt.Sprintf("%s +%d", hop.Title, len(hop.Covers))
	}
	return hop.Title
}

func (hop hopFact) bar(whole span, width int, painter cli.Painter) cli.Cell {
	at := func(t time.Time) int {
		return min(width, max(0, int(float64(width)*float64(t.Sub(whole.from))/float64(max(1, whole.length()))+0.5)))
	}
	start, began, end := at(hop.waited.from), at(hop.worked.from), at(hop.worked.to)
	// However short it was, a hop shows.
	if hop.Dequeued.IsZero() {
		began = min(width, max(began, start+1))
		start, end = min(start, began-1), began
	} else {
		end = min(width, max(end, began+1))
		began = min(began, end-1)
		start = min(start, began)
	}
	colour := cli.Green
	if hop.Stage == history.GaveUp || hop.Stage == history.Cancelled {
		colour = cli.Red
	}
	lead := strings.Repeat(" ", start)
	waiting := strings.Repeat(waitingMark, began-start)
	working := strings.Repeat(workingMark, end-began)
	painted := lead + painter.Paint(cli.Yellow, waiting) + painter.Paint(colour, working)
	return cli.Cell{Text: lead + waiting + working, Painted: painted}
}

// notes say in words what the bars cannot: who was slow, and how things stand.
func (t *trail) notes() (notes []string) {
	if role, worked := t.slowest(); len(t.lanes) > 1 && worked > 0 {
		notes = append(notes, fmt.Sprintf("Slowest: %s, which worked for %s.", role, cli.Age(worked)))
	}
	for _, hop := range t.Hops {
		if hop.Stage != history.Completed {
			notes = append(notes, hop.fate())
		}
	}
	if t.verdict != "" {
		notes = append(notes, t.verdict)
	}
	return notes
}

// slowest counts a batch's time once, though each of its hops shows it.
func (t *trail) slowest() (role string, worked time.Duration) {
	for _, lane := range t.lanes {
		var total time.Duration
		counted := map[int64]bool{}
		for _, hop := range t.Hops {
			if began := hop.worked.from.UnixMilli(); hop.To == lane && !counted[began] {
				total += hop.worked.length()
				counted[began] = true
			}
		}
		if total > worked {
			role, worked = lane, total
		}
	}
	return role, worked
}

// mermaid writes a sequence diagram. Participants are numbered, and all text is
// escaped, so that no name can be read as the diagram's own syntax.
func (t *trail) mermaid() []string {
	var participants, declared, steps []string
	alias := func(name string) string {
		if !slices.Contains(participants, name) {
			participants = append(participants, name)
			declared = append(declared, fmt.Sprintf("    participant p%d as %s", len(participants), mermaidText(name)))
		}
		return fmt.Sprintf("p%d", slices.Index(participants, name)+1)
	}
	for _, hop := range t.Hops {
		from, to := alias(hop.From), alias(hop.To)
		note := "waited " + cli.Age(hop.waited.length())
		if !hop.Dequeued.IsZero() {
			note += ", worked " + cli.Age(hop.worked.length())
		}
		if hop.Stage != history.Completed {
			note += " (" + string(hop.Stage) + ")"
		}
		label := mermaidText(strings.TrimSpace(hop.label() + " " + hop.Commit))
		steps = append(steps, fmt.Sprintf("    %s->>%s: %s", from, to, label),
			fmt.Sprintf("    Note over %s: %s", to, note))
	}
	return slices.Concat([]string{"sequenceDiagram"}, declared, steps)
}

func mermaidText(text string) string {
	var escaped strings.Builder
	for _, r := range protocol.Printable(text) {
		if r > '~' || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,-_/+", r) {
			escaped.WriteRune(r)
		} else {
			fmt.Fprintf(&escaped, "#%d;", r)
		}
	}
	if escaped.Len() == 0 {
		return "?"
	}
	return escaped.String()
}
