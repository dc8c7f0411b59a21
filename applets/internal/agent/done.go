package agent

import (
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// Done completes the current work, or only the work that ref names, and goes on
// to the next. A failure gives the work up.
func (r *Receiver) Done(ref, failure string, wait time.Duration) error {
	// Completing and accepting share one hold of the lock, so that a second
	// call cannot come between them.
	found, err := r.locked(func(in *queue.Inbox) (bool, error) { return r.complete(in, ref, failure) })
	if found || err != nil {
		return err
	}
	return r.idle(wait, r.follow)
}

func (r *Receiver) complete(in *queue.Inbox, ref, failure string) (found bool, err error) {
	work, err := r.current(in, protocol.CurrentWorkIsBatch, protocol.CurrentWorkIsSingle)
	switch {
	case err != nil:
		return false, err
	case ref != "" && (work == nil || !work.Is(ref)):
		return r.repeat(in, ref, work)
	case work == nil:
		return false, r.nothingCurrent("nothing is in process.")
	case work.Unseen:
		r.Env.Notef("Nothing was completed: this work had not been shown to you. Do it, then run done_with_current.sh.")
		return r.offer(in)
	}
	if draft := r.owed(work); draft != nil && failure == "" {
		return false, r.forwardRequired(draft)
	}
	if err := in.Complete(work, queue.Outcome{At: r.Env.Now(), Failure: failure}); err != nil {
		return false, err
	}
	if err := r.out.Completed(work); err != nil {
		return false, err
	}
	return r.follow(in)
}

// repeat answers a call for work that is not current as the first call was answered.
func (r *Receiver) repeat(in *queue.Inbox, ref string, current *queue.Work) (found bool, err error) {
	work, err := in.Completed(r.Role.Name, ref)
	if err != nil {
		return false, err
	}
	if work == nil {
		return false, r.nothingCurrent(protocol.Quote(ref) + " is neither in process nor completed.")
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
	return &protocol.Refusal{Token: token, Problem: problem, Repair: "Run ready_for_next.sh to see your current or next work."}
}

// owed returns the git_handoff that the chain still asks for, or nil.
func (a *Agent) owed(work *queue.Work) *protocol.Draft {
	if work.Forwarded != "" {
		return nil
	}
	return a.Settings.Chain.Owed(a.Role.Name, work.Handoffs())
}

// A ForwardError is FORWARD_REQUIRED, with the draft that it asks for.
type ForwardError struct {
	*protocol.Refusal
	Draft string
}

func (e *ForwardError) Unwrap() error { return e.Refusal }

func (r *Receiver) forwardRequired(draft *protocol.Draft) error {
	draft.Commit = "<commit-abbrev>"
	if head, err := r.objects().Commit("HEAD"); err == nil && r.Project.CheckLink(r.Role.Path) == nil {
		draft.Commit = head[:protocol.AbbreviationLength]
	}
	if !protocol.IsPriority(draft.Priority) {
		draft.Priority = protocol.DefaultPriority
	}
	refusal := &protocol.Refusal{Token: protocol.ForwardRequired,
		Problem: "task " + protocol.Quote(draft.Task) + " has not been handed on to " + strings.Join(draft.To, ",") + ", which is due even if you changed nothing.",
		Repair: "Commit your work, and send this draft with swarm_handoff.sh (with the new commit, if you make one):\n\n" + draft.String() +
			"\nThen run done_with_current.sh again. If you cannot do the work, run: done_with_current.sh --fail 'the reason'"}
	return &ForwardError{refusal, draft.String()}
}
