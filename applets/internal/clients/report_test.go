package clients

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"swarmbox/protocol"
)

func read(name string, output []byte, exitCode int) Report {
	client, _ := Lookup(name)
	reader := client.NewReader(func() time.Time { return time.Date(2027, 1, 2, 15, 0, 0, 0, time.UTC) })
	for piece := range slices.Chunk(output, 77) {
		reader.Write(piece)
	}
	return reader.Report(exitCode)
}

// captured returns the output of a real client, which TestHeadless keeps.
func captured(t *testing.T, name, run string) []byte {
	output, err := os.ReadFile("../../../testdata/headless/" + name + "/" + run + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestARunThatEndsWell(t *testing.T) {
	const words = "API Error: 429, usage limit reached." // the model's, and so no outage
	for name, want := range map[string]Report{
		"claude":   {LastWords: words, Usage: protocol.Usage{InputTokens: 200, OutputTokens: 14}},
		"codex":    {LastWords: words, Usage: protocol.Usage{InputTokens: 200, OutputTokens: 14}},
		"copilot":  {LastWords: words},
		"gemini":   {LastWords: words + "Done.", Usage: protocol.Usage{InputTokens: 200, OutputTokens: 14}},
		"opencode": {LastWords: words, Usage: protocol.Usage{InputTokens: 200, OutputTokens: 14}},
	} {
		// Even if the client then fails for a reason of its own.
		got := read(name, captured(t, name, "done"), 1)
		if name == "claude" && got.CostUSD == 0 {
			t.Error("claude's cost is missing")
		}
		got.CostUSD = 0
		if got != want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestOutages(t *testing.T) {
	for _, name := range []string{"claude", "codex", "copilot", "gemini", "opencode"} {
		for _, c := range []struct {
			run    string
			status int
			want   Outage
		}{{"refused", 400, Unexplained}, {"login", 401, Login}, {"limit", 429, Limit}, {"overload", 503, Overload}} {
			exitCode := 1
			if name == "gemini" {
				exitCode = c.status % 256
			}
			got := read(name, captured(t, name, c.run), exitCode)
			if name == "codex" {
				c.want = Unexplained // without its transcript
			}
			hasReset := c.want == Limit && name == "claude"
			if got.Outage != c.want || got.Reset.IsZero() == hasReset || got.LastWords == "" {
				t.Errorf("%s, %s: %+v", name, c.run, got)
			}
		}
	}
}

func TestNoAnswerIsAnOutage(t *testing.T) {
	for _, c := range All() {
		for _, exitCode := range []int{0, 1, 143} {
			if c.RunsHeadless() && read(c.Name, nil, exitCode).Outage != Unexplained {
				t.Errorf("%s, ending with %d: %+v", c.Name, exitCode, read(c.Name, nil, exitCode))
			}
		}
	}
}

func TestClaudesTokensCountOnceAndAtOnce(t *testing.T) {
	block := func(id string) string {
		return `{"type":"assistant","message":{"id":"` + id +
			`","usage":{"input_tokens":1,"cache_read_input_tokens":10,"output_tokens":2}}}` + "\n"
	}
	got := read("claude", []byte(block("a")+block("b")+block("a")), 143)
	if got != (Report{Usage: protocol.Usage{InputTokens: 22, OutputTokens: 4}}) {
		t.Errorf("%+v", got)
	}
}

func TestCodexsTranscript(t *testing.T) {
	const used = `{"payload":{"info":{"total_token_usage":{"input_tokens":30,"output_tokens":4}}}}` + "\n"
	for cause, want := range map[string]Report{
		`"usage_limit_exceeded"`:                              {Outage: Limit},
		`"never_seen"`:                                        {Outage: Unexplained},
		`"context_window_exceeded"`:                           {Hopeless: overflow},
		`"session_budget_exceeded"`:                           {Capped: true},
		`{"http_connection_failed":{"http_status_code":401}}`: {Outage: Login},
		"a FIFO": {Outage: Unexplained},
	} {
		client, _ := Lookup("codex")
		reader := client.NewReader(time.Now)
		reader.Home = t.TempDir()
		dir := reader.Home + "/.codex/sessions/2027/01/02"
		file, err := dir+"/rollout-then-id.jsonl", os.MkdirAll(dir, 0o777)
		if cause == "a FIFO" {
			err = errors.Join(err, syscall.Mkfifo(file, 0o666))
		} else {
			end := `{"payload":{"type":"task_complete","error":{"codex_error_info":` + cause + `}}}`
			err = errors.Join(err, os.WriteFile(file, []byte(used+end), 0o666))
			want.Usage = protocol.Usage{InputTokens: 30, OutputTokens: 4}
		}
		reader.Write([]byte(`{"type":"thread.started","thread_id":"id"}` + "\n"))
		if got := reader.Report(1); got != want || err != nil {
			t.Errorf("%s gave %+v: %v", cause, got, err)
		}
	}
}

func TestOtherOutputIsSkipped(t *testing.T) {
	client, _ := Lookup("codex")
	reader := client.NewReader(time.Now)
	reader.Write(bytes.Repeat([]byte("x"), 5*maxLine))
	if len(reader.line) > maxLine {
		t.Errorf("it holds %d bytes", len(reader.line))
	}
	reader.Write([]byte("\n\nnull\n[1]\n" +
		`{"type":"item.completed","item":{"type":"agent_message","text":"` + strings.Repeat("é", maxWords) + `!"}}`))
	if got := reader.Report(0).LastWords; got != strings.Repeat("é", maxWords/2-1)+"!" {
		t.Errorf("the last words are %q", got)
	}
}
