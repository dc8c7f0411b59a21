package protocol

import (
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Lines yields the lines of a file that a person or an agent wrote, with
// their numbers, trimmed, and without the empty ones. A line that is not plain
// text is left out and becomes a fault.
func Lines(data []byte, faults *Faults) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		if !utf8.Valid(data) {
			valid := strings.IndexRune(string(data), utf8.RuneError)
			faults.Add(1+strings.Count(string(data[:valid]), "\n"),
				"the bytes here are not UTF-8; save the file as UTF-8.")
			return
		}
		number := 0
		for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			number++
			line = strings.TrimSpace(line)
			if err := plain(strings.ReplaceAll(line, "\t", " ")); err != nil {
				faults.Add(number, "this line %v.", err)
			} else if line != "" && !yield(number, line) {
				return
			}
		}
	}
}

func plain(s string) error {
	for _, r := range s {
		if r == '\r' {
			return fmt.Errorf("holds a control character, a carriage return (%U); end lines with LF or CRLF", r)
		}
		if unicode.IsControl(r) || r == '\u2028' || r == '\u2029' {
			return fmt.Errorf("holds the control character %U; remove it", r)
		}
	}
	return nil
}

// CheckLine reports why s cannot be a header's value of at most limit code
// points. The error reads on from the value's name.
func CheckLine(s string, limit int) error {
	switch n := utf8.RuneCountInString(s); {
	case strings.TrimSpace(s) == "":
		return fmt.Errorf("is empty; give it a value")
	case !utf8.ValidString(s):
		return fmt.Errorf("has bytes that are not UTF-8")
	case n > limit:
		return fmt.Errorf("has %d characters; shorten it to %d or fewer", n, limit)
	}
	return plain(s)
}

// CleanNote tidies a note, a question or an answer, or says why it cannot be
// one. The error reads on from the text's name.
func CleanNote(text string) (string, error) {
	text = strings.TrimSpace(UnixLines(text))
	return text, CheckLine(strings.NewReplacer("\n", " ", "\t", " ").Replace(text), MaxNote)
}

// UnixLines drops a byte-order mark, and ends every line with LF.
func UnixLines(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
}

// Indent puts a margin before each line of someone's text, so that none can pass
// for a token or a command. But for tabs, the result is Printable.
func Indent(margin, text string) string {
	var out strings.Builder
	for line := range strings.Lines(UnixLines(text)) {
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range parts {
			parts[i] = Printable(parts[i])
		}
		out.WriteString(strings.TrimRight(margin+strings.Join(parts, "\t"), " ") + "\n")
	}
	return out.String()
}

// Printable replaces whatever could move a terminal's cursor or reorder its text.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case unicode.IsControl(r), r >= '\u2028' && r <= '\u202e', r >= '\u2066' && r <= '\u2069':
			return utf8.RuneError
		}
		return r
	}, s)
}

// PrintableLines is Printable for text of several lines.
func PrintableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// OneLine joins a text's words by single spaces.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Quote shows a value from a user's file inside a message.
func Quote(s string) string { return "`" + Printable(shorten(s, 100)) + "`" }

func shorten(s string, most int) string {
	if runes := []rune(s); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return s
}

// ParseDuration reads a duration as Go writes them, or a whole number of days.
func ParseDuration(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return time.Duration(n) * 24 * time.Hour, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s is not a duration; write it like 90s, 15m, 2h or 7d", Quote(text))
	}
	return d, nil
}

// Digest names its parts in 16 hexadecimal digits. It tells apart things that
// differ by accident, and is no defence against forgery.
func Digest(parts ...string) string {
	hash := fnv.New64a()
	for _, part := range parts {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}

// Uncoloured drops the sequences with which programs colour their text.
func Uncoloured(text string) string {
	parts := strings.Split(text, "\x1b[")
	for i := 1; i < len(parts); i++ {
		rest := strings.TrimLeft(parts[i], "0123456789;?")
		parts[i] = rest[min(1, len(rest)):]
	}
	return strings.Join(parts, "")
}

// Abridge formats the first few of some items, and then says how many more there are.
func Abridge(items []string, most int, format func(string) string) (parts []string) {
	for _, item := range items[:min(len(items), most)] {
		parts = append(parts, format(item))
	}
	if len(items) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return parts
}

// Nearest returns the choice that word is most likely a slip for.
func Nearest(word string, choices []string) string {
	best, least := "", 0
	for _, choice := range choices {
		if d := Distance(word, choice); best == "" || d < least {
			best, least = choice, d
		}
	}
	return best
}

// Suggest ends a message about an unknown word with the nearest choice and the
// list of all of them.
func Suggest(word string, choices []string) string {
	return fmt.Sprintf("did you mean `%s`? Choose from: %s.", Nearest(word, choices), strings.Join(choices, ", "))
}

// Distance counts the edits between two words, ignoring case. Swapping two
// neighbours is one edit, since it is one slip of the fingers.
func Distance(x, y string) int {
	a, b := []rune(strings.ToLower(x)), []rune(strings.ToLower(y))
	a = a[:min(len(a), MaxText)]
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			change := 1
			if a[i] == b[j] {
				change = 0
			}
			row[j+1] = min(row[j]+1, last[j+1]+1, last[j]+change)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
		before, last, row = last, row, before
	}
	return last[len(b)]
}

// QuoteNearest quotes the Nearest name. Two names may look alike and differ, since a Mac
// stores the accents of a file's name apart from their letters.
func QuoteNearest(typed string, names []string) string {
	name := Nearest(typed, names)
	if strings.ContainsFunc(name, joins) != strings.ContainsFunc(typed, joins) {
		return Quote(name) + " (one of the two is stored in parts, such as e and its accent; copy this one)"
	}
	return Quote(name)
}

// joins reports whether r is an accent, a voicing mark or a Hangul vowel that joins the letter before it.
func joins(r rune) bool {
	return 0x300 <= r && r <= 0x36f || r == 0x3099 || r == 0x309a || 0x1161 <= r && r <= 0x1175
}

// MatchName finds a name that someone typed. Another case will do, as long as
// it fits only one of the names.
func MatchName(typed string, names []string) (string, bool) {
	if slices.Contains(names, typed) {
		return typed, true
	}
	alike := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.EqualFold(name, typed) })
	if len(alike) != 1 {
		return "", false
	}
	return alike[0], true
}
