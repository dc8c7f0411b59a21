package backlog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"swarmbox/protocol"
)

// A mention is what follows a key such as `Depends on:`.
type mention struct {
	text string
	line int // 0 for a field of JSON
	// sentence is how many words in a row make it prose, if none of them names a task.
	sentence int
}

const (
	never       = math.MaxInt
	issuePrefix = "issue-"
)

// readMentions finds the lines that may name prerequisites, and the lists below such lines. It is
// strict for front matter, and for a checklist, where a mistyped title would pass for a sentence.
func (it *Item) readMentions(lines []string, first int, isStrict bool) {
	listIndent, sawBefore := never, false
	for i, line := range unfenced(lines) {
		text, isBullet := bullet(line)
		key, value, sentence := cutKey(text)
		sawBefore = sawBefore || fold(key) == "before"
		switch meaning, _ := lookUp(fields, key); {
		case meaning == "after" && bare(value) == "":
			if listIndent = indent(line); isBullet {
				listIndent++
			}
			continue
		case meaning != "after" && isBullet && indent(line) >= listIndent:
			value, sentence = text, 3
		case meaning != "after":
			listIndent = never
			continue
		}
		if sawBefore && fold(key) == "after" { // `Before: slow`, `After: fast`
			sentence = 0
		} else if isStrict {
			value, _, _ = strings.Cut(value, " # ")
			sentence = never
		}
		it.mentions = append(it.mentions, mention{value, first + i, sentence})
	}
}

// cutKey splits a line at its colon. `Blocked by login` and `After #12` need none.
func cutKey(line string) (key, value string, sentence int) {
	line = strings.TrimLeftFunc(strings.Replace(protocol.OneLine(line), "：", ":", 1), isNoLetter)
	key, value, _ = strings.Cut(line, ":")
	if words := strings.SplitN(key, " ", 3); len(words) == 3 && fold(words[1]) != "" && words[2] != "" {
		return words[0] + words[1], line[len(key)-len(words[2]):], 2
	}
	if at := strings.Index(key, " #"); at > 0 {
		return key[:at], line[at:], 3
	}
	return key, value, 3
}

// An index finds tasks by what people call them.
type index struct {
	items  map[string][]*Item // by name, id and title, in lower case
	exists func(task string) bool
}

// Link sets each item's After, or its Fault. A prerequisite is another item, or else a task that exists.
func Link(items []*Item, exists func(task string) bool) {
	ix := index{map[string][]*Item{}, exists}
	named := map[string]*Item{}
	for _, it := range items {
		for _, alias := range append(it.aliases, it.Name) {
			if key := strings.ToLower(bare(alias)); key != "" && !slices.Contains(ix.items[key], it) {
				ix.items[key] = append(ix.items[key], it)
			}
		}
		if it.State != Open || it.Name == "" {
			continue
		}
		// Numbering them would give tomorrow's list other names, and run one of them twice.
		if twin := named[it.Name]; twin != nil {
			it.Fault = fmt.Errorf("%s and %s would be one task; rename one", twin.Source, it.Source)
			twin.Fault = it.Fault
		}
		named[it.Name] = it
	}
	for _, it := range items {
		for _, m := range it.mentions {
			if it.Fault == nil && it.State == Open {
				it.Fault = ix.resolve(it, m)
			}
		}
	}
}

// resolve adds to an item the prerequisites that one mention names.
func (ix index) resolve(it *Item, m mention) error {
	where := ""
	if m.line > 0 {
		where = fmt.Sprintf("line %d: ", m.line)
	}
	found, unknown := ix.findAll(m.text, ",", ";", " and ", " & ")
	for _, text := range unknown {
		words := strings.Fields(text)
		isTask := func(word string) bool {
			others := ix.find(word)
			return len(others) > 0 && others[0].Name != it.Name || word[0] == '#' || strings.HasSuffix(word, ".md")
		}
		isSentence := func(text string) bool { return len(strings.Fields(text)) >= m.sentence }
		if found == nil && slices.ContainsFunc(unknown, isSentence) && !slices.ContainsFunc(words, isTask) {
			continue
		}
		remedy := "send that task with it"
		if m.line > 0 {
			remedy += ", or reword the line if it is prose"
		}
		if len(ix.items) < 100 && len(ix.items[strings.ToLower(it.Name)]) < len(ix.items) {
			remedy += ". The nearest name is " + protocol.QuoteNearest(text, slices.Sorted(maps.Keys(ix.items)))
		}
		return fmt.Errorf("%sit comes after %s, which is no task; %s", where, protocol.Quote(text), remedy)
	}
	for _, matches := range found {
		switch before := matches[0]; {
		case len(matches) > 1:
			return fmt.Errorf("%sit may come after %s or %s; give the task's name", where, before.Source,
				matches[1].Source)
		case before.State == Aside || before.Name == "":
			return fmt.Errorf("%sit comes after %s, which is %s", where, before.Source, cmp.Or(before.State, "refused"))
		case before.State == Open && !slices.Contains(it.After, before.Name):
			it.After = append(it.After, before.Name)
		}
	}
	return nil
}

// findAll splits a text only where it must, since a name may itself hold a comma or `and`.
func (ix index) findAll(text string, separators ...string) (found [][]*Item, unknown []string) {
	head, _, _ := strings.Cut(text, " (")
	isLast := len(separators) == 0
	if matches := ix.find(text); matches != nil && (isLast || !strings.ContainsAny(text, "(/")) {
		return [][]*Item{matches}, nil
	}
	switch {
	case slices.Contains([]string{"", "-", "—", "~", "none", "null", "nothing", "n/a"}, strings.ToLower(bare(head))):
		return nil, nil
	case isLast:
		// An id may have a remark after it, as in `T022 failing`.
		id, remark, _ := strings.Cut(bare(text), " ")
		if matches := ix.find(id); matches != nil && hasDigit(id) && fold(id) != "" && !hasDigit(remark) {
			return [][]*Item{matches}, nil
		}
		return nil, []string{strings.Trim(text, " \t*`'\"[].")}
	}
	for part := range strings.SplitSeq(text, separators[0]) {
		some, others := ix.findAll(part, separators[1:]...)
		found, unknown = append(found, some...), append(unknown, others...)
	}
	return found, unknown
}

// find returns what a name, an id, a title, a file's name or a link to the file may mean.
func (ix index) find(text string) []*Item {
	text = strings.TrimSpace(text)
	label, target, _ := strings.Cut(text, "](")
	label, _, _ = strings.Cut(label, " (")
	target, _, _ = strings.Cut(target, ")")
	spellings := []string{text, fileName(bare(cmp.Or(target, label))), bare(label)}
	for _, spelling := range spellings {
		if matches := ix.items[strings.ToLower(bare(spelling))]; matches != nil {
			return matches
		}
	}
	if !strings.Contains(label, ",") { // `login, search` is not the task `login-search`
		spellings = append(spellings, titleName(label), issuePrefix+bare(label))
	}
	for _, name := range spellings {
		if ix.exists(name) {
			return []*Item{{Name: name}}
		}
	}
	return nil
}
