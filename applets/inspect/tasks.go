package inspect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// Without --all, the list has the finished and cancelled tasks of the latest day of work, within these bounds.
const (
	recentTasks = 20
	mostTasks   = 100
)

// A taskFact is one run of a task, as --json gives it.
type taskFact struct {
	Task    string      `json:"task"`
	State   task.State  `json:"state"`
	Role    string      `json:"role"`
	Worker  int         `json:"worker,omitempty"`
	Commit  string      `json:"commit"`
	Cause   string      `json:"cause"`
	Hold    task.Reason `json:"hold,omitempty"`
	After   []string    `json:"after,omitempty"`
	Marks   []task.Mark `json:"marks,omitempty"`
	Run     string      `json:"run"`
	Returns int         `json:"returns"`
	Runs    int         `json:"runs"`
	Tokens  int64       `json:"tokens"`
	Cost    float64     `json:"cost"` // in dollars
	Sent    time.Time   `json:"sent_at"`
	Since   time.Time   `json:"since"`
	Branch  string      `json:"branch,omitempty"`
	Subject string      `json:"subject,omitempty"`
	Added   int         `json:"added"`
	Removed int         `json:"removed"`
	Earlier []taskFact  `json:"earlier,omitempty"` // the oldest first

	status task.Status
	bill   worklog.Bill
}

// runsOf returns every run of a task, the oldest first.
func runsOf(s task.Status) (runs []task.Status) {
	for _, r := range s.Earlier {
		end := cmp.Or(r.End, &task.End{})
		run := task.Status{Record: &r, State: end.State, Cause: end.Cause, Commit: end.Commit, Since: end.At}
		runs = append(runs, run)
	}
	return append(runs, s)
}

// changeOf returns the commit that has a run's work, and the base to compare it with. The base is ""
// for a commit that has landed, and without `land`.
func changeOf(s task.Status) (commit, base string) {
	if s.State == task.Finished {
		return s.Commit, ""
	}
	for _, step := range slices.Backward(s.Steps) {
		// The operator's step for a conflict has a base that the work has yet to merge.
		if step.From != protocol.Operator && step.Commit != step.Base && step.Commit != "" {
			return step.Commit, step.Base
		}
	}
	return "", ""
}

// describe adds what git and the receipts know of some tasks, and of their earlier runs.
func describe(env *cli.Env, proj *project.Project, tasks []task.Status) ([]taskFact, error) {
	var runs []task.Status
	for _, s := range tasks {
		runs = append(runs, runsOf(s)...)
	}
	if err := desk.Follow(proj, runs); err != nil {
		return nil, err
	}
	steps, bases := make([][]task.Step, len(runs)), map[string]string{}
	for i, s := range runs {
		steps[i] = s.Steps
		if commit, base := changeOf(s); protocol.IsCommitID(commit) {
			bases[commit] = base
		}
	}
	summaries, err := gitcli.Repo{Dir: proj.Root}.Summaries(bases)
	if err != nil {
		env.Warnf("some subjects and sizes are not known: %v", err)
	}
	facts := make([]taskFact, 0, len(tasks))
	var earlier []taskFact
	for i, bill := range worklog.BillsOf(proj, steps...) {
		f := describeRun(runs[i], bill, summaries)
		if runs[i].Record != tasks[len(facts)].Record {
			earlier = append(earlier, f)
			continue
		}
		f.Earlier, earlier = earlier, nil
		facts = append(facts, f)
	}
	return facts, nil
}

func describeRun(s task.Status, bill worklog.Bill, summaries map[string]gitcli.Summary) taskFact {
	commit, base := changeOf(s)
	f := taskFact{
		Task: s.Name, State: s.State, Role: s.Role, Worker: s.Worker, Commit: s.Commit, Cause: s.Cause,
		After: s.After, Marks: s.AllMarks(), Run: s.Run, Returns: s.Returns(), Sent: s.Began(), Since: s.Since,
		Runs: bill.Runs, Tokens: bill.Tokens(), Cost: math.Round(bill.CostUSD*1e6) / 1e6,
		Subject: summaries[commit].Subject, status: s, bill: bill,
	}
	// Without `land`, the last commit is only a part of the work.
	if base != "" || s.HasLanded() {
		f.Added, f.Removed = summaries[commit].Added, summaries[commit].Removed
	}
	if s.State == task.Held {
		f.Hold = s.Last().Parked
	}
	if s.End != nil {
		f.Branch = s.End.Branch
	}
	return f
}

// size is "" for work that changes no line.
func (f taskFact) size() string {
	if f.Added+f.Removed == 0 {
		return ""
	}
	return fmt.Sprintf("+%d -%d", f.Added, f.Removed)
}

func (f taskFact) marks() string { return strings.Trim(fmt.Sprint(f.Marks), "[]") }

// Tasks is `swarmbox tasks`.
func Tasks(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	markdown := flags.Bool("markdown", false, "")
	all := flags.Bool("all", false, "")
	since := flags.Period("since")
	name, err := flags.Optional()
	switch {
	case err != nil:
		return err
	case *markdown && (*asJSON || name == ""):
		return cli.Usagef("--markdown takes a task, and no --json")
	case flags.Given("since") && (*all || name != ""):
		return cli.Usagef("--since takes no task, and no --all")
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	if name != "" {
		return showTask(env, proj, name, *asJSON, *markdown)
	}
	var board task.Board
	switch {
	case flags.Given("since"):
		board, err = readSince(proj, env.Now().Add(-*since))
	case *all || *asJSON:
		board, err = task.Read(proj, task.All)
	default:
		board, err = readLatestDay(proj)
	}
	if err != nil {
		return err
	}
	facts, err := describe(env, proj, board.Tasks)
	switch {
	case err != nil:
		return err
	case *asJSON:
		return env.PrintJSON(map[string][]taskFact{"tasks": facts})
	case len(facts)+board.Omitted == 0:
		env.Sayf("There are no tasks. With a `chain`, `swarmbox send --task NAME` starts one.")
		return nil
	}
	room, _ := env.Size()
	painter := env.Painter(env.Stdout)
	lines := needsLines(board.Tasks, health.Take(proj, env.Now()).Stalls, env.Now(), room, painter)
	if len(facts) > 0 {
		lines = append(append(lines, taskTable(facts, env.Now(), room).Lines(room, painter)...), "")
	}
	return env.PrintLines(append(lines, cli.Paragraph("", totals(board, facts), room)...))
}

// isOver reports whether a task needs nothing more, which a failed one does.
func isOver(s task.Status) bool { return s.State == task.Finished || s.State == task.Cancelled }

// omitBefore leaves out the runs that were over before some time.
func omitBefore(board task.Board, start time.Time) task.Board {
	kept := task.Board{Omitted: board.Omitted}
	isOlder := func(r task.Record) bool { return r.End != nil && r.End.At.Before(start) }
	for _, s := range board.Tasks {
		if isOver(s) && s.Since.Before(start) {
			kept.Omitted++
			continue
		}
		had := len(s.Earlier)
		s.Earlier = slices.DeleteFunc(s.Earlier, isOlder)
		kept.Omitted += had - len(s.Earlier)
		kept.Tasks = append(kept.Tasks, s)
	}
	return kept
}

func readSince(proj *project.Project, start time.Time) (task.Board, error) {
	board, err := task.Read(proj, mostTasks)
	isOlder := func(s task.Status) bool { return isOver(s) && s.Since.Before(start) }
	if err == nil && board.Omitted > 0 && !slices.ContainsFunc(board.Tasks, isOlder) {
		board, err = task.Read(proj, task.All)
	}
	return omitBefore(board, start), err
}

// readLatestDay counts the day back from the last task to end, so that Friday's night is whole on Monday.
func readLatestDay(proj *project.Project) (task.Board, error) {
	board, err := task.Read(proj, mostTasks)
	over := slices.DeleteFunc(slices.Clone(board.Tasks), func(s task.Status) bool { return !isOver(s) })
	if len(over) <= recentTasks {
		return board, err
	}
	slices.SortFunc(over, func(a, b task.Status) int { return b.Since.Compare(a.Since) })
	start := over[0].Since.Add(-24 * time.Hour)
	if least := over[recentTasks-1].Since; least.Before(start) {
		start = least
	}
	return omitBefore(board, start), err
}

// cost gives dollars where the client has reported those, and else tokens.
func cost(u protocol.Usage) string {
	if u == (protocol.Usage{}) {
		return ""
	}
	return protocol.Amount{IsDollars: u.CostUSD > 0}.Of(u).String()
}

func needsLines(tasks []task.Status, stalls []health.Finding, now time.Time, room int, painter cli.Painter) []string {
	if !slices.ContainsFunc(tasks, func(s task.Status) bool { return !s.State.Ended() }) {
		// A swarm that is down keeps no task waiting.
		stalls = slices.DeleteFunc(stalls, func(f health.Finding) bool { return !f.Kind.IsFailure() })
	}
	if len(stalls) == 0 {
		return nil
	}
	for i := range stalls {
		stalls[i].Brief = true
	}
	return slices.Concat([]string{painter.Paint(cli.Red, "Needs you:")}, stallLines(stalls, now, room, painter),
		[]string{""})
}

func taskTable(facts []taskFact, now time.Time, room int) *cli.Table {
	const subject, essential = 2, 6 // the subject's column, and how many columns any terminal gets
	t := &cli.Table{Columns: []cli.Column{
		{Title: "TASK", Least: 16}, {Title: "STATE"}, {Title: "SUBJECT OR WHY", Least: 50},
		{Title: "LINES", Right: true}, {Title: "RUNS", Right: true}, {Title: "COST", Right: true},
		{Title: "RESULT"}, {Title: "TIME", Right: true}, {Title: "RETURNS", Right: true},
	}}
	slices.SortStableFunc(facts, func(a, b taskFact) int { return byNeed(a.status, b.status) })
	for _, f := range facts {
		t.Add(taskRow(cli.Cell{Text: f.Task, Colour: cli.Bold}, f, now)...)
		for _, run := range slices.Backward(f.Earlier) {
			t.Add(taskRow(cli.Cell{Text: "  earlier", Colour: cli.Dim}, run, now)...)
		}
	}
	// The last columns go before the subjects are cut short.
	for _, spare := t.Fit(room); spare < 0 && len(t.Columns) > essential; _, spare = t.Fit(room) {
		t.Columns = t.Columns[:len(t.Columns)-1]
	}
	if _, spare := t.Fit(room); spare < 0 {
		t.Columns[subject].Least = max(12, t.Columns[subject].Least+spare)
	}
	return t
}

func taskRow(name cli.Cell, f taskFact, now time.Time) []cli.Cell {
	about := cli.Cell{Text: cmp.Or(whereOrWhy(f.status), f.Subject)}
	if f.State == task.Held {
		about.Text = cmp.Or(f.Subject, about.Text) // the cause is above the table
	}
	if f.Marks != nil {
		about = cli.Cell{Text: f.marks() + " · " + about.Text, Colour: cli.Yellow}
	}
	return []cli.Cell{name, stateCell(f.status), about, {Text: f.size()}, countCell(f.Runs, cli.Plain),
		{Text: strings.TrimSuffix(cost(f.bill.Usage), " tokens")}, {Text: cmp.Or(f.Branch, protocol.Short(f.Commit))},
		{Text: cli.Age(timeTaken(f.status, now))}, countCell(f.Returns, cli.Yellow)}
}

// totals adds up the rows of the table.
func totals(board task.Board, facts []taskFact) string {
	var total worklog.Bill
	for _, f := range facts {
		for _, run := range append(f.Earlier, f) {
			total.Runs += run.Runs
			total.Add(run.bill.Usage)
		}
	}
	summary := cmp.Or(countStates(board.Tasks), "No task in that time")
	if total.Runs > 0 {
		summary += ", in " + cli.Count(total.Runs, "run")
	}
	if total.Tokens() > 0 {
		summary += ", for " + protocol.Amount{}.Of(total.Usage).String()
	}
	if total.CostUSD > 0 {
		summary += " and " + cost(total.Usage)
	}
	if board.Omitted > 0 {
		summary += fmt.Sprintf("; `swarmbox tasks --all` shows %d more that ended earlier", board.Omitted)
	}
	return summary + "."
}

// statesByNeed puts first what needs the person most.
var statesByNeed = []task.State{task.Held, task.Failed, task.Working, task.Blocked, task.Finished, task.Cancelled}

// byNeed orders by state. Within one, work in hand, marked tasks and the latest to end come first.
func byNeed(a, b task.Status) int {
	rank := func(s task.Status) int {
		if s.State == task.Working && s.Stage == history.Waiting || s.State == task.Finished && s.AllMarks() == nil {
			return 2*slices.Index(statesByNeed, s.State) + 1
		}
		return 2 * slices.Index(statesByNeed, s.State)
	}
	if rank(a) == rank(b) && a.State.Ended() {
		return b.Since.Compare(a.Since)
	}
	return rank(a) - rank(b)
}

func countStates(tasks []task.Status) string {
	counts := map[task.State]int{}
	for _, s := range tasks {
		counts[s.State]++
	}
	var parts []string
	for _, state := range statesByNeed {
		if counts[state] > 0 {
			parts = append(parts, strconv.Itoa(counts[state])+" "+string(state))
		}
	}
	return strings.Join(parts, ", ")
}

var stateColours = map[task.State]cli.Colour{
	task.Held: cli.Yellow, task.Failed: cli.Red, task.Working: cli.Cyan,
	task.Finished: cli.Green, task.Cancelled: cli.Dim,
}

func stateCell(s task.Status) cli.Cell {
	return cli.Cell{Text: string(s.State), Colour: stateColours[s.State]}
}

// whereOrWhy is one line.
func whereOrWhy(s task.Status) string {
	switch {
	case s.Cause != "" || s.State.Ended():
		return protocol.OneLine(s.Cause)
	case s.State == task.Blocked:
		return "about to start"
	case s.Stage == history.Queued:
		return "being delivered"
	case s.Stage == history.Working:
		return "with " + protocol.WorkerName(s.Role, max(1, s.Worker))
	case s.Role == "":
		return "landing"
	}
	return "waits for " + s.Role
}

func timeTaken(s task.Status, now time.Time) time.Duration {
	if s.State.Ended() {
		return s.Since.Sub(s.Began())
	}
	return now.Sub(s.Began())
}
