package protocol

import (
	"strings"
	"testing"
	"time"
)

func someRoles() []string {
	return []string{"coder", "cleaner", "architect", "QA", "twin", "Twin"}
}

const (
	cleanNote    = "type: note\nto: architect,QA\npriority: 70\nmessage: Waiting: on QA.\n"
	cleanHandoff = "type: git_handoff\nto: cleaner\npriority: 50\ntask: task-1-cave-setup\ncommit: a1b2c3d9e8\n"
)

func TestDraftsAsPeopleWriteThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean":            cleanNote,
		"BOM":              "\ufeff" + cleanNote,
		"CRLF":             strings.ReplaceAll(cleanNote, "\n", "\r\n"),
		"no final newline": strings.TrimSpace(cleanNote),
		"blank lines":      "\n\n" + strings.ReplaceAll(cleanNote, "\n", "\n \n"),
		"indented":         "  " + strings.ReplaceAll(cleanNote, "\n", " \t\n\t"),
		"spaced list":      strings.Replace(cleanNote, ",", " , ", 1),
		"capital header":   strings.Replace(cleanNote, "type", "Type", 1),
		"no space":         strings.Replace(cleanNote, "type: ", "type:", 1),
		"no-break space":   strings.Replace(cleanNote, "type: ", "type:\u00a0", 1),
		"code fence":       "```text\n" + cleanNote + "```\n",
		"another case":     strings.Replace(cleanNote, "architect,QA", "Architect,qa", 1),
	} {
		if draft, faults := ParseDraft([]byte(text), someRoles()); len(faults) > 0 || draft.String() != cleanNote {
			t.Errorf("%s: read as\n%s%s", name, draft, faults)
		}
	}
}

func TestDraftFaults(t *testing.T) {
	for _, c := range []struct{ draft, old, new, want string }{
		{cleanNote, "70", "5", "Line 3: `priority` must be two digits from 00 to 99; got `5`"},
		{cleanNote, "70", "100", "two digits"},
		{cleanNote, "note", "memo", "Line 1: `type` must be"},
		{cleanNote, "QA.\n", "QA.\nfrom: coder\n", "Line 5: Header `from` is reserved"},
		{cleanNote, "QA.\n", "QA.\ncovers: x\n", "reserved"},
		{cleanNote, "QA.\n", "QA.\nprioirty: 1\n", "did you mean `priority`"},
		{cleanNote, "QA.\n", "QA.\nto: coder\n", "repeated from line 2"},
		{cleanNote, "QA.\n", "QA.\ntask: x\n", "`task` does not belong in a note"},
		{cleanNote, "QA.\n", "QA.\n\nPlease see: this\n", "Line 6: `Please see: this` is not a `name: value` header. A draft has no body"},
		{cleanNote, ",QA", ",QA,qa", "`QA` is repeated"},
		{cleanNote, ",QA", ",,QA", "empty recipient"},
		{cleanNote, ",QA", " QA", "separate roles with commas"},
		{cleanNote, ",QA", ",TWIN", "unknown recipient `TWIN`"},
		{cleanNote, ",QA", ",operator", "unknown recipient"},
		{cleanNote, "Waiting: on QA.", "", "`message` is empty"},
		{cleanNote, "Waiting: on QA.", strings.Repeat("é", 81), "has 81 characters"},
		{cleanNote, "Waiting", "\x1b[2J", "control character U+001B"},
		{cleanNote, "Waiting", "a\tb", "control character U+0009"},
		{cleanNote, "Waiting", "caf\xe9", "Line 4: the bytes here are not UTF-8"},
		{cleanHandoff, "task: task-1-cave-setup\n", "", "Missing required header 'task'"},
		{cleanHandoff, "task-1-cave-setup", "<short-stable-task-name>", "placeholder"},
		{cleanHandoff, "task-1-cave-setup", strings.Repeat("x", 81), "has 81 characters"},
		{cleanHandoff, "e8\n", "e8\nmessage: x\n", "does not belong in a git_handoff"},
		{cleanHandoff, "e8\n", "e8" + strings.Repeat("\n", MaxDraft), "limit of 64 KiB"},
	} {
		_, faults := ParseDraft([]byte(strings.Replace(c.draft, c.old, c.new, 1)), someRoles())
		if len(faults) != 1 || !strings.Contains(faults.String(), c.want) {
			t.Errorf("with %.40q: want only %q, got\n%s", c.new, c.want, faults)
		}
	}
}

func TestMessagesThatOnlyLookWrong(t *testing.T) {
	for _, message := range []string{strings.Repeat("é", 80), "<b>bold</b>", "use <div>", "<", "# not a comment", "\ufffd"} {
		draft, faults := ParseDraft([]byte(strings.Replace(cleanNote, "Waiting: on QA.", message, 1)), someRoles())
		if len(faults) > 0 || draft.Message != message {
			t.Errorf("%q: read as %q\n%s", message, draft.Message, faults)
		}
	}
}

func TestTheProtocolsExampleName(t *testing.T) {
	draft := &Draft{Type: Note, To: []string{"coder", "cleaner", "QA"}, Priority: "00", Message: "x"}
	name, h := draft.Compose("architect", time.Date(2026, 6, 15, 16, 5, 31, 0, time.FixedZone("", 2*3600)), 42)
	if name != "00_20260615T140531Z_000042_from_architect_to_coder_cleaner_QA.handoff" || IDOf(name) != h.Get(ID) {
		t.Errorf("name %s, id %s", name, h.Get(ID))
	}
	if got := h.Get(CreatedAt); got != "2026-06-15T14:05:31.000Z" {
		t.Errorf("created_at %s", got)
	}
}

// A draft that passes makes a file that can be delivered and says the same.
func FuzzDraft(f *testing.F) {
	f.Add(cleanNote)
	f.Add("\ufeff```\r\n" + cleanHandoff + "```")
	f.Fuzz(func(t *testing.T, text string) {
		draft, faults := ParseDraft([]byte(text), someRoles())
		if len(faults) > 0 {
			if message := draft.Refuse("draft", faults).Error(); Printable(strings.ReplaceAll(message, "\n", "")) != strings.ReplaceAll(message, "\n", "") {
				t.Fatalf("the refusal is not plain text: %q", message)
			}
			return
		}
		if again, faults := ParseDraft([]byte(draft.String()), someRoles()); len(faults) > 0 || again.String() != draft.String() {
			t.Fatalf("%q reads back as %q\n%s", draft, again, faults)
		}
		_, composed := draft.Compose("coder", time.Unix(0, 0), 1)
		h, err := Parse(composed.Bytes())
		if err != nil || h.Deliverable() != nil || h.Get(Message) != draft.Message || h.Get(Task) != draft.Task || h.Get(From) != "coder" {
			t.Fatalf("%q makes %q (%v)", draft, composed.Bytes(), err)
		}
	})
}
