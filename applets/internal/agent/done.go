package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// An Ending says how an agent ends its work. The zero value completes it.
type Ending struct {
	Ref     string          // only the work that has this id, path or task
	Action  protocol.Action // Pass, Back or Ask, to hand it on first
	Note    string          // the text that goes with that
	Title   string          // the subject for the task's commit
	To      string          // the role that it goes back to, if not the one before
	Failure string          // the reason for giving it up
}

// HeadlessVariable is set for the command of `swarmbox work`, which takes the
// next work itself.
const HeadlessVariable = "SWARMBOX_HEADLESS"

// Done ends the current work, and tells of the next.
func (r *Receiver) Done(end Ending, wait time.Duration) error {
	if end.Action != "" || r.Settings.Land != "" || r.Env.Getenv(HeadlessVariable) != "" {
		r.Settings.DoneReport = true
	}
	// Completing and accepting share one hold of the lock, so that a second
	// call cannot come between them.
	found, err := r.Locked(func(in *queue.Inbox) (bool, error) { return r.complete(in, end) })
	if found || err != nil {
		return err
	}
	return r.idle(wait, r.follow)
}

func (r *Receiver) complete(in *queue.Inbox, end Ending) (found bool, err error) {
	work, err := r.current(in, protocol.CurrentWorkIsBatch, protocol.CurrentWorkIsSingle)
	switch {
	case err != nil:
		return false, err
	case work == nil && end.Action != "" && in.Cancelled(r.Role.Name, ""):
		return false, taskCancelled("your work")
	case end.Action != "" && end.Ref != "" && in.Cancelled(r.Role.Name, end.Ref):
		return false, taskCancelled("task " + protocol.Quote(end.Ref))
	case end.Ref != "" && (work == nil || !work.Is(end.Ref) && len(tasksNamed(work, end.Ref)) == 0):
		return r.repeat(in, end.Ref, work)
	case work == nil:
		return false, r.nothingCurrent("nothing is in process.")
	case work.Unseen:
		r.Env.Notef("Nothing was completed: this work had not been shown to you. Do it, then run done_with_current.sh.")
		return r.offer(in)
	case r.needsFolder(work):
		r.Env.Notef("Nothing was completed: the folder of this work was lost, and is made again. Look at what it lacks.")
		return r.offer(in)
	}
	if end.Action != "" {
		if whole, err := r.handOn(in, work, end); !whole {
			return true, err
		}
	}
	if err := r.Finish(in, work, end.Failure); err != nil {
		return false, err
	}
	if err := r.out.Completed(work); err != nil {
		return false, err
	}
	if r.folder != nil && r.folder.Task == "" {
		_ = r.folder.Remove() // or else the worker's next such work replaces it
	}
	if r.standsIn != "" {
		r.Env.Notef("This folder is no longer yours, and may be deleted. Go back to %s.", r.Project.Root)
	}
	return r.follow(in)
}

// Finish completes work that is given up, or for which nothing is left to do.
func (a *Agent) Finish(in *queue.Inbox, work *queue.Work, failure string) error {
	if failure == "" {
		if owed := a.owed(in.Queue, work); len(owed) > 0 {
			return a.forwardRequired(owed[0], work)
		}
		if err := a.checkFinal(work); err != nil {
			return err
		}
	} else if len(work.Sent) == 0 {
		if err := a.putDown(""); err != nil {
			return err
		}
	}
	return in.Complete(work, queue.Outcome{At: a.Env.Now(), Failure: setup.Secrets(a.Settings).Blank(failure)})
}

// repeat handles a call that names work which is no longer current. If that was completed, it
// prints what the first call printed.
func (r *Receiver) repeat(in *queue.Inbox, ref string, current *queue.Work) (found bool, err error) {
	work, err := in.Completed(r.Role.Name, ref)
	if err != nil {
		return false, err
	}
	if work == nil {
		return false, r.nothingCurrent(protocol.Quote(ref) + " is neither in process nor completed.")
	}
	// The call that completed it may have died before its sync.
	if err := in.Dir.Sync(queue.CompletedDir); err != nil {
		return false, err
	}
	r.Env.Notef("That work was completed before; nothing more is completed now.")
	if err := r.out.Completed(work); err != nil {
		return false, err
	}
	if current != nil {
		return r.offer(in)
	}
	return r.follow(in)
}

// follow tells of the work that comes next.
func (r *Receiver) follow(in *queue.Inbox) (found bool, err error) {
	if !r.Settings.DoneReport {
		return r.offer(in)
	}
	if found, err = in.HasMail(r.Role.Name); found {
		err = r.out.Status(mailWaiting)
	}
	return found, err
}

func (r *Receiver) nothingCurrent(problem string) error {
	token := protocol.NoCurrentTask
	if r.batch {
		token = protocol.NoCurrentBatch
	}
	return &protocol.Refusal{Token: token, Problem: problem,
		Repair: "Run ready_for_next.sh to see your current or next work."}
}

// A ForwardError is FORWARD_REQUIRED, with the draft that it asks for.
type ForwardError struct {
	*protocol.Refusal
	Draft string
}

func (e *ForwardError) Unwrap() error { return e.Refusal }

func (a *Agent) forwardRequired(task string, work *queue.Work) error {
	draft := &protocol.Draft{Type: protocol.GitHandoff, To: a.Settings.Chain.Next(a.Role.Name), Task: task,
		Priority: priorityOf(work), Commit: "<commit-abbrev>"}
	if head, err := a.head(); err == nil {
		draft.Commit = protocol.Short(head)
	}
	return &ForwardError{Draft: draft.String(), Refusal: &protocol.Refusal{Token: protocol.ForwardRequired,
		Problem: fmt.Sprintf("task %s has not been handed on to %s, which is due even if you changed nothing.",
			protocol.Quote(task), strings.Join(draft.To, ",")),
		Repair: a.endings() + "In place of --pass, swarm_handoff.sh takes this draft:\n\n" +
			strings.TrimSuffix(draft.String(), "\n"),
	}}
}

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
	d := &protocol.Draft{Type: protocol.GitHandoff, Task: task, Action: end.Action, Note: end.Note, Title: end.Title}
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
