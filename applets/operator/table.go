package operator

import (
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
)

// A column of a table gives way, down to its least width, when the table is too
// wide. With no least width it never does.
type column struct {
	title string
	right bool
	least int
}

type cell struct {
	text   string
	colour cli.Colour
	// painted replaces text, if set. It must be as wide, and is never clipped.
	painted string
}

func plain(text string) cell { return cell{text: text} }

type table struct {
	columns []column
	rows    [][]cell
}

const gutter = "  "

func (t *table) add(row ...cell) {
	for i := range row {
		row[i].text = protocol.Printable(row[i].text)
	}
	t.rows = append(t.rows, row)
}

// fit returns the columns' widths, and how much room is left over.
func (t *table) fit(room int) (widths []int, spare int) {
	spare = room + len(gutter)
	for i, c := range t.columns {
		width := cli.Width(c.title)
		for _, row := range t.rows {
			width = max(width, cli.Width(row[i].text))
		}
		widths, spare = append(widths, width), spare-width-len(gutter)
	}
	for ; spare < 0; spare++ {
		widest := -1
		for i, c := range t.columns {
			if c.least > 0 && widths[i] > c.least && (widest < 0 || widths[i] > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}
	return widths, spare
}

func (t *table) lines(room int, painter cli.Painter) (lines []string) {
	widths, _ := t.fit(room)
	titles := make([]cell, len(t.columns))
	for i, c := range t.columns {
		titles[i] = cell{text: c.title, colour: cli.Dim}
	}
	for _, row := range append([][]cell{titles}, t.rows...) {
		parts := make([]string, len(row))
		for i, c := range row {
			text := cli.Clip(c.text, widths[i])
			padding := strings.Repeat(" ", max(0, widths[i]-cli.Width(text)))
			if text = painter.Paint(c.colour, text); c.painted != "" {
				text = c.painted
			}
			if parts[i] = text + padding; t.columns[i].right {
				parts[i] = padding + text
			}
		}
		lines = append(lines, strings.TrimRight(strings.Join(parts, gutter), " "))
	}
	return lines
}

// paragraph wraps text under a hanging indent.
func paragraph(first, text string, room int) []string {
	indent := strings.Repeat(" ", cli.Width(first))
	lines := cli.Wrap(protocol.Printable(text), room-len(indent))
	for i := range lines {
		lines[i], first = first+lines[i], indent
	}
	return lines
}

func printLines(env *cli.Env, lines []string) error {
	_, err := env.Stdout.Write([]byte(strings.Join(lines, "\n") + "\n"))
	return err
}
