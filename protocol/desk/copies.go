package desk

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/task"
)

// copies returns what each recipient gets. A role that has the task now gets its request and
// history too, since it may see nothing but its own worktree.
func (d *Desk) copies(h *protocol.Handoff, moves []move) (copies []delivery.Copy) {
	parked := len(moves) > 0
	var holders []string
	moves = slices.DeleteFunc(moves, func(m move) bool { return m.Steps[m.at].Parked != "" })
	if len(moves) > 0 {
		step := moves[0].Steps[moves[0].at]
		holders = step.To
		parked = false
		content := d.compose(h, moves)
		cameBack := step.Meaning == protocol.Rework || step.Action == protocol.Answer
		for _, role := range holders {
			copies = append(copies, delivery.Copy{Role: role, Handoff: content, Rework: cameBack})
		}
	}
	for _, c := range PlainCopies(h) {
		// While a step is parked, nobody in the chain may see its commit.
		if !slices.Contains(holders, c.Role) && !(parked && slices.Contains(d.Settings.Chain.Roles, c.Role)) {
			c.Set(protocol.MeaningHeader, string(protocol.Side))
			copies = append(copies, c)
		}
	}
	return copies
}

// compose builds the copy for the roles that have the task now. It overwrites every header
// that the helpers trust, so that a sender cannot forge one.
func (d *Desk) compose(original *protocol.Handoff, moves []move) *protocol.Handoff {
	first := moves[0]
	steps := first.Steps[:first.at+1]
	step := steps[first.at]
	h := original.Clone()
	if step.From == protocol.Operator && step.Action != protocol.Start {
		h.Set(protocol.To, strings.Join(step.To, ","))
		h.Set(protocol.Message, "")
	}
	if step.Commit != "" {
		h.Set(protocol.Type, protocol.GitHandoff)
	}
	h.Set(protocol.Commit, protocol.Short(step.Commit))
	h.Set(protocol.Head, step.Commit)
	h.Set(protocol.Base, step.Base)
	h.Set(protocol.Run, first.Run)
	h.Set(protocol.MeaningHeader, string(step.Meaning))
	h.Set(protocol.ReturnsLeft, strconv.Itoa(task.ReturnsLeft(steps, d.Settings.Rounds())))
	h.Set(protocol.NoteHeader, "")
	h.Set(protocol.Left, "")
	h.Set(protocol.Follows, "")
	h.Set(protocol.Forwarded, "")
	h.Set(protocol.Worker, "")
	h.Set(protocol.Mend, protocol.Flag(first.Mend))

	var names []string
	body := d.orders(steps)
	for i, m := range moves {
		names = append(names, m.Name)
		if step.Meaning == protocol.Final {
			continue
		}
		if i > 0 {
			body += "COVERS: " + m.Name + "\n"
		}
		body += m.brief(3*protocol.MaxHandoff/len(moves), followsUp(m.Record)+d.prerequisites(m.Record))
	}
	h.SetTasks(names)
	h.Body = []byte(cmp.Or(body, "\n"))
	return h
}

// orders are the lines of a payload that the agent must carry out.
func (d *Desk) orders(steps []task.Step) string {
	step := steps[len(steps)-1]
	// A conflict is still to be merged after a question about it, or after a retry.
	isDue := func(s task.Step) bool { return s.Action == protocol.Conflict && s.Commit == step.Commit }
	switch {
	case slices.ContainsFunc(steps, isDue):
		return protocol.MergeLine("landing", step.Base) + "\n"
	case d.Settings.Land != "":
		return "" // the task's folder is at the commit, and the prompts are in its context
	case step.Commit == "":
		return protocol.Preamble
	}
	author := steps[slices.IndexFunc(steps, func(s task.Step) bool { return s.Commit == step.Commit })].From
	if step.From != protocol.Operator {
		author = step.From
	}
	return protocol.Preamble + protocol.MergeLine(author, step.Commit) + "\n"
}

// prerequisites says what the tasks that this one comes after have done, by their last role's note.
func (d *Desk) prerequisites(r *task.Record) (text string) {
	for _, name := range r.After {
		before, _ := d.records.Record(name) // the work can do without
		if !before.EndedAs(task.Finished) {
			continue
		}
		text += outcome(name, before)
	}
	if text == "" {
		return ""
	}
	return "AFTER: these tasks, which have finished\n" + text
}

// outcome gives a finished run's commit, and its last role's note.
func outcome(label string, r *task.Record) string {
	note, commit := "", ""
	for _, step := range r.Steps {
		if step.Action == protocol.Pass {
			note = step.Note
		}
	}
	if r.End != nil {
		commit = protocol.Short(r.End.Commit)
	}
	return fmt.Sprintf("  %s (%s):\n", label, cmp.Or(commit, "no commit")) + protocol.Indent("    ", note)
}

// brief is a task's request and history, in about so many bytes at most.
func (m move) brief(room int, background string) string {
	steps := m.Steps[:m.at+1]
	reason := -1
	for i, step := range steps {
		if steps[m.at].Meaning == protocol.Rework && sendsBack(step) {
			reason = i
		}
	}
	var request, history, rework string
	if m.Request != "" {
		request = "REQUEST:\n" + clip(protocol.Indent("  ", m.Request), room*3/4)
	}
	for i, step := range steps {
		if i == reason {
			rework = "REWORK: " + step.Author() + "\n" + clip(protocol.Indent("  ", step.Note), room/8)
		} else if step.Note != "" {
			history += "  " + step.Summary() + ":\n" + protocol.Indent("    ", step.Note)
		}
	}
	if history != "" {
		history = "HISTORY:\n" + clip(history, room/16)
	}
	return request + clip(background, room/16) + history + rework
}

func sendsBack(s task.Step) bool {
	return s.Action == protocol.Back || s.Action == protocol.CheckFailed || s.Action == protocol.Conflict
}

func clip(text string, room int) string {
	if len(text) <= room {
		return text
	}
	return strings.ToValidUTF8(text[:room], "") + "\n  (cut short here)\n"
}
