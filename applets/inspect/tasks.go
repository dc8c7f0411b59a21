package inspect

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/protocol"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// recentTasks is how many finished and cancelled tasks are shown without --all.
const recentTasks = 20

// A taskFact is one task, as --json gives it.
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
}

func describeTask(s task.Status, bill worklog.Bill) taskFact {
	f := taskFact{
		Task: s.Name, State: s.State, Role: s.Role, Worker: s.Worker, Commit: s.Commit, Cause: s.Cause,
		After: s.After, Marks: s.AllMarks(), Run: s.Run, Returns: s.Returns(), Sent: s.Began(), Since: s.Since,
		Runs: bill.Runs, Tokens: bill.Tokens(), Cost: math.Round(bill.CostUSD*1e6) / 1e6,
	}
	if s.State == task.Held {
		f.Hold = s.Last().Parked
	}
	return f
}

// Tasks is `swarmbox tasks`.
func Tasks(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	markdown := flags.Bool("markdown", false, "")
	all := flags.Bool("all", false, "")
	name, err := flags.Optional()
	switch {
	case err != nil:
		return err
	case *markdown && (*asJSON || name == ""):
		return cli.Usagef("--markdown takes a task, and no --json")
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	if name != "" {
		return showTask(env, proj, name, *asJSON, *markdown)
	}
	ended := recentTasks
	if *all || *asJSON {
		ended = task.All
	}
	board, err := task.Read(proj, ended)
	if err == nil {
		err = desk.Follow(proj, board.Tasks)
	}
	if err != nil {
		return err
	}
	if *asJSON {
		bills := billsOf(proj, board.Tasks)
		facts := make([]taskFact, len(board.Tasks))
		for i, s := range board.Tasks {
			facts[i] = describeTask(s, bills[i])
		}
		return env.PrintJSON(map[string][]taskFact{"tasks": facts})
	}
	if len(board.Tasks) == 0 {
		env.Sayf("There are no tasks. With a `chain`, `swarmbox send --task NAME` starts one.")
		return nil
	}
	columns, _ := env.Size()
	stalls := health.Take(proj, env.Now()).Stalls
	return env.PrintLines(boardLines(proj, board, stalls, env.Now(), columns, env.Painter(env.Stdout)))
}

func billsOf(proj *project.Project, tasks []task.Status) []worklog.Bill {
	steps := make([][]task.Step, len(tasks))
	for i, s := range tasks {
		steps[i] = s.Steps
	}
	return worklog.BillsOf(proj, steps...)
}

// cost gives dollars where the client has reported those, and else tokens.
func cost(u protocol.Usage) string {
	if u == (protocol.Usage{}) {
		return ""
	}
	return protocol.Amount{IsDollars: u.CostUSD > 0}.Of(u).String()
}

func boardLines(proj *project.Project, board task.Board, stalls []health.Finding, now time.Time, room int,
	painter cli.Painter) []string {
	var lines []string
	if !slices.ContainsFunc(board.Tasks, func(s task.Status) bool { return !s.State.Ended() }) {
		// A swarm that is down keeps no task waiting.
		stalls = slices.DeleteFunc(stalls, func(f health.Finding) bool { return !f.Kind.IsFailure() })
	}
	if len(stalls) > 0 {
		lines = append(lines, painter.Paint(cli.Red, "Needs you:"))
		lines = append(lines, stallLines(stalls, now, room, painter)...)
		lines = append(lines, "")
	}
	t := cli.Table{Columns: []cli.Column{
		{Title: "TASK", Least: 16}, {Title: "STATE"}, {Title: "WHERE OR WHY", Least: 12},
		{Title: "COMMIT"}, {Title: "TIME", Right: true}, {Title: "RETURNS", Right: true},
		{Title: "RUNS", Right: true}, {Title: "COST", Right: true},
	}}
	tasks := byNeed(board.Tasks)
	var total worklog.Bill
	for i, bill := range billsOf(proj, tasks) {
		s := tasks[i]
		total.Runs += bill.Runs
		total.Add(bill.Usage)
		t.Add(cli.Cell{Text: s.Name, Colour: cli.Bold}, stateCell(s), cli.Cell{Text: whereOrWhy(s)},
			cli.Cell{Text: protocol.Short(s.Commit)}, cli.Cell{Text: cli.Age(timeTaken(s, now))},
			countCell(s.Returns(), cli.Yellow), countCell(bill.Runs, cli.Plain),
			cli.Cell{Text: strings.TrimSuffix(cost(bill.Usage), " tokens")})
	}
	summary := countStates(board.Tasks)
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
	lines = append(append(lines, t.Lines(room, painter)...), "")
	return append(lines, cli.Paragraph("", summary+".", room)...)
}

// statesByNeed puts first what needs the person most.
var statesByNeed = []task.State{task.Held, task.Failed, task.Working, task.Blocked, task.Finished, task.Cancelled}

// byNeed sorts by state. Within one, work in hand and the latest to end come first.
func byNeed(tasks []task.Status) []task.Status {
	rank := func(s task.Status) int {
		if s.State == task.Working && s.Stage == history.Waiting {
			return 2*slices.Index(statesByNeed, s.State) + 1
		}
		return 2 * slices.Index(statesByNeed, s.State)
	}
	return slices.SortedStableFunc(slices.Values(tasks), func(a, b task.Status) int {
		if a.State == b.State && a.State.Ended() {
			return b.Since.Compare(a.Since)
		}
		return rank(a) - rank(b)
	})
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
	case s.AllMarks() != nil:
		return strings.Trim(fmt.Sprint(s.AllMarks()), "[]")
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
