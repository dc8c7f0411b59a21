package cli

import (
	"strings"
	"unicode"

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
		parts := make([]string, len(t.Columns))
		for i, c := range row[:len(parts)] {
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

// Width is the number of terminal columns that printable text takes.
func Width(text string) (columns int) {
	last := rune(0)
	for _, r := range text {
		columns += advance(last, r)
		last = r
	}
	return columns
}

const (
	joiner     = '\u200d' // makes one emoji of two
	emojiStyle = '\ufe0f' // widens the sign before it
)

func advance(last, r rune) int {
	switch {
	case r < 0x300:
		return 1
	case r == emojiStyle && !isWide(last):
		return 1
	case last == joiner && r >= 0x2600, r >= 0x1f3fb && r <= 0x1f3ff && isWide(last),
		r >= 0x1160 && r <= 0x11ff, unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	case isWide(r):
		return 2
	}
	return 1
}

// isWide covers the East Asian scripts and the emoji that are wide by default.
func isWide(r rune) bool {
	for _, span := range [...][2]rune{
		{0x1100, 0x115f}, {0x231a, 0x231b}, {0x23e9, 0x23ec}, {0x23f0, 0x23f0}, {0x23f3, 0x23f3},
		{0x25fd, 0x25fe}, {0x2614, 0x2615}, {0x2648, 0x2653}, {0x26a1, 0x26a1}, {0x26aa, 0x26ab},
		{0x26bd, 0x26be}, {0x26d4, 0x26d4}, {0x2705, 0x2705}, {0x270a, 0x270b}, {0x2728, 0x2728},
		{0x274c, 0x274c}, {0x274e, 0x274e}, {0x2753, 0x2755}, {0x2757, 0x2757}, {0x2795, 0x2797},
		{0x2b1b, 0x2b1c}, {0x2b50, 0x2b50}, {0x2b55, 0x2b55}, {0x2e80, 0x303e}, {0x3041, 0xa4cf},
		{0xa960, 0xa97f}, {0xac00, 0xd7a3}, {0xf900, 0xfaff}, {0xfe10, 0xfe19}, {0xfe30, 0xfe6f},
		{0xff01, 0xff60}, {0xffe0, 0xffe6}, {0x16fe0, 0x1b2ff}, {0x1f200, 0x1f64f}, {0x1f680, 0x1f6ff},
		{0x1f7e0, 0x1f7f0}, {0x1f90c, 0x1f9ff}, {0x1fa70, 0x1faff}, {0x20000, 0x3fffd},
	} {
		if r >= span[0] && r <= span[1] {
			return true
		}
	}
	return false
}

// Clip shortens text to at most so many columns, ending it with an ellipsis.
func Clip(text string, columns int) string {
	if Width(text) <= columns {
		return text
	}
	used, last := 0, rune(0)
	for at, r := range text {
		used += advance(last, r)
		last = r
		if used >= columns {
			return text[:at] + "…"
		}
	}
	return text
}

// wrap breaks text at spaces into lines of at most so many columns. A longer
// word, which is likely a path, stays whole.
func wrap(text string, columns int) (lines []string) {
	line := ""
	for word := range strings.FieldsSeq(text) {
		if line != "" && Width(line)+1+Width(word) > columns {
			lines = append(lines, line)
			line = ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	return append(lines, line)
}
