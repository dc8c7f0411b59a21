package health

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
)

const (
	// An agent at its prompt for less than this may be between two steps.
	idleAfter = 30 * time.Second
	// A screen that repaints is never quiet, so old work counts by its own age.
	longIdleAfter = 30 * time.Minute
	// A person who is typing or scrolling is given this long before it is a stall.
	heldAfter = time.Minute
	// listed is how many failures of one queue are shown, each with its remedy.
	listed = 10
)

func (o *Snapshot) add(s Finding) { o.Stalls = append(o.Stalls, s) }

func (o *Snapshot) findDaemons(queues []queueState) {
	var unserved []string
	down := Finding{Kind: DaemonDown, Cause: "handoffd is not running", Remedy: "swarmbox up"}
	queued := 0
	for _, h := range queues {
		residents := o.proj.Residents(h.worktree)
		if s := h.service; s.Alive {
			fact := Daemon{Name: s.Daemon, Host: s.Host, PID: s.PID, Version: s.Version, Remote: s.Remote}
			if s.PID != 0 && !slices.Contains(o.Daemons, fact) {
				o.Daemons = append(o.Daemons, fact)
			}
		} else if h.err == nil && (len(residents) > 0 || h.state.Outbox > 0) {
			if len(residents) == 0 {
				residents = []string{protocol.Operator}
			}
			unserved, queued = append(unserved, residents...), queued+h.state.Outbox
			if since := cmp.Or(h.state.OutboxSince, s.LastBeat()); !since.IsZero() && (down.Since.IsZero() || since.Before(down.Since)) {
				down.Since = since
			}
		}
	}
	if len(unserved) == 0 {
		return
	}
	if slices.ContainsFunc(queues, func(h queueState) bool { return h.service.Daemon != "" && h.service.Daemon != delivery.WholeDaemon }) {
		// Their panes may well be on that machine, so the lack of any here says nothing.
		for _, r := range o.Roles {
			if slices.Contains(unserved, r.Role) {
				r.Agent = elsewhere
			}
		}
		var roles []string
		for _, worker := range unserved {
			roles = append(roles, protocol.RoleOf(worker))
		}
		list := config.ShellWord(strings.Join(slices.Compact(roles), ","))
		down.Cause, down.Remedy = "no handoffd serves "+strings.Join(unserved, ", "), "swarmbox up --roles "+list+"   # on their machine"
	} else if slices.ContainsFunc(o.Roles, func(r *Role) bool { return r.Agent == Headless }) {
		down.Remedy = "handoffd &"
	}
	if queued > 0 {
		down.Cause += ", with " + cli.Count(queued, "handoff") + " to deliver"
	}
	o.add(down)
}

func (o *Snapshot) checkQueue(h queueState) {
	owner := strings.Join(o.proj.Residents(h.worktree), ", ")
	if h.err != nil {
		o.add(Finding{Kind: DeliveryBlocked, Role: owner, Cause: h.err.Error(), Remedy: "swarmbox doctor", Worktree: h.worktree})
	}
	if s := h.service; s.Alive && s.Blocked != "" {
		o.add(Finding{Kind: DeliveryBlocked, Role: owner, Since: h.state.OutboxSince, Worktree: h.worktree,
			Cause: "mail cannot leave the outbox, and is tried every second: " + s.Blocked, Remedy: "swarmbox doctor"})
	} else if s.Hung(o.now) && h.state.Outbox > 0 && process.Announced(o.proj, s.Heartbeat) {
		o.add(Finding{Kind: DaemonDown, Since: s.LastBeat(), Worktree: h.worktree,
			Cause: "handoffd is stopped or hung, and mail waits", Remedy: "kill -9 " + strconv.Itoa(s.PID) + "; swarmbox up"})
	}
	rejected := slices.DeleteFunc(slices.Clone(h.state.Failed), func(f queue.Rejected) bool {
		return o.ofFailedTask(f.Item)
	})
	for _, f := range rejected[:min(len(rejected), listed)] {
		ref := filepath.Base(f.Path)
		remedy := "swarmbox cancel " + config.ShellWord(ref)
		if f.Item != nil {
			remedy = retryOrCancel(config.ShellWord(f.Item.Get(protocol.ID)))
		}
		o.add(Finding{Kind: DeliveryFailed, Role: owner, Since: f.At, Cause: "failed/" + ref + " was not delivered: " + f.Cause, Remedy: remedy})
	}
	for _, fact := range o.Roles {
		for _, f := range h.state.Failed {
			// A failure counts against its sender, or else the worktree's first role.
			if residents := o.proj.Residents(h.worktree); fact.role.Path == h.worktree && blame(f, residents) == fact.Role {
				fact.Failed++
			}
		}
	}
	givenUp := slices.DeleteFunc(slices.Clone(h.state.GaveUp), func(w *queue.Work) bool {
		return !slices.ContainsFunc(w.Items, func(item *queue.Item) bool { return !o.ofFailedTask(item) })
	})
	for _, w := range givenUp[:min(len(givenUp), listed)] {
		first := w.Items[0]
		ref := first.Get(protocol.ID)
		if len(w.Items) > 1 {
			ref = w.Name()
		}
		o.add(Finding{Kind: GaveUp, Role: w.Role, Since: first.Since(protocol.CompletedAt),
			Cause:  "gave up on " + protocol.Quote(workTitle(w)) + ": " + first.Get(protocol.FailedReason),
			Remedy: retryOrCancel(config.ShellWord(ref))})
	}
	for _, t := range h.repairs[:min(len(h.repairs), listed)] {
		o.add(Finding{Kind: RefusedState, Role: t.Role, Since: t.Since, Cause: t.Problem, Worktree: h.worktree,
			Remedy: "swarmbox doctor --fix", Fix: t.Action,
			Mend: o.underLock(h.worktree, func(in *queue.Inbox) error { return in.RepairAll(o.proj.Roles) })})
	}
}

func blame(f queue.Rejected, residents []string) string {
	if f.Item != nil && slices.Contains(residents, f.Item.Get(protocol.From)) {
		return f.Item.Get(protocol.From)
	}
	return residents[0]
}

func retryOrCancel(word string) string { return "swarmbox retry " + word + "   # or cancel" }

func (o *Snapshot) checkRole(r *Role) {
	if _, err := r.role.ReceiveMode(); err != nil {
		o.add(Finding{Kind: RefusedState, Role: r.Role, Cause: strings.SplitN(err.Error(), "\n", 2)[0], Remedy: "swarmbox prepare"})
	}
	if o.hasRetired(r) || o.checkOutage(r) {
		return
	}
	if s := o.agentStall(r); s.Kind != "" {
		s.Role, s.Remedy = r.Role, cmp.Or(s.Remedy, "swarmbox attach "+config.ShellWord(r.Role))
		o.add(s)
	}
}

// hasRetired reports whether a worker needs no agent any more. Its mail goes to the others.
func (o *Snapshot) hasRetired(r *Role) bool { return o.settings.IsRetired(r.Role) && r.Current == nil }

// isMissed reports whether a worker with no agent is needed: mail waits behind a headless
// worker of the same role.
func (o *Snapshot) isMissed(r *Role) bool {
	return slices.ContainsFunc(o.Roles, func(other *Role) bool {
		loaded := other.Agent == Headless && other.Current != nil && other.Waiting > 0
		return loaded && protocol.RoleOf(other.Role) == protocol.RoleOf(r.Role)
	})
}

// agentStall returns the one thing that most explains why a role is not moving.
func (o *Snapshot) agentStall(r *Role) Finding {
	quiet := o.now.Add(-r.pane.Quiet)
	launched, running := process.Agent(o.proj, r.Role)
	unanswered := r.Waiting > r.heldBack && r.Current == nil
	switch noPane := r.Agent == pane.NoTmux || r.Agent == pane.Missing; {
	case r.Agent == elsewhere, r.Agent == Headless && r.Current == nil:
		return Finding{}
	case r.Agent == pane.Dead:
		return Finding{Kind: AgentGone, Since: quiet, Cause: "its agent has exited; `swarmbox attach` shows its last screen", Remedy: "swarmbox up"}
	case r.Agent == pane.Missing, noPane && launched && !running:
		return Finding{Kind: AgentGone, Since: r.Wake.Since, Cause: "its agent's pane is gone", Remedy: "swarmbox up"}
	case r.Agent == pane.Shell && (!launched || r.Waiting > 0):
		return Finding{Kind: AgentGone, Since: quiet, Cause: "its pane shows a shell, and no agent; start the agent there"}
	case r.blocked.Cause != "" && r.Current != nil:
		return Finding{Kind: NeedsPerson, Since: r.blocked.Since, Cause: r.blocked.Cause + " Then tell the agent to go on."}
	case r.Agent == pane.Dialog:
		return Finding{Kind: AtDialog, Since: quiet, Cause: r.pane.Detail + ", which only a person may answer"}
	case r.Wake.Stuck:
		return Finding{Kind: WakeUpsUsedUp, Since: r.Wake.Since,
			Cause: fmt.Sprintf("%d wake-ups went unanswered; tell it to run ready_for_next.sh", r.Wake.Tries)}
	case noPane && unanswered && o.now.Sub(r.waitingSince) > heldAfter:
		return Finding{Kind: AgentGone, Since: r.waitingSince, Cause: "mail waits, and no agent runs in tmux or through `swarmbox work`", Remedy: "swarmbox up"}
	case unanswered && r.Wake.Hold != "" && r.Agent != pane.Busy && o.now.Sub(r.Wake.Since) > heldAfter:
		return Finding{Kind: WakeHeld, Since: r.Wake.Since, Cause: "mail waits, and its wake-up is held: " + r.Wake.Hold}
	case r.Wake.Frozen:
		return Finding{Kind: WakeHeld, Since: r.Wake.Since,
			Cause: "its screen stands still, and its wake-up is held: " + r.Wake.Hold}
	case noPane && r.Current == nil && o.isMissed(r):
		return Finding{Kind: AgentGone, Cause: "it has no agent, and its role's mail waits",
			Remedy: "swarmbox up --headless"}
	case r.Current == nil:
		return Finding{}
	case !r.Current.Unseen && r.work.Forwarded != "" && (noPane || r.Agent == pane.Idle):
		return Finding{Kind: NotCompleted, Since: r.Current.Since,
			Cause:  "forwarded " + protocol.Quote(r.Current.Title) + " but has not completed it, which holds up its mail",
			Remedy: "swarmbox doctor --fix", Fix: "complete it",
			Mend: o.underLock(r.role.Path, func(in *queue.Inbox) error { return in.CompleteForwarded(r.Role, o.now) })}
	case noPane:
		return o.abandoned(r)
	case o.isOvertime(r):
		return Finding{Kind: Overtime, Since: r.Current.Since,
			Cause: fmt.Sprintf("%s has outlasted the timeout of %v", protocol.Quote(r.Current.Title), o.settings.Timeout)}
	case r.Current.Unseen:
		return Finding{}
	case r.Agent == pane.Idle && (min(r.pane.Quiet, o.now.Sub(r.Current.Since)) > idleAfter || o.now.Sub(r.Current.Since) > longIdleAfter && r.pane.Quiet < 3*time.Second):
		return Finding{Kind: IdleWithWork, Since: quiet,
			Cause: "sits idle with " + protocol.Quote(r.Current.Title) + " in process; it may have a question, or have hit a limit"}
	}
	return Finding{}
}

// abandoned judges work in process for which there is neither a pane nor a `work`. An agent
// that was started by hand cannot be seen, so while the daemon runs it is given half an hour.
func (o *Snapshot) abandoned(r *Role) Finding {
	f := Finding{Kind: AgentGone, Since: r.Current.Since, Remedy: "swarmbox up"}
	switch {
	case r.hadWorker:
		f.Cause = "the `swarmbox work` that had " + protocol.Quote(r.Current.Title) + " has ended"
		f.Remedy = "swarmbox work " + config.ShellWord(r.Role) + "   # as before"
	case !r.served || o.now.Sub(r.Current.Since) > longIdleAfter:
		f.Cause = protocol.Quote(r.Current.Title) +
			" is in process, and no agent runs in tmux or through `swarmbox work`"
	default:
		return Finding{}
	}
	return f
}

func (o *Snapshot) underLock(worktree string, repair func(*queue.Inbox) error) func() error {
	return func() error { return delivery.ChangeInbox(o.proj, worktree, repair) }
}
