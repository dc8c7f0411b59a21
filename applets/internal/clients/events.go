package clients

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"time"
)

// decode fills what it can of an event. A line that is none leaves it empty, and a
// field of another type is skipped.
func decode(line []byte, event any) { _ = json.Unmarshal(line, event) }

func readClaude(r *Reader, line []byte) {
	var e struct {
		Type, Result, Error string
		Status              int     `json:"api_error_status"`
		Cost                float64 `json:"total_cost_usd"`
		Limit               struct {
			Status   string
			ResetsAt int64
		} `json:"rate_limit_info"`
		ModelUsage map[string]struct {
			InputTokens, CacheReadInputTokens, CacheCreationInputTokens, OutputTokens int64
		}
	}
	decode(line, &e)
	switch e.Type {
	case "rate_limit_event":
		r.report.Reset = time.Time{}
		if e.Limit.Status == "rejected" && e.Limit.ResetsAt > 0 {
			r.report.Reset = time.Unix(e.Limit.ResetsAt, 0)
		}
	case "assistant":
		// This also names the errors that have no status, such as a missing login.
		r.report.Outage = claudeOutage(e.Error)
	case "result":
		r.say(e.Result)
		r.report.Outage = cmp.Or(r.report.Outage, outageOf(e.Status))
		r.report.CostUSD = e.Cost
		r.report.InputTokens, r.report.OutputTokens = 0, 0 // each result has the totals
		for _, model := range e.ModelUsage {
			r.report.InputTokens += model.InputTokens + model.CacheReadInputTokens + model.CacheCreationInputTokens
			r.report.OutputTokens += model.OutputTokens
		}
	}
}

func claudeOutage(name string) Outage {
	return map[string]Outage{
		"rate_limit": Limit, "billing_error": Limit, "authentication_failed": Login, "server_error": Overload,
	}[name]
}

// tokens are how Codex and Gemini CLI count.
type tokens struct {
	Input  int64 `json:"input_tokens"`
	Output int64 `json:"output_tokens"`
}

func (r *Reader) count(t tokens) {
	r.report.InputTokens += t.Input
	r.report.OutputTokens += t.Output
}

func readCodex(r *Reader, line []byte) {
	var e struct {
		Type  string
		Item  struct{ Type, Text string }
		Error struct{ Message string }
		Usage tokens
	}
	decode(line, &e)
	switch {
	case e.Type == "item.completed" && e.Item.Type == "agent_message":
		r.say(e.Item.Text)
	case e.Type == "turn.completed":
		r.count(e.Usage)
	case e.Type == "turn.failed":
		r.say(e.Error.Message)
		r.report.Outage = codexOutage(e.Error.Message)
		r.report.Reset = codexReset(e.Error.Message, r.now())
	}
}

// codexOutage reads how Codex's own sentence starts: the event has no code.
func codexOutage(message string) Outage {
	starts := func(pattern string) []string {
		return regexp.MustCompile("^(?:" + pattern + ")").FindStringSubmatch(message)
	}
	if match := starts(`(?:unexpected status|exceeded retry limit, last status:) (\d+)`); match != nil {
		status, _ := strconv.Atoi(match[1])
		return outageOf(status)
	}
	switch {
	case starts(`You.ve hit your|Quota exceeded|rate limit exceeded`) != nil:
		return Limit
	case starts(`Your access token could not be refreshed`) != nil:
		return Login
	case starts(`Selected model is at capacity|We.re currently|stream disconnected|Connection failed`) != nil:
		return Overload
	}
	return ""
}

// codexReset reads "again at 6:05 PM", which has a date if that is not today's.
func codexReset(message string, now time.Time) time.Time {
	match := regexp.MustCompile(`again at (?:(\w+ \d+)\w\w(, \d+) )?(\d+:\d\d [AP]M)`).FindStringSubmatch(message)
	if match == nil {
		return time.Time{}
	}
	day := cmp.Or(match[1]+match[2], now.Format("Jan 2, 2006"))
	reset, _ := time.ParseInLocation("Jan 2, 2006 3:04 PM", day+" "+match[3], now.Location()) // zero if it fails
	return reset
}

func readCopilot(r *Reader, line []byte) {
	var e struct {
		Type string
		Data struct {
			Content, Message, ErrorType string
			StatusCode                  int
		}
	}
	decode(line, &e)
	switch e.Type {
	case "assistant.message":
		r.say(cmp.Or(e.Data.Content, r.report.LastWords))
	case "session.error":
		r.say(e.Data.Message)
		r.report.Outage = outageOf(e.Data.StatusCode)
	}
}

func readGemini(r *Reader, line []byte) {
	var e struct {
		Type, Role, Content string
		Error               struct{ Message string }
		Stats               tokens
	}
	decode(line, &e)
	r.statusInExit = true
	switch {
	case e.Type == "message" && e.Role == "assistant":
		r.say(r.report.LastWords + e.Content) // it comes in pieces
	case e.Type == "tool_use":
		r.say("")
	case e.Type == "result":
		r.say(cmp.Or(e.Error.Message, r.report.LastWords))
		r.count(e.Stats)
	}
}

// geminiOutage reads an exit code, which is the low byte of the API's status.
func geminiOutage(exitCode int) Outage {
	const noLogin = 41
	if exitCode == noLogin {
		return Login
	}
	if exitCode < 400%256 {
		return ""
	}
	return outageOf(256 + exitCode)
}

func readOpencode(r *Reader, line []byte) {
	var e struct {
		Type string
		Part struct {
			Text   string
			Cost   float64
			Tokens struct {
				Input, Output, Reasoning int64
				Cache                    struct{ Read, Write int64 }
			}
		}
		Error struct {
			Data struct {
				Message    string
				StatusCode int
			}
		}
	}
	decode(line, &e)
	switch e.Type {
	case "text":
		r.say(e.Part.Text)
	case "step_finish":
		used := e.Part.Tokens
		r.count(tokens{used.Input + used.Cache.Read + used.Cache.Write, used.Output + used.Reasoning})
		r.report.CostUSD += e.Part.Cost
	case "error":
		r.say(e.Error.Data.Message)
		r.report.Outage = outageOf(e.Error.Data.StatusCode)
	}
}
