// Package protocol holds the formats and rules of the handoff protocol: handoff
// files, drafts, names and the chain. It touches no file and reads no clock; the
// packages below it do that.
package protocol

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Header is the name of a line in a handoff file's header block.
type Header string

// The sender's headers.
const (
	ID         Header = "id"
	From       Header = "from"
	To         Header = "to"
	Priority   Header = "priority"
	Type       Header = "type"
	senderRole Header = "role"
	Task       Header = "task"
	Covers     Header = "covers"
	Commit     Header = "commit"
	Message    Header = "message"
	CreatedAt  Header = "created_at"
)

// The headers of a task's mail. The sender writes what it did; the daemon checks
// that, and writes in each copy what it means for the recipient.
const (
	ActionHeader  Header = "action"
	Follows       Header = "follows" // the ids of the work that the sender was doing
	NoteHeader    Header = "note"    // quoted, since it may have several lines
	Title         Header = "title"   // the subject for the task's commit
	Left          Header = "left"    // the files that the sender left uncommitted
	Mend          Header = "mend"    // "true": the task is to mend a branch that fails its check
	After         Header = "after"   // a new task's prerequisites
	Head          Header = "head"    // the commit's full id
	Base          Header = "base"    // the commit that the task's change starts from
	MeaningHeader Header = "meaning"
	Run           Header = "run"          // the id of the handoff that started the task
	ReturnsLeft   Header = "returns_left" // before a return is held for the person
)

// The headers of later versions of SwarmForge.
const (
	TaskID        Header = "task_id"        // its dashboard's name for a task, which is only passed on
	NonForwarding Header = "non-forwarding" // "true": the recipient merges it, and stops
)

// The stamps, each added by the step that it records.
const (
	Recipient    Header = "recipient"
	EnqueuedAt   Header = "enqueued_at"
	DequeuedAt   Header = "dequeued_at"
	Worker       Header = "worker" // who accepted it, unless that is the role's first worker
	CompletedAt  Header = "completed_at"
	CancelledAt  Header = "cancelled_at"
	FailedReason Header = "failed_reason"
	Requeued     Header = "requeued"
	Forwarded    Header = "forwarded"
)

// The values of the type header.
const (
	GitHandoff = "git_handoff"
	Note       = "note"
)

// Operator is the sender of what a person or a CI job queues. It is no role,
// and sends from the project root's outbox.
const Operator = "operator"

// Limits on input, in bytes unless they say otherwise.
const (
	MaxDraft    = 64 << 10
	MaxHandoff  = 1 << 20
	MaxConfig   = 2 << 20 // room for MaxRoles lines with the longest paths
	MaxRoleName = 64
	MaxRoles    = 256  // roles
	MaxText     = 80   // code points in a message or a task's name
	MaxTitle    = 200  // code points in a commit's subject
	MaxNote     = 4000 // code points in a note, a question or an answer
	MaxReason   = 500  // code points in the reason for giving up
)

// errNoBody means that a file ends before the empty line that ends its headers.
var errNoBody = errors.New("no empty line ends the headers")

// A Handoff is a handoff file. It keeps the lines as they were read, so that a
// stamp changes nothing but its own line.
type Handoff struct {
	lines []string // the header block, each line with its ending
	gap   string   // the empty line
	Body  []byte
}

// Parse splits a handoff file into headers and body. Body aliases data.
func Parse(data []byte) (*Handoff, error) {
	end := 0
	for line := range bytes.Lines(data) {
		if string(line) == "\n" || string(line) == "\r\n" {
			lines := slices.AppendSeq(make([]string, 0, 16), strings.Lines(string(data[:end])))
			return &Handoff{lines: lines, gap: string(line), Body: data[end+len(line):]}, nil
		}
		end += len(line)
	}
	return nil, errNoBody
}

// Bytes returns the file's content.
func (h *Handoff) Bytes() []byte {
	return append([]byte(strings.Join(h.lines, "")+h.gap), h.Body...)
}

// Clone returns a copy that can be stamped on its own.
func (h *Handoff) Clone() *Handoff {
	return &Handoff{lines: slices.Clone(h.lines), gap: h.gap, Body: h.Body}
}

func (name Header) heads(line string) bool {
	return len(line) > len(name) && line[len(name)] == ':' && line[:len(name)] == string(name)
}

// Get returns the value of the first header of that name, or "".
func (h *Handoff) Get(name Header) string {
	if i := slices.IndexFunc(h.lines, name.heads); i >= 0 {
		return strings.TrimSpace(h.lines[i][len(name)+1:])
	}
	return ""
}

// Set adds or updates a header; an empty value removes it. The value must be
// one line.
func (h *Handoff) Set(name Header, value string) {
	at := slices.IndexFunc(h.lines, name.heads)
	h.lines = slices.DeleteFunc(h.lines, name.heads)
	if value == "" {
		return
	}
	if at < 0 {
		at = len(h.lines)
		if to := slices.IndexFunc(h.lines, To.heads); name == Recipient && to >= 0 {
			at = to + 1
		}
	}
	h.lines = slices.Insert(h.lines, at, string(name)+": "+value+"\n")
}

// Flag is the value of a header that is either "true" or absent.
func Flag(on bool) string {
	if on {
		return "true"
	}
	return ""
}

// Stamp sets a header to a time.
func (h *Handoff) Stamp(name Header, t time.Time) { h.Set(name, Timestamp(t)) }

// Timestamp writes a time as headers have it.
func Timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// Time returns a header as a time: the zero time if it is absent or unreadable.
func (h *Handoff) Time(name Header) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, h.Get(name))
	return t
}

// Priority returns the priority header, or the usual priority without one.
func (h *Handoff) Priority() string { return cmp.Or(h.Get(Priority), DefaultPriority) }

// Recipients returns the roles in the to header, each once.
func (h *Handoff) Recipients() []string {
	var roles []string
	for role := range strings.SplitSeq(h.Get(To), ",") {
		// One role over the limit is enough to find an unknown one.
		if role = strings.TrimSpace(role); role != "" && len(roles) <= MaxRoles && !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
	}
	return roles
}

// Servable reports what keeps a file in an inbox from being served.
func (h *Handoff) Servable() error { return h.require(ID, From, Type) }

// Deliverable reports what keeps a file in an outbox from being delivered.
func (h *Handoff) Deliverable() error {
	if err := h.require(ID, From, To, Priority, Type, CreatedAt); err != nil {
		return err
	}
	if len(h.Recipients()) == 0 {
		return errors.New("the header 'to' names no role")
	}
	return nil
}

func (h *Handoff) require(names ...Header) error {
	for _, name := range names {
		if h.Get(name) == "" {
			return fmt.Errorf("missing required header '%s'", name)
		}
	}
	return nil
}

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
