package backlog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"swarmbox/protocol"
)

// File reads a file that is one task.
func File(file, text string) *Item {
	it := &Item{Name: fileName(file), Source: file, Text: text}
	lines := strings.Split(text, "\n")
	start := max(0, slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) != "" }))
	isRule := func(line string) bool { return strings.TrimSpace(line) == "---" }
	key, value, _ := strings.Cut(lines[start], ":")
	body := 0
	if n := slices.IndexFunc(lines[start+1:], isRule); isRule(lines[start]) && n >= 0 {
		body = start + n + 2
		it.Text = it.readFrontMatter(lines[start+1:body-1], start+2, strings.Join(lines[body:], "\n"))
	} else if strings.EqualFold(strings.TrimSpace(key), "after") && bare(value) != "" {
		body = start + 1
		it.mentions = []mention{{value, body, never}}
		it.Text = strings.TrimLeft(strings.Join(lines[body:], "\n"), "\n")
	}
	it.readMentions(lines[body:], body+1, false)
	for _, line := range unfenced(lines[body:]) {
		// Outside front matter, an unknown word is prose, as in `Status: 404`.
		if key, value, _ := strings.Cut(line, ":"); fold(key) == "status" {
			state, _ := lookUp(states, value)
			it.State = cmp.Or(it.State, state)
			break
		}
	}
	return it
}

// readFrontMatter returns the task's text. That starts with the title, and leaves out the lines that a
// tool rewrites as the work goes on, which would make the task seem changed.
func (it *Item) readFrontMatter(lines []string, first int, body string) string {
	it.readMentions(lines, first, true)
	var title, rest string
	for i, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		meaning, _ := lookUp(fields, key)
		value, _, _ = strings.Cut(value, " # ")
		if strings.HasPrefix(strings.TrimSpace(value), ">") && i+1 < len(lines) {
			value = lines[i+1] // YAML's form for a long value
		}
		switch {
		case indent(line) > 0: // part of another key's value
		case meaning == "state":
			it.setState(value)
			continue
		case strings.Contains(fold(key), "updated"):
			continue
		case meaning == "title" && title == "":
			title = strings.Trim(value, ` '"`)
			it.aliases = append(it.aliases, title)
		case meaning == "id":
			it.aliases = append(it.aliases, value)
		}
		rest += line + "\n"
	}
	return strings.TrimSpace(title + "\n\n" + strings.TrimSpace(body) + "\n\n" + rest)
}

// unfenced yields the lines that are neither in a code fence nor in a comment, with their indexes.
func unfenced(lines []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		closer := ""
		for i, line := range lines {
			text := strings.TrimSpace(line)
			fence := text[:len(text)-len(strings.TrimLeft(text, "`~"))]
			switch {
			case closer != "":
				if strings.HasPrefix(text, closer) || closer == "-->" && strings.Contains(text, closer) {
					closer = ""
				}
			case len(fence) >= 3 && !strings.Contains(text[len(fence):], fence):
				closer = fence
			case strings.HasPrefix(text, "<!--") && !strings.Contains(text, "-->"):
				closer = "-->"
			case text != "" && !yield(i, line):
				return
			}
		}
	}
}

func indent(line string) int {
	margin := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	return len(margin) + 3*strings.Count(margin, "\t")
}

// bullet returns a line without its list marker, and whether it had one.
func bullet(line string) (string, bool) {
	line = strings.TrimSpace(line)
	marker := line[:max(0, strings.IndexFunc(line, unicode.IsSpace))]
	if slices.Contains([]string{"-", "*", "+", "•", ".", ")"}, strings.TrimLeft(marker, "0123456789")) {
		return strings.TrimSpace(line[len(marker):]), true
	}
	return line, false
}

// checkbox splits a line such as `- [x] title`. A link, as in `- [1](url)`, is none.
func checkbox(line string) (mark, title string, ok bool) {
	text, _ := bullet(line)
	box, title, closed := strings.Cut(strings.TrimPrefix(text, "-"), "]")
	mark, opened := strings.CutPrefix(box, "[")
	mark = strings.ToLower(strings.TrimSpace(mark))
	isLink := strings.HasPrefix(title, "(") || strings.HasPrefix(title, ":")
	return mark, strings.TrimSpace(title), opened && closed && len([]rune(mark)) <= 1 && !isLink
}

// fromChecklist makes an item of each box, with the lines that belong to it. The boxes below an open one
// are its steps. Those below a ticked one are items, since they may still be open.
func fromChecklist(file, text string) (items []*Item, err error) {
	lines := strings.Split(strings.ReplaceAll(text, "\u00a0", " "), "\n")
	var headings, unboxed []string
	heading, end := "", 0
	for i, line := range unfenced(lines) {
		mark, title, isBox := checkbox(line)
		_, isBullet := bullet(line)
		switch {
		case i < end:
		case isBox && len(items) == maxItems:
			return nil, errTooMany
		case isBox:
			if end = i + 1; mark != "x" {
				end = endOfItem(lines, i)
			}
			it := checklistItem(title, lines[i+1:end], i+1)
			it.Source = fmt.Sprintf("%s:%d", file, i+1)
			if mark == "x" {
				it.State = Done
			} else if mark != "" {
				it.Fault = fmt.Errorf("its box holds %s; write `[ ]` or `[x]`", protocol.Quote(mark))
			}
			if heading != "" {
				it.Text += "\n\nListed under: " + heading
			}
			items, headings = append(items, it), append(headings, heading)
		case isBullet && indent(line) == 0, strings.Contains(line, "[ ]"):
			unboxed = append(unboxed, strconv.Itoa(i+1))
		case strings.HasPrefix(line, "#"):
			heading = strings.Trim(line, "# \t")
		}
	}
	if items == nil {
		return nil, errors.New("it is neither JSON nor a checklist; start each task's line with `- [ ]`")
	}
	orderSteps(items, headings)
	if unboxed != nil {
		numbers := strings.Join(protocol.Abridge(unboxed, 8, strings.TrimSpace), ", ")
		items = append(items, &Item{Source: file + ":" + numbers, State: Unboxed})
	}
	return items, nil
}

// endOfItem returns the index of the first line that is not part of the item at lines[start].
func endOfItem(lines []string, start int) int {
	for i := start + 1; i < len(lines); i++ {
		text, isBullet := bullet(lines[i])
		_, _, isBox := checkbox(lines[i])
		runsOn := !isBullet && !isBox && strings.TrimSpace(lines[i-1]) != "" &&
			strings.IndexFunc(text, unicode.IsLetter) == 0
		if text != "" && indent(lines[i]) <= indent(lines[start])+1 && !runsOn {
			return i
		}
	}
	return len(lines)
}

func checklistItem(title string, below []string, line int) *Item {
	it := &Item{Text: strings.TrimSpace(title + "\n" + strings.Join(below, "\n"))}
	// A title may end with `(depends on T012)`. That is no part of its name, so that it can be edited.
	for _, opener := range []string{"(", " - ", " — ", ". ", "; "} {
		if at := strings.LastIndex(title, opener); at > 0 && it.mentions == nil {
			aside, _, _ := strings.Cut(title[at+len(opener):], ")")
			if it.readMentions([]string{aside}, line, true); it.mentions != nil {
				title = title[:at]
			}
		}
	}
	it.readMentions(below, line+1, true)
	it.Name, it.aliases = titleName(strings.Replace(title, parallel, " ", 1)), []string{title}
	if id, _, _ := strings.Cut(title, " "); hasDigit(id) {
		it.aliases = append(it.aliases, id)
	}
	return it
}

// parallel marks the steps of a spec-kit plan that may run side by side.
const parallel = " [P] "

// orderSteps makes each step of a plan wait for those before it, but for marked neighbours under one
// heading. A checklist without the mark is no plan, and has no order.
func orderSteps(items []*Item, headings []string) {
	isMarked := func(it *Item) bool { return strings.Contains(it.aliases[0], parallel) }
	if !slices.ContainsFunc(items, isMarked) {
		return
	}
	var before, together []string
	for i, it := range items {
		if together != nil && (!isMarked(it) || !isMarked(items[i-1]) || headings[i] != headings[i-1]) {
			before, together = together, nil
		}
		if it.State == Open {
			it.After, together = slices.Clone(before), append(together, it.Name)
		}
	}
}
