package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// `work` lays a job out in its folder before a run, and collects the result after it. Between the
// two, the folder's queue is the agent's to write, so nothing in it is believed.

// stamp tells one acceptance of some work from the next, so that the result of a try that was
// given up does not count again after a retry.
func stamp(work *queue.Work) string {
	return work.Items[0].Get(protocol.ID) + " " + work.Items[0].Get(protocol.DequeuedAt)
}

// LayOut readies the locked folder for a run. What `setup` prints goes to output.
func (a *Agent) LayOut(ctx context.Context, job *Job, output io.Writer) (err error) {
	if job.Trouble, err = a.readyFolder(ctx, job.Work, output); err != nil {
		return err
	}
	settings, err := project.ReadConfig(project.RuntimeFile(a.Project.Root, project.SettingsFile))
	if err != nil {
		return err
	}
	t := ticket{Worker: a.Role.Name, Roles: a.Project.Roles.Names(), Mode: a.Role.Mode, Settings: string(settings)}
	if err := a.issueTicket(t); err != nil {
		return err
	}
	for i, item := range job.Items {
		file, whole := queue.Path(ownDir(a.folder.Dir), item.File), item.Clone()
		whole.Body = []byte(job.Facts[i].Payload)
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, whole.Bytes(), 0o666); err != nil {
			return err
		}
	}
	a.folder.Work = stamp(job.Work)
	return a.folder.Save()
}

// InProcess returns the file or folder that is there until the agent has ended a job.
func (a *Agent) InProcess(job Job) string {
	if a.folder == nil {
		return job.Path
	}
	return queue.Path(ownDir(a.folder.Dir), job.File)
}

// maxSent bounds the handoffs of one run: its task's, and any notes.
const maxSent = 100

// A result is what an agent's helpers have left in its folder.
type result struct {
	sent    []*queue.Item // the one that moves the task comes last
	ended   *queue.Item   // the work, if it was completed or given up
	blocked string
}

func (a *Agent) readResult(job Job) (r result, err error) {
	dir, err := a.folder.Git(workspace.OwnDir, project.RuntimeDir, project.QueueDir)
	if err != nil {
		return r, err
	}
	defer dir.Close()
	q := &queue.Queue{Dir: dir, Residents: []string{a.Role.Name}}
	refuse := func(_ string, damage *safedir.Damage) error { return damage }
	names, err := dir.ListSome(queue.OutboxDir, maxSent+2) // with its folder tmp
	if len(names) > maxSent+1 {
		err = &safedir.Damage{Path: dir.Path(queue.OutboxDir), Cause: fmt.Errorf("more than %d handoffs", maxSent)}
	}
	if err != nil {
		return r, a.folder.Blame(err)
	}
	for _, name := range names {
		w, err := q.LoadWork(queue.OutboxDir, name, refuse)
		if err != nil {
			return r, a.folder.Blame(err)
		}
		r.sent = append(r.sent, w.Items...)
	}
	slices.SortFunc(r.sent, func(x, y *queue.Item) int {
		return cmp.Or(len(x.Get(protocol.ActionHeader))-len(y.Get(protocol.ActionHeader)),
			strings.Compare(x.Get(protocol.ID), y.Get(protocol.ID)))
	})
	w, err := q.LoadWork(queue.CompletedDir, job.Name(), refuse)
	if err != nil {
		return r, a.folder.Blame(err)
	}
	if len(w.Items) > 0 {
		r.ended = w.Items[0]
	}
	r.blocked, _ = q.Blocked(a.Role.Name)
	return r, nil
}

// Collect takes in the commits of a run that has ended, queues what its agent has handed on,
// and completes the job if the agent did. It reports whether nothing is left to do for the job.
// It is safe to repeat after a crash. If the result is refused, the error is a *safedir.Damage
// or a *protocol.Refusal.
func (r *Receiver) Collect(job Job) (ended bool, err error) {
	if !strings.HasPrefix(r.folder.Work, job.Items[0].Get(protocol.ID)+" ") {
		return false, nil
	}
	left, unreadable := r.readResult(job)
	// What an earlier try has handed on is still due, as when a full disk had the work put behind.
	if r.folder.Work != stamp(job.Work) {
		left.ended, left.blocked = nil, ""
	}
	drafts := make([]*protocol.Draft, len(left.sent))
	for i, item := range left.sent {
		if drafts[i], err = r.redraft(item); err != nil {
			return false, err
		}
	}
	handsOn := func(d *protocol.Draft) bool { return d.Action != "" && d.Head != "" }
	if !slices.ContainsFunc(drafts, handsOn) && r.folder.Task != "" {
		// A question, or a reason for giving up, is of use also if the commits are not.
		if err := r.folder.TakeInHead(); err != nil && (!safedir.IsDamage(err) || left.ended == nil) {
			return false, err
		}
	}
	if unreadable != nil {
		return false, unreadable
	}
	return r.Locked(func(in *queue.Inbox) (bool, error) {
		work, err := in.Current(r.Role.Name)
		if work == nil || work.Path != job.Path {
			return err == nil, err // it has been cancelled
		}
		for i, draft := range drafts {
			if err := r.forward(in, work, draft, left.sent[i].Path); err != nil {
				return false, err
			}
		}
		if left.ended == nil {
			return len(work.Sent) > 0, in.ReportBlocked(r.Role.Name, left.blocked)
		}
		failure := fmt.Sprintf("%.*s", protocol.MaxReason, protocol.Printable(left.ended.Get(protocol.FailedReason)))
		err = r.Finish(in, work, failure)
		return err == nil, err
	})
}

// redraft takes from a handoff in the folder only what an agent may choose, and takes its commit in.
func (r *Receiver) redraft(item *queue.Item) (d *protocol.Draft, err error) {
	d = &protocol.Draft{Action: protocol.Action(item.Get(protocol.ActionHeader)), Left: nameSome(item.List(protocol.Left))}
	headers := []protocol.Header{protocol.Type, protocol.To, protocol.Priority, protocol.Message}
	var problems []string
	switch {
	case d.Action == protocol.Ask:
		headers = []protocol.Header{protocol.Priority, protocol.Task}
		d.Type, d.To, d.Message = protocol.Note, []string{protocol.Operator}, question
	case item.Get(protocol.Type) == protocol.GitHandoff:
		headers[3] = protocol.Task
		d.Commit = cmp.Or(item.Get(protocol.Head), item.Get(protocol.Commit))
		if !protocol.IsCommitID(d.Commit) && !protocol.IsAbbreviation(d.Commit) {
			problems = append(problems, "it names no commit.")
		}
		if d.Action != "" && d.Action != protocol.Back {
			d.Action = protocol.Pass
		}
	default:
		d.Action = ""
	}
	if item.Get(protocol.Title) != "" {
		headers = append(headers, protocol.Title)
	}
	for _, name := range headers {
		problems = append(problems, d.Set(name, item.Get(name), r.Project.Roles.Addresses())...)
	}
	if note := item.Note(); note != "" {
		if d.Note, err = protocol.CleanNote(note); err != nil {
			problems = append(problems, fmt.Sprintf("its note %v.", err))
		}
	}
	if problems != nil {
		return nil, &safedir.Damage{Path: item.Path, Cause: errors.New(strings.Join(problems, " "))}
	}
	if d.Commit != "" {
		d.Head, err = r.folder.TakeIn(d.Commit)
		d.Commit = protocol.Short(d.Head)
	}
	return d, err
}

// forward queues a draft in the real outbox. The file in the folder serves as the draft's file,
// so its receipt keeps a repeat from queueing it twice.
func (r *Receiver) forward(in *queue.Inbox, work *queue.Work, draft *protocol.Draft, path string) error {
	file, err := queue.ReadDraft(path)
	if err != nil {
		return err
	}
	outbox, err := in.LockOutbox(file)
	if err != nil {
		return err
	}
	defer outbox.Unlock()
	if outbox.Queued == "" {
		h := &handover{Agent: r.Agent, outbox: outbox, draft: draft, work: work, given: path, collected: true}
		if _, err := h.send(); err != nil {
			return err
		}
	}
	// Finish would drop the receipt even if the file stays, and the next try would queue that again.
	if err := os.Remove(path); err != nil {
		return err
	}
	return outbox.Finish(r.Role.Name, false)
}

// Hold gives a job's task to the person, because its budget is spent, and completes the job.
func (r *Receiver) Hold(job Job, note string) error {
	_, err := r.Locked(func(in *queue.Inbox) (bool, error) {
		work, err := in.Current(r.Role.Name)
		if work == nil {
			return false, err
		}
		outbox, err := in.LockOutbox(&queue.DraftFile{})
		if err != nil {
			return false, err
		}
		defer outbox.Unlock()
		draft := &protocol.Draft{Type: protocol.Note, To: []string{protocol.Operator}, Priority: priorityOf(work),
			Task: job.Facts[0].Task, Message: "its budget", Action: protocol.Spent, Note: note,
			Follows: []string{job.Facts[0].ID}}
		if err := outbox.Send(r.Role.Name, draft, work, r.Env.Now()); err != nil {
			return false, err
		}
		return true, r.Finish(in, work, "")
	})
	return err
}
