package clients

import (
	"bytes"
	"cmp"
	"strings"

	"swarmbox/protocol"
)

// A Transcript is given a log, in pieces of any size, and shows it as printable lines.
type Transcript struct {
	// OfClient means that the log is a known client's. Of its events, only what the agent said and
	// ran is shown. Any other line, and any other program's log, is shown as it is.
	OfClient bool
	Show     func(line string)

	line   []byte
	pieces string // of a message that Gemini CLI has yet to end
	said   string // the latest message
}

// An event has the fields of all the clients, whose types of event differ. So a log stays readable
// after its role has been given another client.
type event struct {
	Type  string
	Error struct {
		Message string
		Data    struct{ Message string }
	}
	// Claude Code
	Result  string
	Message struct {
		Content []struct {
			Text, Name string
			Input      toolInput
		}
	}
	// Codex
	Item struct {
		Type, Text, Tool string
		Changes          []toolInput
		toolInput
	}
	// Copilot CLI
	Data struct {
		Content, Message, ToolName string
		Arguments                  toolInput
	}
	// Gemini CLI
	Role, Content string
	ToolName      string `json:"tool_name"`
	Parameters    toolInput
	// opencode
	Part struct {
		Text, Tool string
		State      struct{ Input toolInput }
	}
}

// A toolInput has the arguments that tell a person what a tool was used for.
type toolInput struct {
	Command, Pattern, FilePath, Path, URL, Query, Description string

	File string `json:"file_path"`
}

// Write never fails. It cuts a line short at maxLine.
func (t *Transcript) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		t.line = append(t.line, piece[:min(len(piece), maxLine-len(t.line))]...)
		if piece[len(piece)-1] == '\n' {
			t.endLine()
		}
	}
	return len(data), nil
}

// Flush shows what is left, once the log has ended.
func (t *Transcript) Flush() {
	t.endLine()
	t.endMessage()
	t.line, t.said = nil, ""
}

func (t *Transcript) endLine() {
	var e event
	if t.OfClient {
		decode(t.line, &e)
	}
	switch isCutEvent := t.OfClient && len(t.line) == maxLine; {
	case e.Type == "message" && e.Role == "assistant" && len(t.pieces) < maxLine:
		t.pieces += e.Content
	case e.Type != "":
		t.endMessage()
		t.render(e)
	case !isCutEvent:
		t.show(string(t.line))
	}
	t.line = t.line[:0]
}

func (t *Transcript) endMessage() {
	t.say(t.pieces)
	t.pieces = ""
}

func (t *Transcript) render(e event) {
	switch e.Type {
	case "assistant":
		for _, block := range e.Message.Content {
			t.say(block.Text)
			t.use(block.Name, block.Input)
		}
	case "item.started":
		t.use(cmp.Or(e.Item.Tool, e.Item.Command), e.Item.toolInput)
	case "item.completed":
		if e.Item.Type == "agent_message" {
			t.say(e.Item.Text)
		}
		for _, change := range e.Item.Changes {
			t.use("edit", change)
		}
	case "assistant.message", "session.error":
		t.say(cmp.Or(e.Data.Content, e.Data.Message))
	case "tool.execution_start":
		t.use(e.Data.ToolName, e.Data.Arguments)
	case "tool_use":
		t.use(e.ToolName, e.Parameters)
		t.use(e.Part.Tool, e.Part.State.Input)
	case "text", "result", "error", "turn.failed":
		t.say(cmp.Or(e.Part.Text, e.Result, e.Error.Message, e.Error.Data.Message))
	}
}

// say shows a message once: Claude Code repeats its last one as the result.
func (t *Transcript) say(message string) {
	if message != "" && message != t.said {
		t.said = message
		t.show(message)
	}
}

// use shows a call of a tool, if there is one.
func (t *Transcript) use(tool string, in toolInput) {
	switch {
	case tool == "":
	case in.Command != "":
		t.show("$ " + strings.ReplaceAll(strings.TrimSpace(in.Command), "\n", "\n  "))
	default:
		about := cmp.Or(in.Pattern, in.File, in.FilePath, in.Path, in.URL, in.Query, in.Description)
		t.show(protocol.OneLine("> " + tool + " " + about))
	}
}

func (t *Transcript) show(text string) {
	for line := range strings.Lines(protocol.Uncoloured(text)) {
		// A progress bar redraws its line after each carriage return, and the last drawing stays.
		line = strings.TrimRight(line, "\r\n")
		line = line[strings.LastIndexByte(line, '\r')+1:]
		t.Show(protocol.Printable(strings.ReplaceAll(line, "\t", "    ")))
	}
}
