package inspect

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// A screen is `status --watch` on a terminal.
type screen struct {
	env     *cli.Env
	changes *safedir.Watch
	backlog []task.Status
}

// open takes the alternate screen, without a cursor or wrapping: a long line must not scroll it.
func (sc *screen) open()  { fmt.Fprint(sc.env.Stdout, "\x1b[?1049h\x1b[?25l\x1b[?7l") }
func (sc *screen) close() { fmt.Fprint(sc.env.Stdout, "\x1b[?7h\x1b[?25h\x1b[?1049l") }

func (sc *screen) paint(proj *project.Project, o *health.Snapshot) error {
	if sc.changes == nil {
		sc.changes = task.Watch(proj)
	}
	if proj.Root != "" && sc.changes.Changed() {
		var err error
		if sc.backlog, err = readBacklog(proj); err != nil {
			sc.changes = nil // the snapshot has the cause, as a stall
		}
	}
	columns, rows := sc.env.Size()
	rows = max(rows, 8)
	now := sc.env.Now()
	painter := sc.env.Painter(sc.env.Stdout)

	title := cli.Clip(protocol.Printable(filepath.Base(proj.Worktrees()[0])), columns-10)
	gap := strings.Repeat(" ", max(1, columns-cli.Width(title)-len(time.TimeOnly)))
	lines := []string{painter.Paint(cli.Bold, title) + gap + painter.Paint(cli.Dim, now.Local().Format(time.TimeOnly))}
	lines = append(lines, needLines(o.Stalls, rows/8, columns, painter)...)
	roles := append([]string{""}, roleLines(o, now, columns, painter)...)
	if len(sc.backlog) > 0 {
		settings, _ := proj.Settings(proj.Root) // the snapshot has any fault
		lines = append(lines, "", progressLine(sc.backlog, now, columns, painter), "")
		most := max(rows/6, rows-len(lines)-len(roles)-1)
		lines = append(lines, trackLines(sc.backlog, settings.Chain.Roles, now, most, columns, painter)...)
	}
	lines = append(lines, roles...)
	if len(lines) > rows {
		lines = append(lines[:rows-1], "… `swarmbox status` shows the rest")
	}
	// Each line is erased before it is written, since erasing after a full one takes its last column.
	_, err := fmt.Fprint(sc.env.Stdout, "\x1b[H\x1b[K", strings.Join(lines, "\r\n\x1b[K"), eraseBelow(len(lines), rows))
	return err
}

func eraseBelow(used, rows int) string {
	if used == rows {
		return ""
	}
	return "\r\n\x1b[J"
}

// readBacklog returns the tasks of the latest stretch of work: all that are open or
// failed, and those that ended since the swarm last had nothing to do.
func readBacklog(proj *project.Project) ([]task.Status, error) {
	// The tasks of one `send` may end before the next is written.
	const pause = time.Minute
	for ended := recentTasks; ; ended *= 4 {
		board, err := task.Read(proj, ended)
		var tasks, over []task.Status
		var start time.Time
		take := func(s task.Status) {
			tasks = append(tasks, s)
			if s.State != task.Failed && (start.IsZero() || s.Began().Before(start)) {
				start = s.Began()
			}
		}
		for _, s := range board.Tasks {
			if isOver(s) {
				over = append(over, s)
			} else {
				take(s)
			}
		}
		slices.SortFunc(over, func(a, b task.Status) int { return b.Since.Compare(a.Since) })
		for _, s := range over {
			if s.Since.Add(pause).Before(start) {
				return tasks, err
			}
			take(s)
		}
		if board.Omitted == 0 || err != nil {
			return tasks, err
		}
	}
}

// needLines gives each of the first stalls a line, and another for its remedy.
func needLines(stalls []health.Finding, most, room int, painter cli.Painter) []string {
	if len(stalls) == 0 {
		return []string{painter.Paint(cli.Green, "Nothing needs you.")}
	}
	heading := "Needs you: " + cli.Count(len(stalls), "stall")
	if len(stalls) > most {
		heading += "; `swarmbox status` shows them all"
	}
	lines := []string{painter.Paint(cli.Red, heading)}
	for _, f := range stalls[:min(len(stalls), most)] {
		text := protocol.Printable(protocol.OneLine(f.Text()))
		lines = append(lines, cli.Clip("! "+text, room), "    "+painter.Paint(cli.Cyan, protocol.Printable(f.Remedy)))
	}
	return lines
}

// progressLine fills a bar with the tasks that have finished, failed or are held.
func progressLine(tasks []task.Status, now time.Time, room int, painter cli.Painter) string {
	counts := map[task.State]int{}
	whole := span{from: now}
	for _, s := range tasks {
		counts[s.State]++
		until := s.Began().Add(timeTaken(s, now))
		if s.Began().Before(whole.from) {
			whole.from = s.Began()
		}
		if until.After(whole.to) {
			whole.to = until
		}
	}
	total := len(tasks) - counts[task.Cancelled]
	text := fmt.Sprintf("  %d of %d finished in %s", counts[task.Finished], total, cli.Age(whole.length()))
	for _, state := range []task.State{task.Failed, task.Held} {
		if counts[state] > 0 {
			text += fmt.Sprintf(", %d %s", counts[state], state)
		}
	}
	width := min(30, max(5, room-len(text)))
	bar := ""
	counted, filled := 0, 0
	for _, state := range []task.State{task.Finished, task.Failed, task.Held} {
		counted += counts[state]
		upTo := width * counted / max(1, total)
		mark := "▒"
		if state == task.Finished {
			mark = workingMark
		}
		bar += painter.Paint(stateColours[state], strings.Repeat(mark, upTo-filled))
		filled = upTo
	}
	return bar + painter.Paint(cli.Dim, strings.Repeat(waitingMark, width-filled)) + text
}

// trackLines shows how far down the chain the tasks are, in at most so many rows.
func trackLines(tasks []task.Status, chain []string, now time.Time, most, room int, painter cli.Painter) []string {
	t := cli.Table{Columns: []cli.Column{
		{Title: "TASK", Least: 12}, {Title: "CHAIN"}, {Title: "STATE"}, {Title: "WHERE OR WHY", Least: 12},
		{Title: "TIME", Right: true},
	}}
	// What needs the person is at the top of the screen, so here the work in hand comes first.
	idle := func(s task.Status) bool { return s.State != task.Working || s.Stage == history.Waiting }
	tasks = slices.SortedStableFunc(slices.Values(tasks), byNeed)
	tasks = append(slices.DeleteFunc(slices.Clone(tasks), idle),
		slices.DeleteFunc(tasks, func(s task.Status) bool { return !idle(s) })...)
	if len(tasks) > most {
		most--
	}
	for _, s := range tasks[:min(len(tasks), most)] {
		where := whereOrWhy(s)
		if s.State == task.Finished {
			where = protocol.Short(s.Commit)
		}
		t.Add(cli.Cell{Text: s.Name, Colour: cli.Bold}, trackCell(s, chain, painter), stateCell(s),
			cli.Cell{Text: where}, cli.Cell{Text: cli.Age(timeTaken(s, now))})
	}
	lines := t.Lines(room, painter)
	if len(tasks) > most {
		lines = append(lines, painter.Paint(cli.Dim, cli.Clip("… and "+countStates(tasks[most:]), room)))
	}
	return lines
}

// trackCell has a mark for each role: passed, the one that has the task, and to come.
func trackCell(s task.Status, chain []string, painter cli.Painter) cli.Cell {
	at := slices.Index(chain, s.Role)
	if at < 0 || s.Last().Meaning == protocol.Final && s.State != task.Held {
		at = len(chain)
	}
	if s.Role == protocol.Operator {
		at = 0
	}
	here := "◐"
	if s.State == task.Blocked || s.Stage == history.Waiting {
		here = "○"
	}
	passed := strings.Repeat("●", at)
	ahead := strings.Repeat("·", max(0, len(chain)-at-1))
	if at == len(chain) {
		here = ""
	}
	return cli.Cell{
		Text: passed + here + ahead,
		Painted: painter.Paint(cli.Green, passed) + painter.Paint(stateColours[s.State], here) +
			painter.Paint(cli.Dim, ahead),
	}
}
