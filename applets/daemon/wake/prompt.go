package wake

import (
	"slices"
	"strings"
	"unicode/utf8"

	"swarmbox/applets/clients"
	"swarmbox/protocol"
)

// A prompt is the place on a screen where the cursor takes a person's text.
type prompt struct {
	top, bottom   int    // its first and last row
	before, after string // the squeezed text on each side of the cursor, hints left out
	empty         bool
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

func (r row) startsWithAny(chars string) bool {
	x := r.indent()
	return x < len(r) && strings.ContainsRune(chars, r[x].r)
}

// findPrompt finds a known client's prompt around the cursor.
func findPrompt(s screen, look clients.Look) (prompt, bool) {
	if look.Sign == "" {
		return prompt{}, false
	}
	top := s.y
	for top >= 0 && !s.rows[top].startsWithAny(look.Sign) {
		top--
	}
	if top < 1 || !s.rows[top-1].startsWithAny(look.Above) {
		return prompt{}, false
	}
	bottom := top
	for bottom+1 < len(s.rows) && !s.rows[bottom+1].startsWithAny(look.Below) {
		bottom++
	}
	if bottom < s.y || bottom+1 == len(s.rows) {
		return prompt{}, false
	}
	return readPrompt(s, top, bottom, s.rows[top].indent()+1, look.Placeholders), true
}

// findBarePrompt finds a lone sign before the cursor, as any line editor shows.
func findBarePrompt(s screen) (prompt, bool) {
	for top := s.y; top >= 0; top-- {
		r := s.rows[top]
		if word, _, _ := strings.Cut(r.String(), " "); isPromptSign(word) {
			p := readPrompt(s, top, s.y, r.indent()+utf8.RuneCountInString(word), nil)
			// Further up, only our own wrapped text proves that the sign is still live.
			return p, top == s.y || p.before == squeeze(protocol.WakeText)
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
	if s.x == 0 {
		return prompt{empty: true}, s.rows[s.y].String() == ""
	}
	for top := s.y; top >= 0; top-- {
		if text := joined(s.rows[top : s.y+1]); text == squeeze(protocol.WakeText) {
			return prompt{before: text}, true
		}
	}
	return prompt{}, false
}

// readPrompt reads rows top to bottom, of which the first starts at column margin.
func readPrompt(s screen, top, bottom, margin int, placeholders []string) prompt {
	rows := slices.Clone(s.rows[top : bottom+1])
	x, y := s.x, s.y-top
	if _, rows[0] = rows[0].split(margin); y == 0 {
		x -= margin
	}
	left, right := rows[y].split(max(x, 0))
	p := prompt{top: top, bottom: bottom, before: joined(rows[:y]) + squeeze(left.String())}
	rest := append([]row{right}, rows[y+1:]...)
	p.after = joined(rest)
	hint := !slices.ContainsFunc(rest, func(r row) bool { return !r.faint() }) ||
		slices.ContainsFunc(placeholders, func(start string) bool { return strings.HasPrefix(p.after, squeeze(start)) })
	if hint {
		p.after = ""
	}
	p.empty = p.before+p.after == "" && y == 0 && x >= 0 && x <= 2
	return p
}
