package clients

import (
	"bytes"
	"os"
	"slices"
	"strings"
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
		}{{"refused", 400, ""}, {"login", 401, Login}, {"limit", 429, Limit}, {"overload", 503, Overload}} {
			exitCode := 1
			if name == "gemini" {
				exitCode = c.status % 256
			}
			got := read(name, captured(t, name, c.run), exitCode)
			hasReset := c.want == Limit && (name == "claude" || name == "codex")
			if got.Outage != c.want || got.Reset.IsZero() == hasReset || got.LastWords == "" {
				t.Errorf("%s, %s: %+v", name, c.run, got)
			}
		}
	}
}

func TestCodexGivesADateForALaterDay(t *testing.T) {
	line := `{"type":"turn.failed","error":{"message":"You’ve hit your usage limit. Try again at Jan 3rd, 2027 6:05 AM."}}`
	if got := read("codex", []byte(line), 1).Reset; !got.Equal(time.Date(2027, 1, 3, 6, 5, 0, 0, time.UTC)) {
		t.Error(got)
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
