package clients

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
)

func transcribe(ofClient bool, log io.Reader) string {
	var text strings.Builder
	transcript := &Transcript{OfClient: ofClient, Show: func(line string) { text.WriteString(line + "\n") }}
	_, _ = io.Copy(transcript, log)
	transcript.Flush()
	return text.String()
}

// In each recorded run, the model runs one command, and then answers or meets a limit.
func TestTranscriptOfRecordedRuns(t *testing.T) {
	const answer = "API Error: 429, usage limit reached."
	for run, want := range map[string]string{
		"claude/done":    "$ git status\n" + answer + "\n",
		"codex/done":     "$ /bin/bash -c 'git status'\n" + answer + "\n",
		"copilot/done":   "$ git status\n" + answer + "\n",
		"gemini/done":    "$ git status\n" + answer + "Done.\n",
		"opencode/done":  "$ git status\n" + answer + "\n",
		"claude/limit":   "limit",
		"codex/limit":    "hit your usage limit",
		"copilot/limit":  "429 The mock says",
		"gemini/limit":   "API Error: The mock says",
		"opencode/limit": "The mock says",
	} {
		log, err := os.ReadFile("../../../testdata/headless/" + run + ".jsonl")
		if err != nil {
			t.Fatal(err)
		}
		got := transcribe(true, iotest.OneByteReader(strings.NewReader(string(log))))
		if strings.HasSuffix(run, "done") && got != want || strings.Count(got, want) != 1 {
			t.Errorf("%s: got %q, want %q", run, got, want)
		}
	}
}

func TestTranscriptOfOtherLines(t *testing.T) {
	huge := `{"type":"user","content":"` + strings.Repeat("x", 3*maxLine) + "\"}\n"
	for _, c := range []struct {
		ofClient  bool
		log, want string
	}{
		{false, `{"type":"text"}` + "\n\n\tlast", `{"type":"text"}` + "\n\n    last\n"},
		{false, "1%\r50%\r\x1b[32mdone\x1b[0m\r\n\x1b]0;title\a\n", "done\n\ufffd]0;title\ufffd\n"},
		{true, "a warning\n" + huge + `{"no":"event"}`, "a warning\n" + `{"no":"event"}` + "\n"},
		{true, `{"type":"item.completed","item":{"type":"file_change","changes":[{"path":"a.go"}]}}`, "> edit a.go\n"},
	} {
		if got := transcribe(c.ofClient, strings.NewReader(c.log)); got != c.want {
			t.Errorf("%.60q: got %.200q, want %q", c.log, got, c.want)
		}
	}
}
