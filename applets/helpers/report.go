package helpers

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

const (
	noTask      = "NO_TASK"
	mailWaiting = "MAIL_WAITING"
)

// A report is what a helper prints: lines as it goes or, with --json, the same
// facts in one object at the end.
type report struct {
	env     *cli.Env
	asJSON  bool
	printed bool // the object is out
	facts
}

type facts struct {
	Status         string     `json:"status"`
	Path           string     `json:"path,omitempty"`
	ID             string     `json:"id,omitempty"`
	Completed      []string   `json:"completed,omitempty"`
	CompletedBatch string     `json:"completed_batch,omitempty"`
	Count          int        `json:"count,omitempty"`
	Priority       string     `json:"priority,omitempty"`
	Resumed        bool       `json:"resumed,omitempty"`
	Forwarded      string     `json:"forwarded,omitempty"`
	Items          []taskFact `json:"items,omitempty"`
	Uncommitted    []string   `json:"uncommitted,omitempty"`
	Draft          string     `json:"draft,omitempty"`
	Error          string     `json:"error,omitempty"`
}

type taskFact struct {
	Path      string   `json:"path"`
	ID        string   `json:"id"`
	From      string   `json:"from"`
	Type      string   `json:"type"`
	Priority  string   `json:"priority"`
	Task      string   `json:"task,omitempty"`
	Commit    string   `json:"commit,omitempty"`
	MergeOnly bool     `json:"merge_only,omitempty"`
	ForwardTo []string `json:"forward_to,omitempty"`
	Payload   string   `json:"payload"`
}

// end prints the last of a report.
func (r *report) end(status, text string) error {
	if r.Status = status; r.asJSON {
		r.printed = true
		return r.env.PrintJSON(r.facts)
	}
	return r.print(text)
}

func (r *report) print(text string) error {
	if strings.ContainsFunc(text, func(c rune) bool { return c < ' ' && c != '\n' || c > '~' }) && cli.IsTerminal(r.env.Stdout) {
		text = cli.PrintableLines(text)
	}
	_, err := io.WriteString(r.env.Stdout, text)
	return err
}

// close passes on a helper's result. With --json, a failure is an object too.
func (r *report) close(err error) error {
	if err != nil && r.asJSON && !r.printed {
		status := "ERROR"
		if refusal, ok := errors.AsType[*protocol.Refusal](err); ok {
			status = strings.ReplaceAll(string(refusal.Token), " ", "_")
		}
		r.Error = err.Error()
		_ = r.end(status, "") // the failure itself is the one to report
	}
	return err
}

func (r *report) status(token string) error { return r.end(token, token+"\n") }

func (r *report) queued(path string) error {
	r.Path, r.ID = path, protocol.IDOf(filepath.Base(path))
	return r.end("HANDOFF_QUEUED", "HANDOFF QUEUED: "+path+"\n")
}

func (r *report) auditRequired(draft *protocol.Draft, uncommitted []string) error {
	r.Uncommitted = uncommitted
	text := fmt.Sprintf("AUDIT_REQUIRED\nHANDOFF_NOT_QUEUED\nReview commit %s for task %s before it goes to %s:\n", draft.Commit, draft.Task, strings.Join(draft.To, ",")) +
		"- Does it do all that the task and your role ask for, and nothing else?\n- Do the project's tests pass on it?\n"
	if len(uncommitted) > 0 {
		const most = 20
		text += "- These files are uncommitted, and will not be handed on:\n"
		for _, file := range uncommitted[:min(len(uncommitted), most)] {
			text += "    " + protocol.Printable(file) + "\n"
		}
		if len(uncommitted) > most {
			text += fmt.Sprintf("    and %d more\n", len(uncommitted)-most)
		}
	}
	return r.end("AUDIT_REQUIRED", text+"If it is right, send the same draft again. If not, mend it, commit, and send a new draft.\n")
}

func (r *report) completed(work *queue.Work) error {
	var text strings.Builder
	for _, item := range work.Items {
		r.Completed = append(r.Completed, item.Path)
		text.WriteString("COMPLETED: " + item.Path + "\n")
	}
	if work.Batch {
		r.CompletedBatch = work.Path
		text.WriteString("COMPLETED_BATCH: " + work.Path + "\n")
	}
	if r.asJSON {
		return nil
	}
	return r.print(text.String())
}

func (r *report) work(a *Agent, work *queue.Work) error {
	r.Path, r.Count, r.Priority = work.Path, len(work.Items), work.Items[0].Priority()
	r.Resumed, r.Forwarded, r.Items = work.Resumed, work.ForwardedAs(), a.describe(work)
	status := "TASK"
	if work.Batch {
		status = "BATCH"
	}
	if err := r.end(status, workText(work, r.Items)); err != nil {
		return err
	}
	if note := resumption(work); note != "" {
		r.env.Notef("%s", note)
	}
	return nil
}

// resumption tells an agent that has seen this work before how far it got.
func resumption(work *queue.Work) string {
	if id := work.ForwardedAs(); id != "" {
		return "This work is resumed, and you already forwarded it as " + id + ". Do not send it again; if it is finished, run done_with_current.sh."
	} else if work.Resumed {
		return "This work is resumed: it was already in process. Finish it and run done_with_current.sh before taking any other."
	}
	return ""
}

func (a *Agent) describe(work *queue.Work) []taskFact {
	chain, tasks := a.Settings.Chain, make([]taskFact, len(work.Items))
	for i, item := range work.Items {
		tasks[i] = taskFact{item.Path, item.Get(protocol.ID), item.Get(protocol.From), item.Get(protocol.Type), item.Priority(),
			item.Get(protocol.Task), item.Get(protocol.Commit), chain.IsTerminal(item.Handoff), chain.ForwardTo(a.Role.Name, item.Handoff), string(item.Body)}
	}
	return tasks
}

func workText(work *queue.Work, tasks []taskFact) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			text.WriteString(label + ": " + protocol.Printable(value) + "\n")
		}
	}
	if work.Batch {
		fmt.Fprintf(&text, "BATCH: %s\nCOUNT: %d\n", work.Path, len(tasks))
		line("PRIORITY", tasks[0].Priority)
	}
	for i, task := range tasks {
		if work.Batch {
			fmt.Fprintf(&text, "\nBATCH_ITEM: %d\n", i+1)
		}
		line("TASK", task.Path)
		line("FROM", task.From)
		line("TYPE", task.Type)
		line("PRIORITY", task.Priority)
		line("TASK_NAME", task.Task)
		line("FORWARD_TO", strings.Join(task.ForwardTo, ","))
		if task.MergeOnly {
			text.WriteString("MERGE_ONLY\n")
		}
		text.WriteString("PAYLOAD:\n" + task.Payload)
		if task.Payload != "" && !strings.HasSuffix(task.Payload, "\n") {
			text.WriteByte('\n')
		}
	}
	return text.String()
}
