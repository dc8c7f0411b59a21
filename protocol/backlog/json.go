package backlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"swarmbox/protocol"
)

const maxItems = 10_000

var (
	errTooMany      = errors.New("it has more than the limit of 10,000 items; split it")
	errNotJSON      = errors.New("it is not JSON")
	errSeveralLists = errors.New("it holds several lists; pick one, as with `jq .KEY | swarmbox send --each -`")
)

// An object is one of JSON.
type object = map[string]any

// get returns the value that an object has for a field, and its folded key.
func get(o object, meaning field) (value any, key string) {
	for _, wanted := range fields[meaning] {
		for key, value := range o {
			if value != nil && value != "" && fold(key) == wanted {
				return value, wanted
			}
		}
	}
	return "", ""
}

func word(o object, meaning field) string {
	value, _ := get(o, meaning)
	return fmt.Sprint(value)
}

// fromJSON reads a list, a plan that holds one, or an object on each line.
func fromJSON(file, text string) (items []*Item, err error) {
	if _, _, isBox := checkbox(text); isBox || !strings.HasPrefix(strings.TrimLeft(text, "[ \t\n"), "{") &&
		!json.Valid([]byte(text)) {
		return nil, errNotJSON
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		var value any
		if err := decoder.Decode(&value); err == io.EOF {
			return items, nil
		} else if err != nil {
			return nil, fmt.Errorf("its JSON is broken, after %d items: %w", len(items), err)
		}
		entries, isPlan := asList(value), false
		switch lists := listsIn(value); {
		case len(lists) > 1:
			return nil, errSeveralLists
		case len(lists) == 1:
			entries, isPlan = lists[0], true
		}
		if len(items)+len(entries) > maxItems {
			return nil, errTooMany
		}
		for _, entry := range entries {
			it := jsonItem(entry, isPlan)
			it.Source = fmt.Sprintf("%s, item %d", file, len(items)+1)
			items = append(items, it)
		}
	}
}

func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

// listsIn finds the lists in a plan. Taskmaster has one for each tag.
func listsIn(value any) (lists [][]any) {
	o, _ := value.(object)
	for key, inner := range o {
		list, isList := inner.([]any)
		if meaning, _ := lookUp(fields, key); meaning == "list" && isList {
			lists = append(lists, list)
		} else if word(o, "id") == "" { // the lists within an issue, such as its links, are not the plan's
			lists = append(lists, listsIn(inner)...)
		}
	}
	return lists
}

func jsonItem(entry any, isPlan bool) *Item {
	o, _ := entry.(object)
	id, idKey := get(o, "id")
	summary, _, _ := strings.Cut(strings.TrimSpace(word(o, "text")), "\n")
	title := cmp.Or(word(o, "title"), summary)
	it := &Item{Text: protocol.UnixLines(render(o)), aliases: []string{fmt.Sprint(id), title}}
	// A tracker never uses an id twice, so a task that is named by it survives a new title. But
	// each plan has its own `US-001` or `1`.
	switch {
	case title == "":
		it.Fault = errors.New("it has no `title` or `description`")
		return it
	case idKey == "number" && !isPlan:
		it.Name = titleName(fmt.Sprint(issuePrefix, id))
	case fold(fmt.Sprint(id)) != "" && !isPlan:
		it.Name = titleName(fmt.Sprint(id))
	default:
		it.Name = titleName(fmt.Sprint(id, " ", title))
	}
	if it.setState(word(o, "state")); it.State == Open && fold(word(o, "kind")) == "epic" {
		it.State = Aside // its children are the work
	}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if meaning, _ := lookUp(fields, key); meaning == "after" {
			it.readLinks(o[key])
		} else if text, ok := o[key].(string); ok && meaning == "text" {
			it.readMentions(strings.Split(protocol.UnixLines(text), "\n"), 1, false)
		}
	}
	return it
}

// readLinks reads prerequisites that are ids, or objects with one.
func (it *Item) readLinks(value any) {
	if lists := listsIn(value); len(lists) == 1 {
		value = lists[0]
	}
	for _, link := range asList(value) {
		if o, ok := link.(object); ok {
			kind := fold(word(o, "kind"))
			state, _ := lookUp(states, word(o, "state"))
			if state == Done || kind != "" && !strings.Contains(kind, "block") && kind != "waitsfor" {
				continue // it is met, or is a link such as `related` or `parent-child`
			}
			link = cmp.Or(word(o, "id"), fmt.Sprint(o))
		}
		it.mentions = append(it.mentions, mention{text: fmt.Sprint(link), sentence: never})
	}
}

// render writes out a value for an agent to read. Of an object's unknown fields it keeps those that are
// sentences, and so leaves out dates and the like, which change while the task does not.
func render(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
	case []any:
		for _, entry := range value {
			parts = append(parts, "- "+strings.TrimSpace(protocol.Indent("  ", render(entry))))
		}
		return strings.Join(parts, "\n")
	case object:
		parts = []string{word(value, "title")}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			meaning, _ := lookUp(fields, key)
			text := render(value[key])
			switch {
			case text == "":
			case fold(key) == "description", fold(key) == "body":
				parts[0] += "\n\n" + text
			case meaning == "text", meaning == "" && isProse(value[key]):
				parts = append(parts, key+":\n"+text)
			}
		}
	default:
		parts = []string{fmt.Sprint(value)}
	}
	return strings.TrimSpace(strings.Join(parts, "\n\n"))
}

func isProse(value any) bool {
	return slices.ContainsFunc(asList(value), func(entry any) bool {
		text, _ := entry.(string)
		return len(strings.Fields(text)) > 3
	})
}
