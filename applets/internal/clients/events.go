package clients

import (
	"cmp"
	"encoding/json"
	"time"
)

// decode fills what it can of an event. A line that is none leaves it empty, and a
// field of another type is skipped.
func decode(line []byte, event any) { _ = json.Unmarshal(line, event) }

func readClaude(r *Reader, line []byte) {
	var e struct {
		Type, Subtype, Result, Error string
		Status                       int     `json:"api_error_status"`
		Stop                         string  `json:"stop_reason"`
		End                          string  `json:"terminal_reason"`
		Cost                         float64 `json:"total_cost_usd"`
		Message                      struct {
			ID    string
			Usage tokens
		}
		Limit struct {
			Status         string
			ResetsAt       int64
			IsUsingOverage bool
		} `json:"rate_limit_info"`
		ModelUsage map[string]struct {
			InputTokens, CacheReadInputTokens, CacheCreationInputTokens, OutputTokens int64
		}
	}
	decode(line, &e)
	switch {
	case e.Type == "rate_limit_event":
		r.report.Reset, r.report.Overage = time.Time{}, e.Limit.IsUsingOverage
		if (e.Limit.Status == "rejected" || e.Limit.IsUsingOverage) && e.Limit.ResetsAt > 0 {
			r.report.Reset = time.Unix(e.Limit.ResetsAt, 0)
		}
	case e.Type == "assistant", e.Subtype == "api_retry":
		// This also names the errors that have no status, such as a missing login.
		r.report.Outage = outageNamed(e.Error)
		// Each block of a message is an event, with the usage of the whole.
		if !r.counted[e.Message.ID] {
			r.counted[e.Message.ID] = true
			r.count(e.Message.Usage)
		}
	case e.Type == "result":
		r.say(e.Result)
		if e.Status != 0 && cmp.Or(r.report.Outage, Unexplained) == Unexplained {
			r.report.Outage = outageOf(e.Status)
		}
		r.report.Hopeless = cmp.Or(hopeless[e.Stop], hopeless[e.End])
		r.report.Capped = e.Subtype == "error_max_budget_usd"
		r.report.CostUSD = e.Cost
		r.report.InputTokens, r.report.OutputTokens = 0, 0 // each result has the totals
		for _, model := range e.ModelUsage {
			r.report.InputTokens += model.InputTokens + model.CacheReadInputTokens + model.CacheCreationInputTokens
			r.report.OutputTokens += model.OutputTokens
		}
	}
}

func outageNamed(code string) Outage {
	if code == "" {
		return ""
	}
	return cmp.Or(outages[code], Unexplained)
}

const refusal, overflow = "a refusal", "an overflow of its context"

// The codes with which Claude Code, Codex and opencode say why a run has ended.
var (
	outages = map[string]Outage{
		"rate_limit": Limit, "billing_error": Limit, "authentication_failed": Login, "server_error": Overload,
		"usage_limit_exceeded": Limit, "rate_limit_exceeded": Limit, "unauthorized": Login,
		"server_overloaded": Overload, "internal_server_error": Overload,
	}
	hopeless = map[string]string{
		"refusal": refusal, "cyber_policy": refusal,
		"prompt_too_long": overflow, "context_window_exceeded": overflow, "ContextOverflowError": overflow,
	}
)

// tokens are how Claude Code, Codex and Gemini CLI count. Only the first counts its cache apart.
type tokens struct {
	Input   int64 `json:"input_tokens"`
	Output  int64 `json:"output_tokens"`
	Read    int64 `json:"cache_read_input_tokens"`
	Written int64 `json:"cache_creation_input_tokens"`
}

func (r *Reader) count(t tokens) {
	r.report.InputTokens += t.Input + t.Read + t.Written
	r.report.OutputTokens += t.Output
}

// raiseTo takes in a run's totals so far.
func (r *Report) raiseTo(t tokens) {
	r.InputTokens, r.OutputTokens = max(r.InputTokens, t.Input), max(r.OutputTokens, t.Output)
}

func readCodex(r *Reader, line []byte) {
	var e struct {
		Type, Message string
		Thread        string `json:"thread_id"`
		Item          struct{ Type, Text string }
		Error         struct{ Message string }
		Usage         tokens
	}
	decode(line, &e)
	switch {
	case e.Type == "thread.started":
		r.thread = e.Thread
	case e.Item.Type != "" && e.Item.Type != "error": // that item is only a warning
		r.report.Outage = ""
		if e.Item.Type == "agent_message" {
			r.say(e.Item.Text)
		}
	case e.Type == "turn.completed":
		r.report.Outage = ""
		r.report.raiseTo(e.Usage)
	case e.Type == "error", e.Type == "turn.failed":
		r.say(cmp.Or(e.Error.Message, e.Message))
		r.report.Outage = Unexplained // the code is only in its transcript
	}
}

func readCopilot(r *Reader, line []byte) {
	var e struct {
		Type string
		Data struct {
			Content, Message string
			StatusCode       int
		}
	}
	decode(line, &e)
	switch e.Type {
	case "assistant.message":
		r.report.Outage = ""
		r.say(cmp.Or(e.Data.Content, r.report.LastWords))
	case "session.error", "model.call_failure":
		r.say(e.Data.Message)
		r.report.Outage = outageOf(e.Data.StatusCode)
	}
}

func readGemini(r *Reader, line []byte) {
	var e struct {
		Type, Role, Content, Status string
		Error                       struct{ Message string }
		Stats                       tokens
	}
	decode(line, &e)
	r.statusInExit = true
	switch {
	case e.Type == "message" && e.Role == "assistant":
		r.say(r.report.LastWords + e.Content) // it comes in pieces
		r.report.Outage = ""
	case e.Type == "tool_use":
		r.say("")
		r.report.Outage = ""
	case e.Type == "result":
		r.say(cmp.Or(e.Error.Message, r.report.LastWords))
		r.count(e.Stats)
		if e.Status == "error" {
			r.report.Outage = Unexplained
		}
	}
}

// geminiOutage reads an exit code, which is the low byte of the API's status.
func geminiOutage(exitCode int) Outage {
	const noLogin = 41
	if exitCode == noLogin {
		return Login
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
			Name string
			Data struct {
				Message    string
				StatusCode int
			}
		}
	}
	decode(line, &e)
	switch e.Type {
	case "step_start": // the model's answer has begun
		r.report.Outage, r.report.Hopeless = "", ""
	case "text":
		r.say(e.Part.Text)
	case "step_finish":
		used := e.Part.Tokens
		r.count(tokens{used.Input, used.Output + used.Reasoning, used.Cache.Read, used.Cache.Write})
		r.report.CostUSD += e.Part.Cost
	case "error":
		r.say(e.Error.Data.Message)
		r.report.Outage, r.report.Hopeless = outageOf(e.Error.Data.StatusCode), hopeless[e.Error.Name]
	}
}
