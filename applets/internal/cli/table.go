package cli

import (
	"strings"

	"swarmbox/protocol"
)

// A Column of a table gives way, down to its least width, when the table is too
// wide. With no least width it never does.
type Column struct {
	Title string
	Right bool
	Least int
}

// A Cell is one field of a table.
type Cell struct {
	Text   string
	Colour Colour
	// Painted replaces Text, if set. It must be as wide, and is never clipped.
	Painted string
}

// A Table is rows of text that fit a terminal.
type Table struct {
	Columns []Column
	Rows    [][]Cell
}

const gutter = "  "

// Add adds a row.
func (t *Table) Add(row ...Cell) {
	for i := range row {
		row[i].Text = protocol.Printable(row[i].Text)
	}
	t.Rows = append(t.Rows, row)
}

// Fit returns the columns' widths, and how much room is left over.
func (t *Table) Fit(room int) (widths []int, spare int) {
	spare = room + len(gutter)
	for i, c := range t.Columns {
		width := Width(c.Title)
		for _, row := range t.Rows {
			width = max(width, Width(row[i].Text))
		}
		widths = append(widths, width)
		spare -= width + len(gutter)
	}
	for ; spare < 0; spare++ {
		widest := -1
		for i, c := range t.Columns {
			if c.Least > 0 && widths[i] > c.Least && (widest < 0 || widths[i] > widths[widest]) {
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

// Lines draws the table in at most room columns.
func (t *Table) Lines(room int, painter Painter) (lines []string) {
	widths, _ := t.Fit(room)
	titles := make([]Cell, len(t.Columns))
	for i, c := range t.Columns {
		titles[i] = Cell{Text: c.Title, Colour: Dim}
	}
	for _, row := range append([][]Cell{titles}, t.Rows...) {
		parts := make([]string, len(row))
		for i, c := range row {
			text := Clip(c.Text, widths[i])
			padding := strings.Repeat(" ", max(0, widths[i]-Width(text)))
			text = painter.Paint(c.Colour, text)
			if c.Painted != "" {
				text = c.Painted
			}
			parts[i] = text + padding
			if t.Columns[i].Right {
				parts[i] = padding + text
			}
		}
		lines = append(lines, strings.TrimRight(strings.Join(parts, gutter), " "))
	}
	return lines
}

// Paragraph wraps text under a hanging indent, and keeps its line breaks.
func Paragraph(first, text string, room int) (lines []string) {
	indent := strings.Repeat(" ", Width(first))
	for line := range strings.SplitSeq(protocol.PrintableLines(text), "\n") {
		lines = append(lines, wrap(line, room-len(indent))...)
	}
	for i := range lines {
		lines[i] = first + lines[i]
		first = indent
	}
	return lines
}

// PrintLines prints a report in one write.
func (env *Env) PrintLines(lines []string) error {
	_, err := env.Stdout.Write([]byte(strings.Join(lines, "\n") + "\n"))
	return err
}
