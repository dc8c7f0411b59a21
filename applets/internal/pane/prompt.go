package pane

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"swarmbox/applets/internal/clients"
	"swarmbox/tmuxcli"
)

// A prompt is the place on a screen where the cursor takes a person's text.
type prompt struct {
	top, bottom   int    // its first and last row
	before, after string // the squeezed text on each side of the cursor, hints left out
	empty         bool
	hinted        bool // one of the client's own placeholders follows the cursor
}

// signs are what programs put before their input, and shells usually do not.
const signs = "›❯>┃"

// isPromptSign recognises a lone sign, or one word that ends in ">".
func isPromptSign(text string) bool {
	if utf8.RuneCountInString(text) == 1 {
		return strings.Contains(signs, text)
	}
	return strings.HasSuffix(text, ">") && !strings.Contains(text, " ")
}

// startsWithAny says that the row's first character is one of chars, in which
// a space stands for none.
func (r row) startsWithAny(chars string) bool {
	if x := r.indent(); x < len(r) {
		return strings.ContainsRune(chars, r[x].r)
	}
	return strings.Contains(chars, " ")
}

// findPrompt finds a known client's prompt around the cursor.
func findPrompt(s screen, look clients.Look) (prompt, bool) {
	if look.Gutter {
		return findGutterPrompt(s, look)
	}
	top := s.y
	for top > 0 && !(s.rows[top].startsWithAny(look.Signs) && s.rows[top-1].startsWithAny(look.Above)) {
		top--
	}
	bottom := top
	closing := look.Below
	if top > 0 && s.rows[top-1].String() != "" {
		closing = strings.ReplaceAll(closing, " ", "") // in a frame, an empty row is the draft's
	}
	for bottom+1 < len(s.rows) && !s.rows[bottom+1].startsWithAny(closing) {
		bottom++
	}
	margin := s.rows[top].indent() + 1
	if bottom < s.y && s.x == margin+1 && joined(s.rows[bottom+1:s.y+1]) == "" && joined(s.rows[s.y+1:]) != "" {
		bottom = s.y // a prompt without a frame, whose draft ends in empty lines
	}
	if top == 0 || bottom < s.y || bottom+1 == len(s.rows) || top == s.y && s.x < margin {
		return prompt{}, false
	}
	inner := s
	inner.rows = slices.Clone(s.rows)
	for y := top + 1; y <= bottom; y++ {
		if r := s.rows[y]; r.indent() == margin-1 && r.startsWithAny(look.Signs) {
			inner.rows[y] = slices.Clone(r)
			inner.rows[y][margin-1].r = ' ' // the sign is a bar down the side
		}
	}
	p := readPrompt(inner, top, bottom, margin, look.Hints)
	if s.rows[bottom+1].String() == "" && p.empty {
		// Empty rows are no frame: they surround a shell's sign too, and a draft
		// may go on after one. Only the placeholder proves the prompt empty.
		return p, p.hinted
	}
	return p, true
}

// isMenuRow recognises a command on offer above the prompt, between two gutters.
func isMenuRow(r row, gutter string) bool {
	return strings.HasPrefix(r.String(), gutter+" /") && strings.HasSuffix(r.String(), gutter)
}

func findGutterPrompt(s screen, look clients.Look) (prompt, bool) {
	first, last := s.y, s.y
	for first > 0 && s.rows[first-1].startsWithAny(look.Signs) && !isMenuRow(s.rows[first-1], look.Signs) {
		first--
	}
	for last+1 < len(s.rows) && s.rows[last+1].startsWithAny(look.Signs) {
		last++
	}
	top, bottom := first+1, last-2
	if s.y < top || s.y > bottom || last+1 == len(s.rows) ||
		!s.rows[s.y].startsWithAny(look.Signs) || !s.rows[last+1].startsWithAny(look.Below) {
		return prompt{}, false
	}
	// Cut the gutter off each row, and any side bar.
	gutter := s.rows[last+1].indent()
	rule, _, _ := strings.Cut(s.rows[last+1].String(), " ")
	inner := screen{rows: slices.Clone(s.rows), x: s.x - gutter - 1, y: s.y}
	for y := top; y <= bottom; y++ {
		r, _ := s.rows[y].split(gutter + utf8.RuneCountInString(rule))
		_, inner.rows[y] = r.split(gutter + 1)
	}
	return readPrompt(inner, top, bottom, 0, look.Hints), true
}

// findBarePrompt finds a lone sign before the cursor, as any line editor shows.
func findBarePrompt(s screen) (prompt, bool) {
	for top := s.y; top >= 0; top-- {
		r := s.rows[top]
		if word, _, _ := strings.Cut(r.String(), " "); isPromptSign(word) {
			p := readPrompt(s, top, s.y, r.indent()+utf8.RuneCountInString(word), nil)
			// Further up, the sign is live only if our own text wraps from it to the cursor.
			left, _ := s.rows[s.y].split(s.x)
			return p, top == s.y || isWakeUp(p.before) && left.String() != ""
		}
	}
	return prompt{}, false
}

// findBareLine finds the cursor at the start of an empty last line, or after
// our own text there.
func findBareLine(s screen) (prompt, bool) {
	if joined(s.rows[s.y+1:]) != "" {
		return prompt{}, false
	}
	if s.rows[s.y].String() == "" {
		return prompt{empty: true}, s.x == 0
	}
	for top := s.y; top >= 0; top-- {
		if text := joined(s.rows[top : s.y+1]); isWakeUp(text) {
			return prompt{before: text}, true
		}
	}
	return prompt{}, false
}

// readPrompt reads rows top to bottom, of which the first starts at column margin.
func readPrompt(s screen, top, bottom, margin int, hints []string) prompt {
	rows := slices.Clone(s.rows[top : bottom+1])
	x, y := s.x, s.y-top
	_, rows[0] = rows[0].split(margin)
	if y == 0 {
		x -= margin
	}
	left, right := rows[y].split(max(x, 0))
	p := prompt{top: top, bottom: bottom, before: joined(rows[:y]) + squeeze(left.String())}
	rest := append([]row{right}, rows[y+1:]...)
	p.after = joined(rest)
	p.hinted = slices.ContainsFunc(hints, func(start string) bool { return strings.HasPrefix(p.after, squeeze(start)) })
	if s.cursorHidden {
		// The program's own cursor covers a hint's first letter, at full strength.
		_, rest[0] = right.split(1)
	}
	faint := joined(rest) != "" && !slices.ContainsFunc(rest, func(r row) bool { return !r.faint() })
	placeholder := p.hinted || faint
	if placeholder {
		p.after = ""
	}
	// Spaces and empty lines are the start of a draft too.
	p.empty = p.before+p.after == "" && y == 0 && x >= 0 && x <= 2 && (placeholder || top == bottom)
	return p
}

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
