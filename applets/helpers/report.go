package helpers

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// A report is what a helper prints: lines as it goes or, with --json, the same
// facts in one object at the end. It is an agent.Output.
type report struct {
	env     *cli.Env
	asJSON  bool
	printed bool // the object is out
	facts
}

type facts struct {
	Token          string   `json:"status"`
	Path           string   `json:"path,omitempty"`
	Folder         string   `json:"folder,omitempty"`
	SetupFailed    string   `json:"setup_failed,omitempty"`
	ID             string   `json:"id,omitempty"`
	HandedOnPaths  []string `json:"queued,omitempty"`
	CompletedPaths []string `json:"completed,omitempty"`
	CompletedBatch string   `json:"completed_batch,omitempty"`
	Count          int      `json:"count,omitempty"`
	Priority       string   `json:"priority,omitempty"`
	Resumed        bool     `json:"resumed,omitempty"`
	Forwarded      string   `json:"forwarded,omitempty"`
	Uncommitted    []string `json:"uncommitted,omitempty"`
	Draft          string   `json:"draft,omitempty"`
	Error          string   `json:"error,omitempty"`
}

// end prints the last of a report.
func (r *report) end(status, text string) error {
	r.Token = status
	if r.asJSON {
		r.printed = true
		return r.env.PrintJSON(r.facts)
	}
	return r.print(text)
}

func (r *report) print(text string) error {
	isSpecial := func(c rune) bool { return c < ' ' && c != '\n' || c > '~' }
	if strings.ContainsFunc(text, isSpecial) && cli.IsTerminal(r.env.Stdout) {
		text = protocol.PrintableLines(text)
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
		if owed, ok := errors.AsType[*agent.ForwardError](err); ok {
			r.Draft = owed.Draft
		}
		r.Error = err.Error()
		_ = r.end(status, "") // the failure itself is the one to report
	}
	return err
}

func (r *report) Status(token string) error { return r.end(token, token+"\n") }

func (r *report) Queued(path string) error {
	r.Path, r.ID = path, protocol.IDOf(filepath.Base(path))
	return r.end("HANDOFF_QUEUED", "HANDOFF QUEUED: "+path+"\n")
}

func (r *report) HandedOn(path string) error {
	r.HandedOnPaths = append(r.HandedOnPaths, path)
	if r.asJSON {
		return nil
	}
	return r.print("HANDOFF QUEUED: " + path + "\n")
}

func (r *report) AuditRequired(draft *protocol.Draft, head string, uncommitted []string) error {
	r.Uncommitted = uncommitted
	text := fmt.Sprintf("AUDIT_REQUIRED\nHANDOFF_NOT_QUEUED\nReview commit %s for task %s before it goes to %s:\n",
		draft.Commit, draft.Task, strings.Join(draft.To, ","))
	text += "- Does it do all that the task and your role ask for, and nothing else?\n" +
		"- Do the project's tests pass on it?\n"
	if head != "" && head != draft.Head {
		text += "- HEAD is " + protocol.Short(head) +
			", and the draft names another commit. To send HEAD, leave that line out.\n"
	}
	if len(uncommitted) > 0 {
		text += "- These files are uncommitted, and will not be handed on:\n" + agent.ListFiles(uncommitted) + "\n"
	}
	return r.end("AUDIT_REQUIRED", text+"If it is right, run the same command again. If not, mend it, commit, "+
		"and hand on the new commit.\n")
}

func (r *report) Completed(work *queue.Work) error {
	var text strings.Builder
	for _, item := range work.Items {
		r.CompletedPaths = append(r.CompletedPaths, item.Path)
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

func (r *report) Work(job agent.Job) error {
	r.Path, r.Folder, r.SetupFailed = job.Path, job.Folder, job.Trouble
	r.Count = len(job.Items)
	r.Priority = job.Items[0].Priority()
	r.Resumed = job.Resumed
	r.Forwarded = job.ForwardedAs()
	r.Token = "TASK"
	if job.Batch {
		r.Token = "BATCH"
	}
	if err := r.printWork(job); err != nil {
		return err
	}
	if note := job.Resumption(); note != "" {
		r.env.Notef("%s", note)
	}
	return nil
}

// printWork adds the items to the object one by one, since a batch may not fit in memory.
func (r *report) printWork(job agent.Job) error {
	if !r.asJSON {
		return job.Print(r.print)
	}
	r.printed = true
	out := bufio.NewWriter(r.env.Stdout) // Flush reports any failure to write
	out.Write(bytes.TrimSuffix(compactJSON(r.facts), []byte("}")))
	separator := `,"items":[`
	for i := range job.Facts {
		item, err := job.Item(i)
		if err != nil {
			return err
		}
		out.WriteString(separator)
		out.Write(compactJSON(item))
		separator = ","
	}
	out.WriteString("]}\n")
	return out.Flush()
}

func compactJSON(value any) []byte {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // plain fields
	return bytes.TrimSpace(data.Bytes())
}
