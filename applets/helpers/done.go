package helpers

import (
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// Done is done_with_current.sh, in the role's own receive mode.
func Done(env *cli.Env) error { return done(env, "") }

// DoneTask is done_with_current_task.sh.
func DoneTask(env *cli.Env) error { return done(env, protocol.TaskMode) }

// DoneBatch is done_with_current_batch.sh.
func DoneBatch(env *cli.Env) error { return done(env, protocol.BatchMode) }

func done(env *cli.Env, mode protocol.Mode) error {
	flags := env.Flags()
	asJSON, wait, failure := flags.Bool("json", false, ""), waitFlag(flags), flags.String("fail", "", "")
	ref, err := flags.Optional()
	if err != nil {
		return err
	}
	reason := strings.Join(strings.Fields(*failure), " ")
	if err := protocol.CheckLine(reason, protocol.MaxReason); flags.Given("fail") && err != nil {
		return cli.Usagef("the reason after --fail %v", err)
	}
	out := &report{env: env, asJSON: *asJSON}
	r, err := receive(env, mode, out)
	if err != nil {
		return out.close(err)
	}
	// Completing and accepting share one hold of the lock, so that a second
	// call cannot come between them.
	found, err := r.locked(func(in *queue.Inbox) (bool, error) { return r.complete(in, ref, reason) })
	if !found && err == nil {
		err = r.idle(*wait, r.follow)
	}
	return out.close(err)
}

// complete completes the current work, or only the work that ref names, and
// goes on to the next.
func (r *receiver) complete(in *queue.Inbox, ref, failure string) (found bool, err error) {
	work, err := r.current(in, protocol.CurrentWorkIsBatch, protocol.CurrentWorkIsSingle)
	switch {
	case err != nil:
		return false, err
	case ref != "" && (work == nil || !work.Is(ref)):
		return r.repeat(in, ref, work)
	case work == nil:
		return false, r.nothingCurrent("nothing is in process.")
	case work.Unseen:
		r.env.Notef("Nothing was completed: this work had not been shown to you. Do it, then run done_with_current.sh.")
		return r.offer(in)
	}
	if draft := r.owed(work); draft != nil && failure == "" {
		return false, r.forwardRequired(draft)
	}
	now := r.env.Now()
	if !r.Settings.DoneReport {
		in.Foresee(r.Role.Name, r.portion(), now)
	}
	if err := in.Complete(work, queue.Outcome{At: now, Failure: failure}); err != nil {
		return false, err
	}
	if err := r.out.completed(work); err != nil {
		return false, err
	}
	return r.follow(in)
}

// repeat answers a call for work that is not current as the first call was answered.
func (r *receiver) repeat(in *queue.Inbox, ref string, current *queue.Work) (found bool, err error) {
	work, err := in.Completed(r.Role.Name, ref)
	if err != nil {
		return false, err
	} else if work == nil {
		return false, r.nothingCurrent(protocol.Quote(ref) + " is neither in process nor completed.")
	}
	r.env.Notef("That work was completed before; nothing more is completed now.")
	if err := r.out.completed(work); err != nil {
		return false, err
	} else if current != nil {
		return r.offer(in)
	}
	return r.follow(in)
}

// follow tells of the work that comes next.
func (r *receiver) follow(in *queue.Inbox) (found bool, err error) {
	if !r.Settings.DoneReport {
		return r.offer(in)
	}
	if found, err = in.HasMail(r.Role.Name); found {
		err = r.out.status(mailWaiting)
	}
	return found, err
}

func (r *receiver) nothingCurrent(problem string) error {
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

func (r *receiver) forwardRequired(draft *protocol.Draft) error {
	draft.Commit = "<commit-abbrev>"
	if head, err := r.objects().Commit("HEAD"); err == nil && r.Project.CheckLink(r.Role.Path) == nil {
		draft.Commit = head[:protocol.AbbreviationLength]
	}
	if !protocol.IsPriority(draft.Priority) {
		draft.Priority = protocol.DefaultPriority
	}
	r.out.Draft = draft.String()
	return &protocol.Refusal{Token: protocol.ForwardRequired,
		Problem: "task " + protocol.Quote(draft.Task) + " has not been handed on to " + strings.Join(draft.To, ",") + ", which is due even if you changed nothing.",
		Repair: "Commit your work, and send this draft with swarm_handoff.sh (with the new commit, if you make one):\n\n" + draft.String() +
			"\nThen run done_with_current.sh again. If you cannot do the work, run: done_with_current.sh --fail 'the reason'"}
}
