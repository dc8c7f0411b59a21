package clients

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	t.Outage = claudeOutage(hook.Error)
	t.LastWords = hook.Message
	if t.Outage == Limit {
		t.Reset = claudeReset(hook.Message, t.Ended)
	}
	return t
}

// claudeReset reads "resets 6:11pm" or "resets Jan 5, 6pm", which is local time.
func claudeReset(message string, now time.Time) time.Time {
	match := regexp.MustCompile(`resets (?:(\w+ \d+)(?:,| at) )?(\d+)(:\d\d)?([ap]m)`).FindStringSubmatch(message)
	if match == nil {
		return time.Time{}
	}
	day := cmp.Or(match[1], now.Format("Jan 2")) + now.Format(" 2006 ")
	clock := match[2] + cmp.Or(match[3], ":00") + match[4]
	reset, err := time.ParseInLocation("Jan 2 2006 3:04pm", day+clock, now.Location())
	switch {
	case err != nil || now.Sub(reset) < time.Hour:
		return reset
	case match[1] == "":
		return reset.AddDate(0, 0, 1)
	}
	return reset.AddDate(1, 0, 0)
}

// lastCodexTurn reads the end of the newest transcript of the worktree's pane.
func lastCodexTurn(_, worktree string) (t Turn) {
	for line := range bytes.Lines(codexTranscript(worktree)) {
		var e struct {
			Timestamp time.Time
			Payload   struct {
				Type  string
				Error struct{ Message string }
			}
		}
		decode(line, &e)
		if e.Payload.Type == "task_complete" {
			message := e.Payload.Error.Message
			t.Ended = e.Timestamp
			t.LastWords = message
			t.Outage = codexOutage(message)
			t.Reset = codexReset(message, t.Ended.Local())
		}
	}
	return t
}

func codexTranscript(worktree string) (end []byte) {
	const piece = 128 << 10
	home, _ := os.UserHomeDir() // without one, there is no transcript
	home = cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex"))
	// Their names sort by when they began, and each /clear begins another.
	paths, _ := filepath.Glob(filepath.Join(home, "sessions/*/*/*/rollout-*.jsonl"))
	for _, path := range slices.Backward(paths[max(0, len(paths)-500):]) {
		var meta struct {
			Payload struct{ Cwd, Originator string }
		}
		first, _, _ := bytes.Cut(readPiece(path, piece, io.SeekStart), []byte("\n"))
		decode(first, &meta)
		if meta.Payload.Cwd == worktree && meta.Payload.Originator == "codex-tui" {
			return readPiece(path, piece, io.SeekEnd)
		}
	}
	return nil
}

// readPiece returns what it can of the start or the end of a file.
func readPiece(path string, size int64, whence int) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	_, _ = file.Seek(-size, whence) // where it fails, the start is what is wanted
	data, _ := io.ReadAll(io.LimitReader(file, size))
	return data
}
