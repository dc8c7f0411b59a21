package pane

import (
	"slices"
	"strings"
	"unicode"

	"swarmbox/tmuxcli"
)

// A screen is a pane's text, with the one attribute that matters here.
type screen struct {
	rows []row
	x, y int // the cursor; y is always a valid row

	cursorHidden bool // so the program paints its own, if any
}

// A row has a cell for each rune, so a wide character shifts the columns after
// it. That is harmless: only an empty prompt or our own text is ever measured.
type row []cell

type cell struct {
	r     rune
	faint bool // how clients draw hints, and never what a person typed
}

func parseScreen(c tmuxcli.Capture) screen {
	s := screen{rows: make([]row, max(len(c.Rows), c.CursorY+1)), x: c.CursorX, y: c.CursorY}
	s.cursorHidden = !c.CursorShown
	faint := false // attributes carry over from row to row
	for y, line := range c.Rows {
		for line != "" {
			text, escape, _ := strings.Cut(line, "\x1b")
			for _, r := range text {
				if r >= ' ' || r == '\t' {
					s.rows[y] = append(s.rows[y], cell{r, faint})
				}
			}
			line, faint = skipEscape(escape, faint)
		}
	}
	return s
}

// skipEscape passes over what follows an ESC: tmux prints only attributes and
// hyperlinks.
func skipEscape(s string, faint bool) (rest string, nowFaint bool) {
	if strings.HasPrefix(s, "]") {
		_, rest, _ = strings.Cut(s, "\x1b\\")
		return rest, faint
	}
	list, rest, _ := strings.Cut(strings.TrimPrefix(s, "["), "m")
	codes := strings.Split(list, ";")
	for i := 0; i < len(codes); i++ {
		switch codes[i] {
		case "", "0", "22":
			faint = false
		case "2":
			faint = true
		case "38", "48", "58": // a colour follows: 5;N or 2;R;G;B
			i += 2
			if i <= len(codes) && codes[i-1] == "2" {
				i += 2
			}
		}
	}
	return rest, faint
}

// String returns the row's text without the spaces around it.
func (r row) String() string {
	var b strings.Builder
	for _, c := range r {
		b.WriteRune(c.r)
	}
	return strings.TrimSpace(b.String())
}

// split returns the cells before column x, and the others.
func (r row) split(x int) (left, right row) {
	x = min(x, len(r))
	return r[:x], r[x:]
}

// indent returns the column of the first character.
func (r row) indent() int {
	for x, c := range r {
		if !unicode.IsSpace(c.r) {
			return x
		}
	}
	return len(r)
}

// faint says that the row has no character of normal strength.
func (r row) faint() bool {
	for _, c := range r {
		if !c.faint && !unicode.IsSpace(c.r) {
			return false
		}
	}
	return true
}

// squeeze drops all white space, so that texts compare however they wrap.
func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

// joined returns the squeezed text of rows.
func joined(rows []row) string {
	var b strings.Builder
	for _, r := range rows {
		b.WriteString(squeeze(r.String()))
	}
	return b.String()
}

// shows says that rows hold one of the phrases, in any case, however it wraps
// and whatever box is drawn around it.
func shows(rows []row, phrases ...string) bool {
	text := strings.ToLower(strings.NewReplacer("│", "", "┃", "").Replace(joined(rows)))
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(text, strings.ToLower(squeeze(phrase)))
	})
}

// lastRows returns the end of rows that holds n rows with text.
func lastRows(rows []row, n int) []row {
	y := len(rows)
	for y > 0 && n > 0 {
		y--
		if rows[y].String() != "" {
			n--
		}
	}
	return rows[y:]
}

// withoutClocks returns the rows' words, but for times of day.
func withoutClocks(rows []row) string {
	var b strings.Builder
	for _, r := range rows {
		for word := range strings.FieldsSeq(r.String()) {
			if !isClock(word) {
				b.WriteString(word)
			}
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func isClock(word string) bool {
	digit := func(i int) bool { return i >= 0 && i < len(word) && word[i] >= '0' && word[i] <= '9' }
	colon := strings.LastIndexByte(word, ':')
	return digit(colon-1) && digit(colon+1) && digit(colon+2)
}
