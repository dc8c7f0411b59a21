package clients

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/protocol/config"
)

// A Turn is how the last turn in a client's pane ended, in the client's own words.
// Its screen does not tell: after an outage it is as idle as after good work.
type Turn struct {
	Report
	Ended time.Time // zero if the client has not said
}

// turnFile, in Launch.Dir, is what Claude Code gave its last hook.
const turnFile = "turn.json"

func claudeHooks(dir string) object {
	file := config.ShellWord(dir + "/" + turnFile)
	keep := []object{{"hooks": []object{{"type": "command", "command": "cat >" + file}}}}
	return object{"Stop": keep, "StopFailure": keep}
}

func lastClaudeTurn(dir, _ string) (t Turn) {
	var hook struct {
		Event   string `json:"hook_event_name"`
		Message string `json:"last_assistant_message"`
		Error   string
	}
	data, _ := os.ReadFile(filepath.Join(dir, turnFile))
	info, err := os.Stat(filepath.Join(dir, turnFile))
	decode(data, &hook)
	if err != nil || hook.Event == "" {
		return t
	}
	t.Ended = info.ModTime()
	t.Outage = outageNamed(hook.Error)
	t.LastWords = hook.Message
	if t.Outage == Limit {
		t.Reset = resetAfter("resets ", hook.Message, t.Ended)
	}
	return t
}

// resetAfter reads the local time that follows some words in a message, as in "resets 6:11pm",
// "resets Jan 5, 6pm" or "again at Jan 3rd, 2027 6:05 AM". It is the next such time, or zero.
func resetAfter(words, message string, now time.Time) time.Time {
	_, text, _ := strings.Cut(message, words)
	text, _, _ = strings.Cut(text, "(")
	plain := strings.NewReplacer("st,", "", "nd,", "", "rd,", "", "th,", "", ",", "", " at ", " ", " AM", "am", " PM", "pm")
	text = strings.Trim(plain.Replace(text), ". \n")
	for _, clock := range []string{"3:04pm", "3pm"} {
		for _, day := range []string{"", "Jan 2 ", "Jan 2 2006 "} {
			// What the text leaves out is today's.
			reset, err := time.ParseInLocation("Jan 2 2006 "+day+clock, now.Format("Jan 2 2006 ")+text, now.Location())
			switch {
			case err != nil:
			case now.Sub(reset) < time.Hour:
				return reset
			case day == "":
				return reset.AddDate(0, 0, 1)
			case day == "Jan 2 ":
				return reset.AddDate(1, 0, 0)
			}
		}
	}
	return time.Time{}
}

// lastCodexTurn reads the end of the newest transcript of the worktree's pane.
func lastCodexTurn(_, worktree string) Turn { return readTranscript(codexTranscript(worktree)) }

// readTranscript returns the tokens so far in a piece of Codex's transcript, and how its last turn ended.
func readTranscript(piece []byte) (t Turn) {
	for line := range bytes.Lines(piece) {
		var e struct {
			Timestamp time.Time
			Payload   struct {
				Type string
				Info struct {
					Total tokens `json:"total_token_usage"`
				}
				Error struct {
					Message string
					Cause   json.RawMessage `json:"codex_error_info"`
				}
			}
		}
		decode(line, &e)
		t.raiseTo(e.Payload.Info.Total)
		if e.Payload.Type != "task_complete" {
			continue
		}
		// The cause is a code, or else an object under one.
		var code string
		var details map[string]struct {
			Status int `json:"http_status_code"`
		}
		decode(e.Payload.Error.Cause, &code)
		decode(e.Payload.Error.Cause, &details)
		t.Ended, t.LastWords, t.Outage = e.Timestamp, e.Payload.Error.Message, outageNamed(code)
		for _, detail := range details {
			t.Outage = outageOf(detail.Status)
		}
		t.Hopeless, t.Capped = hopeless[code], code == "session_budget_exceeded"
		t.Reset = resetAfter("again at ", t.LastWords, t.Ended.Local())
	}
	return t
}

// consultTranscript adds what Codex does not print: its tokens before the end, and the code of an error.
func (r *Reader) consultTranscript() {
	if r.thread != "" && r.transcript == "" {
		home := personal("CODEX_HOME", ".codex")
		if r.Home != "" {
			home = filepath.Join(r.Home, ".codex")
		}
		names, _ := fs.Glob(os.DirFS(home), "sessions/*/*/*/rollout-*"+r.thread+".jsonl") // it may not be there yet
		for _, name := range names {
			r.transcript = filepath.Join(home, name)
		}
	}
	t := readTranscript(readPiece(r.transcript, io.SeekEnd))
	r.report.raiseTo(tokens{Input: t.InputTokens, Output: t.OutputTokens})
	if t.Outage != "" {
		r.report.Outage, r.report.Reset, r.report.Hopeless, r.report.Capped = t.Outage, t.Reset, t.Hopeless, t.Capped
	}
}

func codexTranscript(worktree string) (end []byte) {
	home := personal("CODEX_HOME", ".codex")
	// Their names sort by when they began, and each /clear begins another.
	paths, _ := filepath.Glob(filepath.Join(home, "sessions/*/*/*/rollout-*.jsonl"))
	for _, path := range slices.Backward(paths[max(0, len(paths)-500):]) {
		var meta struct {
			Payload struct{ Cwd, Originator string }
		}
		first, _, _ := bytes.Cut(readPiece(path, io.SeekStart), []byte("\n"))
		decode(first, &meta)
		if meta.Payload.Cwd == worktree && meta.Payload.Originator == "codex-tui" {
			return readPiece(path, io.SeekEnd)
		}
	}
	return nil
}

// readPiece returns what it can of the start or the end of a file.
func readPiece(path string, whence int) []byte {
	const size = 128 << 10
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // an agent may have put a FIFO there
	if err != nil {
		return nil
	}
	defer file.Close()
	from, _ := file.Seek(-size, whence) // where it fails, the start is what is wanted
	data, _ := io.ReadAll(io.NewSectionReader(file, from, size))
	return data
}
