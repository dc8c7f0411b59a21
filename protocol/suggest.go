package protocol

import (
	"fmt"
	"slices"
	"strings"
)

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
