package agent

import (
	"fmt"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// An Item is one handoff of some work, as its agent is told of it.
type Item struct {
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

// A Job is work as an agent is given it.
type Job struct {
	*queue.Work
	Facts []Item
}

func (a *Agent) describe(work *queue.Work) Job {
	job := Job{Work: work}
	chain := a.Settings.Chain
	for _, item := range work.Items {
		job.Facts = append(job.Facts, Item{
			Path: item.Path, ID: item.Get(protocol.ID), From: item.Get(protocol.From), Type: item.Get(protocol.Type),
			Priority: item.Priority(), Task: item.Get(protocol.Task), Commit: item.Get(protocol.Commit),
			MergeOnly: chain.IsTerminal(item.Handoff), ForwardTo: chain.ForwardTo(a.Role.Name, item.Handoff),
			Payload: string(item.Body),
		})
	}
	return job
}

// Resumption tells an agent that has seen this work before how far it got.
func (job Job) Resumption() string {
	if id := job.ForwardedAs(); id != "" {
		return "This work is resumed, and you already forwarded it as " + id + ". Do not send it again; if it is finished, run done_with_current.sh."
	}
	if job.Resumed {
		return "This work is resumed: it was already in process. Finish it and run done_with_current.sh before taking any other."
	}
	return ""
}

// Text is what ready_for_next.sh prints.
func (job Job) Text() string {
	tasks := job.Facts
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			text.WriteString(label + ": " + protocol.Printable(value) + "\n")
		}
	}
	if job.Batch {
		fmt.Fprintf(&text, "BATCH: %s\nCOUNT: %d\n", job.Path, len(tasks))
		line("PRIORITY", tasks[0].Priority)
	}
	for i, task := range tasks {
		if job.Batch {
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
