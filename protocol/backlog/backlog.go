// Package backlog turns the files that people write into tasks: a file for each, a Markdown
// checklist, or another tool's JSON. It opens no file, and knows no project.
//
// Nothing is dropped in silence. What is not to be sent comes back as an Item that says why.
package backlog

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"swarmbox/protocol"
)

// An Item is one file, or one entry of a list.
type Item struct {
	Name   string
	Source string // where it is written, for messages
	Text   string
	State  State
	After  []string // the tasks that it waits for, once Link has run
	Fault  error    // why it cannot be sent

	aliases  []string // its id and its title
	mentions []mention
}

// A State is what an item says of itself.
type State string

const (
	Open  State = ""
	Done  State = "done"      // it is not sent, and nothing waits for it
	Aside State = "set aside" // it is not sent, and nor is what waits for it
	// Unboxed stands for the entries of a checklist that have no box, and so are no tasks.
	Unboxed State = "listed without a box"
)

// A field is what a key means, be it in JSON, in front matter or at the start of a line.
type field string

// fields has the keys for each meaning, folded. Where an item has several, the first counts.
var fields = map[field][]string{
	"list":  {"tasks", "userstories", "stories", "issues", "items", "features", "nodes"},
	"id":    {"dependsonid", "number", "id"}, // a link in beads has the first
	"title": {"title", "name", "summary"},
	"after": {"after", "dependson", "dependencies", "blockedby"},
	"state": {"status", "state", "passes", "done", "completed"},
	"kind":  {"issuetype", "dependencytype", "type"},
	"text": {"description", "body", "details", "design", "acceptancecriteria", "steps", "teststrategy", "notes",
		"subtasks", "url"},
}

// states has the values of a state field, folded.
var states = map[State][]string{
	Open: {"", "false", "open", "opened", "todo", "pending", "new", "ready", "backlog", "notstarted", "inprogress",
		"doing", "blocked"},
	Done: {"true", "done", "closed", "complete", "completed", "finished", "merged", "resolved"},
	Aside: {"cancelled", "canceled", "deferred", "draft", "onhold", "review", "inreview", "wontfix", "wontdo",
		"tombstone"},
}

// lookUp returns the row of a table that has a word.
func lookUp[Row comparable](table map[Row][]string, word string) (row Row, found bool) {
	word = fold(word)
	for row, words := range table {
		if slices.Contains(words, word) {
			return row, true
		}
	}
	return row, false
}

// fold keeps a word's letters, so that `dependsOn`, `depends_on` and `**Depends on**` are one key.
func fold(word string) string {
	return strings.ToLower(strings.Join(strings.FieldsFunc(word, isNoLetter), ""))
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

// setState refuses a word that it does not know: `shipped`, taken for open, would be built twice.
func (it *Item) setState(word string) {
	state, known := lookUp(states, word)
	if !known || fold(word) == "" && bare(word) != "" {
		it.Fault = fmt.Errorf("its status %s is unknown; write `open` or `done`", protocol.Quote(bare(word)))
	}
	it.State = cmp.Or(it.State, state)
}

// bare drops the quotes and the markup around a value.
func bare(value string) string { return strings.Trim(value, " \t\n*_`'\"[]{}.:#") }

// fileName names a task after its file. The `.2` of `upgrade-v1.2` is no ending.
func fileName(file string) string {
	name := path.Base(file)
	if ending := path.Ext(name); ending != name && strings.IndexFunc(ending, unicode.IsLetter) == 1 {
		name = strings.TrimSuffix(name, ending)
	}
	if name = strings.TrimSpace(name); protocol.CheckLine(name, protocol.MaxText) != nil {
		return titleName(name)
	}
	return name
}

// maxName is the most characters of a title that go into a name.
const maxName = 32

// titleName makes a name from a title alone, so that it stays the same while the list around it changes. If
// more than case and punctuation is lost, as from `C++` or a long title, a digest keeps it distinct.
func titleName(title string) string {
	isGap := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }
	isLost := func(r rune) bool { return isGap(r) && !strings.ContainsRune(" -_.,:!?'\"`*()[]", r) }
	title = strings.ToLower(protocol.OneLine(title))
	name := strings.Join(strings.FieldsFunc(title, isGap), "-")
	if runes := []rune(name); len(runes) > maxName {
		name = string(runes[:maxName+1])
		if lastGap := strings.LastIndex(name, "-"); lastGap > maxName/2 {
			name = name[:lastGap]
		}
	} else if name != "" && !strings.ContainsFunc(title, isLost) {
		return name
	}
	return strings.TrimPrefix(name+"-"+protocol.Digest(title)[10:], "-")
}

// Each reads a checklist or JSON.
func Each(file, text string) ([]*Item, error) {
	items, err := fromJSON(file, text)
	if errors.Is(err, errNotJSON) {
		return fromChecklist(file, text)
	}
	return items, err
}

// IsList reports whether a file that was given as one task seems to be many. A checklist may well be
// one task's steps, so there the file's name decides.
func IsList(file, text string) bool {
	items, err := fromJSON(file, text)
	if slices.Contains([]string{"todo", "todos", "tasks", "backlog"}, strings.ToLower(fileName(file))) {
		items, err = Each(file, text)
	}
	return errors.Is(err, errSeveralLists) || slices.ContainsFunc(items, func(it *Item) bool { return it.Name != "" })
}
