package config

import (
	"fmt"
	"strings"
	"unicode"
)

// splitWords splits a configuration line as a shell would, with quotes,
// backslashes and comments, but expands nothing.
func splitWords(line string) ([]string, error) { return splitWordsAt(line, "~") }

// splitWordsAt also puts home in place of a ~ that a shell would expand.
func splitWordsAt(line, home string) ([]string, error) {
	line += " "
	var (
		words   []string
		word    strings.Builder
		inWord  bool
		quote   rune
		escaped bool
	)
	for at, r := range line {
		switch {
		case escaped:
			if quote == '"' && !strings.ContainsRune("\"\\$`", r) {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == '\'' || r == '"':
			quote, inWord = r, true
		case r == '~' && !inWord && strings.IndexByte("/ \t", line[at+1]) >= 0:
			word.WriteString(home)
			inWord = true
		case r == '#' && !inWord:
			return words, nil
		case !inWord && strings.ContainsRune("“‘", r):
			return nil, fmt.Errorf("%c is a typographic quote; use straight quotes", r)
		case !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words = append(words, word.String())
			inWord = false
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a quote (%c) is never closed", quote)
	}
	if inWord {
		return nil, fmt.Errorf("the line ends in a backslash; keep each entry on one line")
	}
	return words, nil
}

// ShellWord quotes s so that a shell, or a configuration file, reads it as one
// word. Messages use it for the commands that they tell people to run.
func ShellWord(s string) string {
	if s != "" && spelledWith(s, "-_./:=,+@") {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
