package pane

import (
	"slices"
	"strings"
	"unicode/utf8"

	"swarmbox/applets/internal/clients"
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
