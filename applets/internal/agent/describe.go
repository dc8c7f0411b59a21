package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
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
	Facts      []Item   // without their payloads, which Item adds
	Folder     string   // where an agent that swarmbox did not start is to do it, under `land`
	EarlierTry string   // why the last run for it ended, if there was one
	setting    string   // how its folder is set up and checked
	Trouble    string   // why that folder is not set up
	endings    string   // how to end it, if it has to be handed on
	settled    []string // the tasks of a batch that are no longer the role's concern
}

func (a *Agent) describe(q *queue.Queue, work *queue.Work) Job {
	job := Job{Work: work}
	for _, item := range work.Items {
		fact := Item{
			Path: item.Path, ID: item.Get(protocol.ID), From: protocol.RoleOf(item.Get(protocol.From)),
			Type:     item.Get(protocol.Type),
			Priority: item.Priority(), Task: item.Get(protocol.Task), Commit: item.Get(protocol.Commit),
			MergeOnly: a.meaning(item) == protocol.Final,
		}
		if a.meaning(item).Owes() {
			fact.ForwardTo = a.Settings.Chain.Next(a.Role.Name)
		}
		job.Facts = append(job.Facts, fact)
		for _, task := range item.Tasks() {
			if work.Resumed && (work.SentFor(task) != nil || q.Cancelled(a.Role.Name, task)) {
				job.settled = append(job.settled, task)
			}
		}
	}
	if owed := a.owed(q, work); len(owed) > 0 {
		job.endings = a.endings()
		job.setting = a.setting()
		if len(owed) > 1 {
			job.endings += "Put a TASK_NAME before --back or --ask for that task alone. --pass then takes the rest.\n"
		}
	}
	return job
}

// setting tells of a task's folder, and of what its change has to pass.
func (a *Agent) setting() (text string) {
	s := a.Settings
	if s.Land == "" {
		return ""
	}
	text = fmt.Sprintf("BASE: the branch %s here; `git diff %s` shows the task's change so far\n", s.Land,
		config.ShellWord(s.Land))
	if s.Setup != "" {
		text += "SETUP: " + s.Setup + "\n  It has been run here. Run it again when the dependencies have changed.\n"
	}
	if s.Check != "" {
		text += "CHECK: " + s.Check + "\n  It must pass in a fresh clone before the task lands, and change no file.\n"
	}
	return text
}

// lands reports whether the role's pass puts the task on the branch.
func (a *Agent) lands() bool {
	chain := a.Settings.Chain.Roles
	return a.Settings.Land != "" && protocol.RoleOf(a.Role.Name) == chain[len(chain)-1]
}

// endings teach the ways to end a task, since a project's prompts may be older.
func (a *Agent) endings() string {
	pass := "'a note for the next role'"
	if a.lands() {
		branch := a.Settings.Land
		if a.Settings.Branches != "" {
			branch = "a branch of its own"
		}
		pass = "'a note for the person' [--title 'the commit subject']  # this lands the task on " + branch
	}
	text := "TO_END: do your part, commit it, and run one of these.\n  done_with_current.sh --pass " + pass + "\n"
	switch before := a.Settings.Chain.Before(a.Role.Name); len(before) {
	case 0:
	case 1:
		text += "  done_with_current.sh --back 'what " + before[0] + " must redo'\n"
	default:
		text += "  done_with_current.sh --back 'what must be redone' --to " + before[len(before)-1] +
			"  # or " + strings.Join(before[:len(before)-1], ", ") + "\n"
	}
	return text + "  done_with_current.sh --ask 'a question for the person'\n" +
		"  done_with_current.sh --fail 'why it cannot be done'\n"
}

// directions say where the work is done, and how it is ended.
func (job Job) directions() (text string) {
	if job.Folder != "" {
		text = "FOLDER: " + protocol.Printable(job.Folder) + "\n"
	}
	if job.Trouble != "" {
		text += strings.Replace(job.setting, "It has been run here. ", "", 1) +
			"SETUP_FAILED: the folder could not be set up. Mend that too.\n" +
			protocol.Indent("  ", protocol.PrintableLines(job.Trouble))
	} else {
		text += job.setting
	}
	if job.EarlierTry != "" {
		text += "EARLIER_TRY: " + job.EarlierTry + "\n  Look at what it has committed or left here, and go on from there.\n"
	}
	return text + job.endings
}

// Resumption tells an agent that has seen this work before how far it got.
func (job Job) Resumption() string {
	if id := job.ForwardedAs(); id != "" {
		return "This work is resumed, and you already forwarded it as " + id +
			". Do not send it again; if it is finished, run done_with_current.sh."
	}
	if len(job.settled) > 0 {
		return "This work is resumed. Handed on or cancelled already: " + strings.Join(job.settled, ", ") +
			". End the rest."
	}
	if job.Resumed {
		return "This work is resumed: it was already in process. " +
			"Finish it and run done_with_current.sh before taking any other."
	}
	return ""
}

// Item returns the facts of one of the work's handoffs, with its payload.
func (job Job) Item(i int) (Item, error) {
	fact := job.Facts[i]
	if fact.Payload != "" {
		return fact, nil
	}
	body, err := job.Items[i].Payload()
	fact.Payload = string(body)
	return fact, err
}

// Brief is what a headless command reads of a job from Take: all that Print prints. A model is
// spared FORWARD_TO where its pass lands, since that names a role only for the sake of drafts.
func (a *Agent) Brief(job Job, forModel bool) string {
	var text strings.Builder
	if note := job.Resumption(); note != "" && a.Settings.Land == "" {
		text.WriteString(note + "\n\n")
	} else if note != "" {
		job.EarlierTry = cmp.Or(job.EarlierTry, "it was interrupted")
	}
	if forModel && a.lands() {
		job.Facts = slices.Clone(job.Facts)
		job.Facts[0].ForwardTo = nil
	}
	_ = job.Print(func(part string) error { // its payloads are loaded, so nothing can fail
		text.WriteString(part)
		return nil
	})
	return text.String()
}

// Print hands over what ready_for_next.sh prints, in parts of whole lines.
func (job Job) Print(write func(part string) error) error {
	const partSize = 64 << 10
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
		text.WriteString(job.directions())
	}
	for i := range tasks {
		if text.Len() > partSize {
			if err := write(text.String()); err != nil {
				return err
			}
			text.Reset()
		}
		task, err := job.Item(i)
		if err != nil {
			return err
		}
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
		if !job.Batch {
			text.WriteString(job.directions())
		}
		text.WriteString("PAYLOAD:\n" + task.Payload)
		if task.Payload != "" && !strings.HasSuffix(task.Payload, "\n") {
			text.WriteByte('\n')
		}
	}
	return write(text.String())
}
