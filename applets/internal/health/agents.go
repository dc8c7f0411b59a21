package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/queue"
)

func (o *Snapshot) checkRole(r *Role) {
	if _, err := r.role.ReceiveMode(); err != nil {
		o.add(Finding{Kind: RefusedState, Role: r.Role, Cause: strings.SplitN(err.Error(), "\n", 2)[0],
			Remedy: "swarmbox prepare"})
	}
	if o.hasRetired(r) || o.checkOutage(r) {
		return
	}
	if s := o.agentStall(r); s.Kind != "" {
		s.Role = r.Role
		s.Remedy = cmp.Or(s.Remedy, "swarmbox attach "+config.ShellWord(r.Role))
		o.add(s)
	}
}

// hasRetired reports whether a worker needs no agent any more.
func (o *Snapshot) hasRetired(r *Role) bool { return o.settings.IsRetired(r.Role) && r.Current == nil }

// isAbsent reports whether a role has neither a tmux nor a `work` to look at.
func (r *Role) isAbsent() bool { return r.Agent == pane.NoTmux || r.Agent == noAgent }

// wasStartedHeadless reports whether `up` has started a worker with no pane, and no `down` has followed.
func (o *Snapshot) wasStartedHeadless(r *Role) bool { return process.OfWorker(r.Role).Launched(o.proj) }

// up is the command that starts the swarm as it ran before.
func (o *Snapshot) up() string {
	if o.settings.Land == "" && slices.ContainsFunc(o.Roles, o.wasStartedHeadless) {
		return "swarmbox up --headless"
	}
	return "swarmbox up"
}

// agentStall returns the one thing that most explains why a role is not moving.
func (o *Snapshot) agentStall(r *Role) Finding {
	quiet := o.now.Add(-r.pane.Quiet)
	launched := process.OfAgent(r.Role).Launched(o.proj)
	unanswered := r.Waiting > r.heldBack && r.Current == nil
	switch noPane := r.isAbsent() || r.Agent == pane.Missing; {
	case r.Agent == elsewhere, r.Agent == ending, r.Agent == Headless && r.Current == nil:
		return Finding{}
	case r.Agent == pane.Dead:
		return Finding{Kind: AgentGone, Since: quiet,
			Cause: "its agent has exited; `swarmbox attach` shows its last screen", Remedy: "swarmbox up"}
	case r.Agent == pane.Missing, noPane && launched && !process.OfAgent(r.Role).Runs(o.proj):
		return Finding{Kind: AgentGone, Since: r.Wake.Since, Cause: "its agent's pane is gone", Remedy: "swarmbox up"}
	case r.Agent == pane.Shell && (!launched || r.Waiting > 0):
		return Finding{Kind: AgentGone, Since: quiet,
			Cause: "its pane shows a shell, and no agent; start the agent there"}
	case r.blocked.Cause != "" && r.Current != nil:
		return Finding{Kind: NeedsPerson, Since: r.blocked.Since,
			Cause: r.blocked.Cause + " Then tell the agent to go on."}
	case r.Agent == pane.Dialog:
		return Finding{Kind: AtDialog, Since: quiet, Cause: r.pane.Detail + ", which only a person may answer"}
	case r.Wake.Stuck:
		return Finding{Kind: WakeUpsUsedUp, Since: r.Wake.Since,
			Cause: fmt.Sprintf("%d wake-ups went unanswered; tell it to run ready_for_next.sh", r.Wake.Tries)}
	case noPane && unanswered && o.now.Sub(r.waitingSince) > heldAfter:
		return Finding{Kind: AgentGone, Since: r.waitingSince,
			Cause: "mail waits, and no agent runs", Remedy: o.up()}
	case unanswered && r.Wake.Hold != "" && r.Agent != pane.Busy && o.now.Sub(r.Wake.Since) > heldAfter:
		return Finding{Kind: WakeHeld, Since: r.Wake.Since,
			Cause: "mail waits, and its wake-up is held: " + r.Wake.Hold}
	case r.Wake.Frozen:
		return Finding{Kind: WakeHeld, Since: r.Wake.Since,
			Cause: "its screen stands still, and its wake-up is held: " + r.Wake.Hold}
	case r.Current == nil:
		return Finding{}
	case !r.Current.Unseen && r.work.Forwarded != "" && (noPane || r.Agent == pane.Idle):
		return Finding{Kind: NotCompleted, Since: r.Current.Since,
			Cause: "forwarded " + protocol.Quote(r.Current.Title) +
				" but has not completed it, which holds up its mail",
			Remedy: "swarmbox doctor --fix", Fix: "complete it",
			Mend: o.underLock(r.role.Path, func(in *queue.Inbox) error { return in.CompleteForwarded(r.Role, o.now) })}
	case noPane:
		return o.abandoned(r)
	case o.isOvertime(r):
		return Finding{Kind: Overtime, Since: r.Current.Since,
			Cause: fmt.Sprintf("%s has outlasted the timeout of %v", protocol.Quote(r.Current.Title),
				o.settings.Timeout)}
	case r.Current.Unseen:
		return Finding{}
	case r.Agent == pane.Idle && o.hasIdledLong(r):
		return Finding{Kind: IdleWithWork, Since: quiet,
			Cause: "sits idle with " + protocol.Quote(r.Current.Title) +
				" in process; it may have a question, or have hit a limit"}
	}
	return Finding{}
}

func (o *Snapshot) hasIdledLong(r *Role) bool {
	age := o.now.Sub(r.Current.Since)
	repaints := r.pane.Quiet < 3*time.Second
	return min(r.pane.Quiet, age) > idleAfter || repaints && age > longIdleAfter
}

// abandoned judges work in process for which there is neither a pane nor a `work`. An agent
// that was started by hand cannot be seen, so while the daemon runs it is given half an hour.
func (o *Snapshot) abandoned(r *Role) Finding {
	f := Finding{Kind: AgentGone, Since: r.Current.Since, Remedy: o.up()}
	switch {
	case o.wasStartedHeadless(r), r.Agent == noAgent && !r.served:
		f.Cause = protocol.Quote(r.Current.Title) + " is in process, and no agent runs"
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

// Paused is the state of a role that waits for an outage to end.
const Paused pane.State = "paused"

const (
	LongOutage Kind = "outage"   // an outage has no end in sight
	Overtime   Kind = "overtime" // work in a pane has outlasted `timeout`
)

// isOvertime does not count the time before the end of an outage.
func (o *Snapshot) isOvertime(r *Role) bool {
	limit := o.settings.Timeout
	return limit > 0 && r.Agent != Headless && r.Agent != remote &&
		min(o.now.Sub(r.Current.Since), o.now.Sub(r.Wake.Outage.Until)) > limit
}

// checkOutage reports whether a role has work that an outage holds up. That needs
// no person, until it has lasted long.
func (o *Snapshot) checkOutage(r *Role) bool {
	// The first worker keeps the account for all that can reach it.
	for _, first := range o.Roles {
		if first.Role == protocol.RoleOf(r.Role) && !r.setback.Lasts(o.now) {
			r.setback = first.setback
		}
	}
	var outage protocol.Outage
	switch {
	case r.Agent == Headless, r.Agent == remote && r.setback.Lasts(o.now):
		outage = r.setback
	case r.Agent == pane.Idle, r.Agent == pane.Busy, r.Agent == remote:
		outage = r.Wake.Outage
	}
	if !outage.Lasts(o.now) || r.Current == nil && r.Waiting == 0 {
		return false
	}
	r.Outage = outage
	if o.now.Before(outage.Until) || r.Agent == pane.Idle && r.Wake.Hold == "" {
		r.Agent = Paused
	}
	if outage.IsStall(o.now) {
		o.add(Finding{
			Kind: LongOutage, Role: r.Role, Since: outage.Since, Cause: outage.Cause,
			Remedy: "swarmbox status   # once that is mended, it goes on by itself",
		})
	}
	return r.Agent == Paused || outage.IsStall(o.now)
}

// OutageNote says why a role is paused, and until when; "" if it is not.
func (r *Role) OutageNote(now time.Time) string {
	switch wait := r.Outage.Until.Sub(now); {
	case r.Outage.Cause == "" || r.Outage.IsStall(now):
		return ""
	case wait > 0:
		return r.Role + ": paused for another " + cli.Age(wait+time.Second) + ": " + r.Outage.Cause
	}
	return r.Role + ": trying again after: " + r.Outage.Cause
}
