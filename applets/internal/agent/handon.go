package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// tasksNamed returns the tasks of some work that ref names, by an item or by name.
func tasksNamed(work *queue.Work, ref string) (tasks []string) {
	for _, item := range work.Items {
		if item.Is(ref) || path.Base(ref) == work.Name() || ref == "" {
			tasks = append(tasks, item.Tasks()...)
			continue
		}
		if slices.Contains(item.Tasks(), ref) {
			return []string{ref}
		}
	}
	return tasks
}

// handOn queues what --pass, --back or --ask stands for. It reports whether
// nothing more is owed, and the work can be completed.
func (r *Receiver) handOn(in *queue.Inbox, work *queue.Work, end Ending) (whole bool, err error) {
	drafts, err := r.draftsFor(in.Queue, work, end)
	if err != nil {
		return false, err
	}
	outbox, err := in.LockOutbox(&queue.DraftFile{})
	if err != nil {
		return false, err
	}
	defer outbox.Unlock()
	for _, draft := range drafts {
		outbox.Queued = ""
		h := &handover{Agent: r.Agent, outbox: outbox, draft: draft, work: work,
			given: "--" + string(end.Action), out: r.out}
		if queued, err := h.send(); !queued {
			return false, err
		}
		if err := errors.Join(r.out.HandedOn(outbox.Queued), outbox.Finish(r.Role.Name, h.audited())); err != nil {
			return false, err
		}
	}
	if len(drafts) > 0 {
		r.warnIfUnserved(outbox)
	}
	if owed := r.owed(in.Queue, work); len(owed) > 0 {
		r.Env.Notef("The batch stays open for its other tasks: %s. End those with another done_with_current.sh.",
			strings.Join(owed, ", "))
		return false, r.out.Status(batchOpen)
	}
	return true, nil
}

// draftsFor returns one handoff for a pass, and otherwise one for each task. A
// call that is repeated finds nothing owed, and so sends nothing twice.
func (r *Receiver) draftsFor(q *queue.Queue, work *queue.Work, end Ending) (drafts []*protocol.Draft, err error) {
	if r.Settings.Chain.Next(r.Role.Name) == nil {
		return nil, cli.Failf("--%s is for the roles of a `chain`, and %s is in none.\n"+
			"Send a draft with swarm_handoff.sh if you have to, and run done_with_current.sh.", end.Action, r.Role.Name)
	}
	tasks := r.owed(q, work)
	if end.Action != protocol.Pass {
		named := tasksNamed(work, end.Ref)
		tasks = slices.DeleteFunc(tasks, func(task string) bool { return !slices.Contains(named, task) })
	}
	if len(tasks) == 0 {
		return r.amendment(q, work, end)
	}
	if end.Action == protocol.Pass {
		tasks = tasks[:1] // it covers the rest
	}
	for _, task := range tasks {
		draft, err := r.draftFor(task, end)
		if err != nil {
			return nil, err
		}
		drafts = append(drafts, draft)
	}
	return drafts, nil
}

// amendment deals with work that owes nothing. If it was passed on and the role
// has committed since, those commits follow it.
func (r *Receiver) amendment(q *queue.Queue, work *queue.Work, end Ending) ([]*protocol.Draft, error) {
	// Final mail may also carry a task that was cancelled, and is still to be completed.
	if len(work.Sent) == 0 && q.Cancelled(r.Role.Name, "") && !slices.ContainsFunc(work.Items, r.isFinal) {
		return nil, taskCancelled("that task")
	}
	if end.Action != protocol.Pass {
		if len(work.Sent) > 0 || work.ForwardedAs() != "" {
			r.Env.Notef("That was handed on before, so --%s sends nothing now.", end.Action)
			return nil, nil
		}
		return nil, cli.Failf("--%s is for a task that you have to hand on, and this work is none.\n"+
			"Complete it with done_with_current.sh, or give it up with --fail 'the reason'.", end.Action)
	}
	for _, sent := range slices.Backward(work.Sent) {
		if sent.Get(protocol.ActionHeader) != string(protocol.Pass) || r.Settings.Land != "" {
			continue
		}
		// Not a task that has gone back since.
		tasks := slices.DeleteFunc(sent.Tasks(), func(task string) bool {
			return work.SentFor(task) != sent || q.Cancelled(r.Role.Name, task)
		})
		if len(tasks) == 0 {
			continue
		}
		draft, err := r.draftFor(tasks[0], end)
		if err != nil {
			return nil, err
		}
		draft.Covers = tasks[1:]
		return []*protocol.Draft{draft}, nil
	}
	r.Env.Notef("This work has no task left to pass on, so nothing is sent.")
	return nil, nil
}

// question is the message of the note that holds a task for the person.
const question = "a question"

func (r *Receiver) draftFor(task string, end Ending) (*protocol.Draft, error) {
	d := &protocol.Draft{Type: protocol.GitHandoff, Task: task, Action: end.Action, Note: end.Note}
	switch before := r.Settings.Chain.Before(r.Role.Name); {
	case end.Action == protocol.Ask:
		d.Type, d.Message = protocol.Note, question
		d.To = []string{protocol.Operator}
		return d, nil
	case end.Action == protocol.Pass:
		d.To = r.Settings.Chain.Next(r.Role.Name)
	case end.To != "":
		to, _ := protocol.MatchName(end.To, r.Project.Roles.Names())
		d.To = []string{cmp.Or(to, end.To)}
	case len(before) == 0:
		return nil, r.wrongRecipient(fmt.Errorf("no role comes before %s", r.Role.Name), false)
	default:
		d.To = before[len(before)-1:]
	}
	head, err := r.head()
	if err != nil {
		return nil, r.ExplainGit(err)
	}
	d.Head, d.Commit = head, protocol.Short(head)
	return d, nil
}
