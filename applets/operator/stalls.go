package operator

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
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// A stall is something that needs a person, with the command that mends it.
type stall struct {
	Kind   stallKind `json:"kind"`
	Role   string    `json:"role,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Cause  string    `json:"cause"`
	Remedy string    `json:"remedy"`

	worktree string // whose outbox or inbox it holds up, if it is no one role's
}

type stallKind string

const (
	daemonDown     stallKind = "daemon_down"
	blocked        stallKind = "delivery_blocked"
	deliveryFailed stallKind = "delivery_failed"
	gaveUp         stallKind = "gave_up"
	refused        stallKind = "refused_state"
	agentGone      stallKind = "agent_gone"
	atDialog       stallKind = "dialog"
	wakeHeld       stallKind = "wake_held"
	wakeUsedUp     stallKind = "wake_ups_used_up"
	idleInProcess  stallKind = "idle_with_work"
	notCompleted   stallKind = "forwarded_not_completed"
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

func (o *overview) add(s stall) { o.Stalls = append(o.Stalls, s) }

func (o *overview) findDaemons(holdings []holding) {
	var unserved []string
	down := stall{Kind: daemonDown, Cause: "handoffd is not running", Remedy: "swarmbox up"}
	queued := 0
	for _, h := range holdings {
		residents := o.project.Residents(h.worktree)
		if s := h.service; s.Alive {
			if fact := (daemonFact{s.Daemon, s.Host, s.PID, s.Version, s.Remote}); s.PID != 0 && !slices.Contains(o.Daemons, fact) {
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
	if slices.ContainsFunc(holdings, func(h holding) bool { return h.service.Daemon != "" && h.service.Daemon != queue.WholeDaemon }) {
		// Their panes may well be on that machine, so the lack of any here says nothing.
		for _, r := range o.Roles {
			if slices.Contains(unserved, r.Role) {
				r.Agent = elsewhere
			}
		}
		list := protocol.ShellWord(strings.Join(unserved, ","))
		down.Cause, down.Remedy = "no handoffd serves "+strings.Join(unserved, ", "), "swarmbox up --roles "+list+"   # on their machine"
	} else if slices.ContainsFunc(o.Roles, func(r *roleFact) bool { return r.Agent == headless }) {
		down.Remedy = "handoffd &"
	}
	if queued > 0 {
		down.Cause += ", with " + cli.Count(queued, "handoff") + " to deliver"
	}
	o.add(down)
}

func (o *overview) checkQueue(h holding) {
	owner := strings.Join(o.project.Residents(h.worktree), ", ")
	if h.err != nil {
		o.add(stall{Kind: blocked, Role: owner, Cause: h.err.Error(), Remedy: "swarmbox doctor", worktree: h.worktree})
	}
	if s := h.service; s.Alive && s.Blocked != "" {
		o.add(stall{Kind: blocked, Role: owner, Since: h.state.OutboxSince, worktree: h.worktree,
			Cause: "mail cannot leave the outbox, and is tried every second: " + s.Blocked, Remedy: "swarmbox doctor"})
	} else if s.Hung(o.now) && h.state.Outbox > 0 && o.project.Announced(s.Heartbeat) {
		o.add(stall{Kind: daemonDown, Since: s.LastBeat(), worktree: h.worktree,
			Cause: "handoffd is stopped or hung, and mail waits", Remedy: "kill -9 " + strconv.Itoa(s.PID) + "; swarmbox up"})
	}
	for _, f := range h.state.Failed[:min(len(h.state.Failed), listed)] {
		ref := filepath.Base(f.Path)
		remedy := "swarmbox cancel " + protocol.ShellWord(ref)
		if f.Item != nil {
			remedy = retryOrCancel(f.Item.Get(protocol.ID))
		}
		o.add(stall{Kind: deliveryFailed, Role: owner, Since: f.At, Cause: "failed/" + ref + " was not delivered: " + f.Cause, Remedy: remedy})
	}
	for _, fact := range o.Roles {
		for _, f := range h.state.Failed {
			// A failure counts against its sender, or else the worktree's first role.
			if residents := o.project.Residents(h.worktree); fact.role.Path == h.worktree && blame(f, residents) == fact.Role {
				fact.Failed++
			}
		}
	}
	for _, w := range h.state.GaveUp[:min(len(h.state.GaveUp), listed)] {
		first := w.Items[0]
		ref := first.Get(protocol.ID)
		if len(w.Items) > 1 {
			ref = w.Name()
		}
		o.add(stall{Kind: gaveUp, Role: w.Role, Since: first.Since(protocol.CompletedAt), Remedy: retryOrCancel(ref),
			Cause: "gave up on " + protocol.Quote(workTitle(w)) + ": " + first.Get(protocol.FailedReason)})
	}
	for _, t := range h.tangles[:min(len(h.tangles), listed)] {
		o.add(stall{Kind: refused, Role: t.Role, Since: t.Since, Cause: t.Problem, Remedy: "swarmbox doctor --fix", worktree: h.worktree})
	}
}

func blame(f queue.Failure, residents []string) string {
	if f.Item != nil && slices.Contains(residents, f.Item.Get(protocol.From)) {
		return f.Item.Get(protocol.From)
	}
	return residents[0]
}

func retryOrCancel(ref string) string {
	return "swarmbox retry " + protocol.ShellWord(ref) + "   # or cancel"
}

func (o *overview) checkRole(r *roleFact) {
	if _, err := r.role.ReceiveMode(); err != nil {
		o.add(stall{Kind: refused, Role: r.Role, Cause: strings.SplitN(err.Error(), "\n", 2)[0], Remedy: "swarmbox prepare"})
	}
	if s := o.agentStall(r); s.Kind != "" {
		s.Role, s.Remedy = r.Role, cmp.Or(s.Remedy, "swarmbox attach "+protocol.ShellWord(r.Role))
		o.add(s)
	}
}

// agentStall returns the one thing that most explains why a role is not moving.
func (o *overview) agentStall(r *roleFact) stall {
	quiet := o.now.Add(-r.pane.Quiet)
	launched, running := o.project.Agent(r.Role)
	unanswered := r.Waiting > 0 && r.Current == nil
	switch noPane := r.Agent == pane.NoTmux || r.Agent == pane.Missing; {
	case r.Agent == elsewhere, r.Agent == headless && r.Current == nil:
		return stall{}
	case r.Agent == pane.Dead:
		return stall{Kind: agentGone, Since: quiet, Cause: "its agent has exited; `swarmbox attach` shows its last screen", Remedy: "swarmbox up"}
	case r.Agent == pane.Missing, noPane && launched && !running:
		return stall{Kind: agentGone, Since: r.Wake.Since, Cause: "its agent's pane is gone", Remedy: "swarmbox up"}
	case r.Agent == pane.Shell && (!launched || r.Waiting > 0):
		return stall{Kind: agentGone, Since: quiet, Cause: "its pane shows a shell, and no agent; start the agent there"}
	case r.Agent == pane.Dialog:
		return stall{Kind: atDialog, Since: quiet, Cause: r.pane.Detail + ", which only a person may answer"}
	case r.Wake.Stuck:
		return stall{Kind: wakeUsedUp, Since: r.Wake.Since,
			Cause: fmt.Sprintf("%d wake-ups went unanswered; tell it to run ready_for_next.sh", r.Wake.Tries)}
	case noPane && unanswered && o.now.Sub(r.waitingSince) > heldAfter:
		return stall{Kind: agentGone, Since: r.waitingSince, Cause: "mail waits, and no agent runs in tmux or through `swarmbox work`", Remedy: "swarmbox up"}
	case unanswered && r.Wake.Hold != "" && r.Agent != pane.Busy && o.now.Sub(r.Wake.Since) > heldAfter:
		return stall{Kind: wakeHeld, Since: r.Wake.Since, Cause: "mail waits, and its wake-up is held: " + r.Wake.Hold}
	case r.Wake.Frozen:
		return stall{Kind: wakeHeld, Since: r.Wake.Since,
			Cause: "its screen stands still, and its wake-up is held: " + r.Wake.Hold}
	case r.Current == nil || r.Current.Unseen:
		return stall{}
	case r.work.Forwarded != "" && (noPane || r.Agent == pane.Idle):
		return stall{Kind: notCompleted, Since: r.Current.Since,
			Cause:  "forwarded " + protocol.Quote(r.Current.Title) + " but has not completed it, which holds up its mail",
			Remedy: "swarmbox doctor --fix"}
	case r.Agent == pane.Idle && (min(r.pane.Quiet, o.now.Sub(r.Current.Since)) > idleAfter || o.now.Sub(r.Current.Since) > longIdleAfter && r.pane.Quiet < 3*time.Second):
		return stall{Kind: idleInProcess, Since: quiet,
			Cause: "sits idle with " + protocol.Quote(r.Current.Title) + " in process; it may have a question, or have hit a limit"}
	}
	return stall{}
}
