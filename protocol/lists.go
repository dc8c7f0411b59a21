package protocol

import (
	"slices"
	"strconv"
	"strings"
)

// Tasks returns the handoff's task and those that it covers.
func (h *Handoff) Tasks() []string {
	if task := h.Get(Task); task != "" {
		return append([]string{task}, h.List(Covers)...)
	}
	return nil
}

// SetTasks names the first task in the task header, and covers the others.
func (h *Handoff) SetTasks(names []string) {
	h.Set(Task, names[0])
	h.Set(Covers, joinList(names[1:]))
}

// List returns the names in a header that has several.
func (h *Handoff) List(name Header) []string { return splitList(h.Get(name)) }

// joinList writes names as a header has them. A name with a comma or a quote is quoted.
func joinList(names []string) string {
	written := slices.Clone(names)
	for i, name := range names {
		if strings.ContainsAny(name, `,"`) {
			written[i] = strconv.Quote(name)
		}
	}
	return strings.Join(written, ",")
}

func splitList(list string) (names []string) {
	for list != "" {
		list = strings.TrimLeft(list, " ")
		name, rest, _ := strings.Cut(list, ",")
		if strings.HasPrefix(list, `"`) {
			if quoted, err := strconv.QuotedPrefix(list); err == nil {
				name, _ = strconv.Unquote(quoted)
				rest = strings.TrimPrefix(list[len(quoted):], ",")
			}
		}
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
		list = rest
	}
	return names
}

// Note returns the text that the sender added to a task's handoff.
func (h *Handoff) Note() string {
	text, _ := strconv.Unquote(h.Get(NoteHeader)) // none, or not ours
	return text
}
