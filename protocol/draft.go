package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Draft is a request to send a handoff.
type Draft struct {
	Type     string
	To       []string
	Priority string
	Task     string
	Commit   string // as written: only git can say whether it is right
	Message  string
	TaskID   string

	Covers []string // other tasks that the commit carries
	Text   string   // a note's whole body, where Message is only its first line

	// Only swarmbox sets these, for a task's mail. Each is the header of its name.
	Action     Action
	Note       string
	Title      string
	Left       []string
	Mend       bool
	Follows    []string
	After      []string
	Head, Base string

	lines map[Header]int
}

func draftHeaders() []string {
	return []string{"type", "to", "priority", "task", "commit", "message", "task_id"}
}

func isReserved(name Header) bool {
	switch name {
	case ID, From, senderRole, Recipient, CreatedAt, EnqueuedAt, DequeuedAt, CompletedAt,
		Covers, Worker, CancelledAt, FailedReason, Requeued, Forwarded,
		ActionHeader, Follows, Head, Base, MeaningHeader, Run, ReturnsLeft, NonForwarding:
		return true
	}
	return false
}

// ParseDraft reads a draft and finds all its faults but those of its commit. The
// draft is returned either way, so that the commit can be checked as well.
func ParseDraft(data []byte, roles []string) (*Draft, Faults) {
	d := &Draft{lines: map[Header]int{}}
	var faults Faults
	if len(data) > MaxDraft {
		faults.Add(0, "The draft is larger than the limit of 64 KiB. A draft is a few header lines; check the path.")
		return d, faults
	}
	var unreadable Faults
	for number, line := range Lines(data, &unreadable) {
		if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
			d.readLine(number, line, roles, &faults)
		}
	}
	// A header on a line that cannot be read must not be called missing too.
	if len(unreadable) == 0 {
		d.checkHeaders(&faults)
	}
	return d, append(faults, unreadable...)
}

func (d *Draft) readLine(number int, line string, roles []string, faults *Faults) {
	key, value, found := strings.Cut(line, ":")
	name, value := Header(strings.ToLower(strings.TrimSpace(key))), strings.TrimSpace(value)
	switch {
	case !found || name == "" || strings.ContainsAny(string(name), " \t"):
		faults.Add(number, "%s is not a `name: value` header. A draft has no body; remove this line.", Quote(line))
	case isReserved(name):
		faults.Add(number, "Header `%s` is reserved and must not be written by agents.", name)
	case !slices.Contains(draftHeaders(), string(name)):
		faults.Add(number, "unknown header %s; %s", Quote(string(name)), Suggest(string(name), draftHeaders()))
	case d.lines[name] != 0:
		faults.Add(number, "header `%s` is repeated from line %d; keep one.", name, d.lines[name])
	default:
		d.lines[name] = number
		if name != Task && name != Message {
			value = unquoted(value)
		}
		for _, problem := range d.Set(name, value, roles) {
			faults.Add(number, "%s", problem)
		}
	}
}

// unquoted drops the quotes that someone who thinks in YAML puts around a value.
func unquoted(value string) string {
	for _, quote := range []string{`"`, `'`} {
		if len(value) > 1 && strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return strings.TrimSpace(value[1 : len(value)-1])
		}
	}
	return value
}

// Set gives one of a draft's headers its value, and returns what is wrong with it.
func (d *Draft) Set(name Header, value string, roles []string) (problems []string) {
	if inner, ok := strings.CutPrefix(value, "<"); ok && strings.Index(inner, ">") == len(inner)-1 && inner != "" {
		return []string{fmt.Sprintf("`%s` still holds the placeholder %s; write the real value.", name, Quote(value))}
	}
	limit := MaxDraft
	if name == Task || name == Message || name == TaskID {
		limit = MaxText
	}
	if name == Title {
		limit = MaxTitle
	}
	if name == To {
		value = strings.ReplaceAll(value, "\t", " ")
	}
	if err := CheckLine(value, limit); err != nil {
		return []string{fmt.Sprintf("`%s` %v.", name, err)}
	}
	switch name {
	case Type:
		if value != GitHandoff && value != Note {
			return []string{fmt.Sprintf("`type` must be `git_handoff` or `note`; got %s.", Quote(value))}
		}
		d.Type = value
	case To:
		d.To, problems = recipients(value, roles)
	case Priority:
		if !IsPriority(value) {
			return []string{fmt.Sprintf("`priority` must be two digits from 00 to 99; got %s.", Quote(value))}
		}
		d.Priority = value
	case Task:
		d.Task = value
	case TaskID:
		d.TaskID = value
	case Title:
		d.Title = value
	case Commit:
		d.Commit = value
	case Message:
		d.Message = value
	}
	return problems
}

func recipients(list string, roles []string) (to, problems []string) {
	words := strings.Split(strings.TrimSuffix(list, ","), ",")
	if len(words) > MaxRoles {
		return nil, []string{fmt.Sprintf("`to` lists more than the limit of %d roles.", MaxRoles)}
	}
	for _, word := range words {
		word = strings.TrimSpace(word)
		switch role, known := MatchName(word, roles); {
		case word == "":
			problems = append(problems, "`to` has an empty recipient; remove the extra comma.")
		case !known && strings.ContainsAny(word, " ;"):
			problems = append(problems, fmt.Sprintf("unknown recipient %s; separate roles with commas. Roles: %s.",
				Quote(word), strings.Join(roles, ", ")))
		case !known:
			problems = append(problems, fmt.Sprintf("unknown recipient %s; %s", Quote(word), Suggest(word, roles)))
		case slices.Contains(to, role):
			problems = append(problems, fmt.Sprintf("recipient `%s` is repeated; name it once.", role))
		default:
			to = append(to, role)
		}
	}
	return to, problems
}

func (d *Draft) checkHeaders(faults *Faults) {
	required := []Header{Type, To}
	var foreign []Header
	switch d.Type {
	case GitHandoff:
		required, foreign = append(required, Task), []Header{Message}
	case Note:
		required, foreign = append(required, Message), []Header{Task, Commit}
	}
	for _, name := range required {
		if d.lines[name] == 0 {
			faults.Add(0, "Missing required header '%s'.", name)
		}
	}
	for _, name := range foreign {
		if line := d.lines[name]; line != 0 {
			faults.Add(line, "header `%s` does not belong in a %s; remove it, or change `type`.", name, d.Type)
		}
	}
}

// Line returns the number of the line that holds a header, or 0.
func (d *Draft) Line(name Header) int { return d.lines[name] }

// String returns the draft as an agent would write it.
func (d *Draft) String() string {
	text := "type: " + d.Type + "\nto: " + strings.Join(d.To, ",") + "\npriority: " + d.Priority + "\n"
	if d.Type == Note {
		return text + "message: " + d.Message + "\n"
	}
	return text + "task: " + d.Task + "\ncommit: " + d.Commit + "\n"
}

// Refuse lists a draft's faults, followed by the format to follow.
func (d *Draft) Refuse(path string, faults Faults) *Refusal {
	last := func(f Fault) int { return cmp.Or(f.Line, MaxDraft) }
	slices.SortStableFunc(faults, func(a, b Fault) int { return last(a) - last(b) })
	repair := "\nErrors:\n" + faults.String()
	for _, kind := range []string{GitHandoff, Note} {
		if d.Type == kind || d.Type == "" {
			example := Draft{Type: kind, To: []string{"<role>[,<role>...]"}, Priority: DefaultPriority,
				Task: "<short-stable-task-name>", Commit: "<commit-abbrev>",
				Message: "<one line of up to 80 characters>"}
			repair += "\nExpected " + kind + " format:\n\n" + example.String()
		}
	}
	return &Refusal{Token: HandoffInvalid, Problem: path, Repair: strings.TrimSuffix(repair, "\n")}
}

// Preamble starts the body of a handoff.
const Preamble = "Re-read your role and constitution.\n\n"

// MergeLine is the command that merges a commit.
func MergeLine(sender, commit string) string {
	return "merge_and_process " + sender + " " + Short(commit)
}

// Compose makes the handoff file for a valid draft, and its name.
func (d *Draft) Compose(sender string, now time.Time, seq Sequence) (name string, h *Handoff) {
	id := newID(now, seq, sender)
	h = &Handoff{gap: "\n"}
	h.Set(ID, id)
	h.Set(From, sender)
	h.Set(To, strings.Join(d.To, ","))
	h.Set(Priority, d.Priority)
	h.Set(Type, d.Type)
	payload := cmp.Or(d.Text, d.Message)
	if d.Type == GitHandoff {
		h.Set(senderRole, sender)
		payload = MergeLine(sender, d.Commit)
	}
	h.Set(Task, d.Task)
	h.Set(TaskID, d.TaskID)
	h.Set(Covers, joinList(d.Covers))
	h.Set(Commit, d.Commit)
	h.Set(Message, d.Message)
	h.Set(ActionHeader, string(d.Action))
	h.Set(Follows, joinList(d.Follows))
	h.Set(After, joinList(d.After))
	h.Set(Title, d.Title)
	h.Set(Left, joinList(d.Left))
	h.Set(Mend, Flag(d.Mend))
	h.Set(Head, d.Head)
	h.Set(Base, d.Base)
	if d.Note != "" {
		h.Set(NoteHeader, strconv.Quote(d.Note))
	}
	h.Stamp(CreatedAt, now)
	h.Body = []byte(Preamble + strings.TrimSuffix(payload, "\n") + "\n")
	return fileName(d.Priority, id, d.To), h
}
