package inspect

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/history"
)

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
