package health

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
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
	for _, qs := range queues {
		residents := o.proj.Residents(qs.worktree)
		if s := qs.service; s.Alive {
			fact := Daemon{Name: s.Daemon, Host: s.Host, PID: s.PID, Version: s.Version, Remote: s.Remote}
			if s.PID != 0 && !slices.Contains(o.Daemons, fact) {
				o.Daemons = append(o.Daemons, fact)
			}
		} else if qs.err == nil && (len(residents) > 0 || qs.state.Outbox > 0) {
			if len(residents) == 0 {
				residents = []string{protocol.Operator}
			}
			unserved = append(unserved, residents...)
			queued += qs.state.Outbox
			since := cmp.Or(qs.state.OutboxSince, s.LastBeat())
			if !since.IsZero() && (down.Since.IsZero() || since.Before(down.Since)) {
				down.Since = since
			}
		}
	}
	if len(unserved) == 0 {
		return
	}
	isPartial := func(qs queueState) bool {
		return qs.service.Daemon != "" && qs.service.Daemon != delivery.WholeDaemon
	}
	if slices.ContainsFunc(queues, isPartial) {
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
		down.Cause = "no handoffd serves " + strings.Join(unserved, ", ")
		down.Remedy = "swarmbox up --roles " + list + "   # on their machine"
	} else if slices.ContainsFunc(o.Roles, func(r *Role) bool { return r.Agent == Headless }) {
		down.Remedy = "swarmbox handoffd &"
	}
	if queued > 0 {
		down.Cause += ", with " + cli.Count(queued, "handoff") + " to deliver"
	}
	o.add(down)
}

func (o *Snapshot) checkQueue(qs queueState) {
	residents := o.proj.Residents(qs.worktree)
	owner := strings.Join(residents, ", ")
	if qs.err != nil {
		o.add(Finding{Kind: DeliveryBlocked, Role: owner, Cause: qs.err.Error(), Remedy: "swarmbox doctor",
			Worktree: qs.worktree})
	}
	if s := qs.service; s.Alive && s.Blocked != "" {
		o.add(Finding{Kind: DeliveryBlocked, Role: owner, Since: qs.state.OutboxSince, Worktree: qs.worktree,
			Cause: "mail cannot leave the outbox, and is tried every second: " + s.Blocked, Remedy: "swarmbox doctor"})
	} else if s.Hung(o.now) && qs.state.Outbox > 0 && process.Announced(o.proj, s.Heartbeat) {
		o.add(Finding{Kind: DaemonDown, Since: s.LastBeat(), Worktree: qs.worktree,
			Cause:  "handoffd is stopped or hung, and mail waits",
			Remedy: "kill -9 " + strconv.Itoa(s.PID) + "; swarmbox up"})
	}
	rejected := slices.DeleteFunc(slices.Clone(qs.state.Failed), func(f queue.Rejected) bool {
		return o.ofFailedTask(f.Item)
	})
	for _, f := range rejected[:min(len(rejected), listed)] {
		ref := filepath.Base(f.Path)
		remedy := "swarmbox cancel " + config.ShellWord(ref)
		if f.Item != nil {
			remedy = retryOrCancel(config.ShellWord(f.Item.Get(protocol.ID)))
		}
		o.add(Finding{Kind: DeliveryFailed, Role: owner, Since: f.At,
			Cause: "failed/" + ref + " was not delivered: " + f.Cause, Remedy: remedy})
	}
	for _, fact := range o.Roles {
		for _, f := range qs.state.Failed {
			// A failure counts against its sender, or else the worktree's first role.
			if fact.role.Path == qs.worktree && blame(f, residents) == fact.Role {
				fact.Failed++
			}
		}
	}
	givenUp := slices.DeleteFunc(slices.Clone(qs.state.GaveUp), func(w *queue.Work) bool {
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
	for _, t := range qs.repairs[:min(len(qs.repairs), listed)] {
		o.add(Finding{Kind: RefusedState, Role: t.Role, Since: t.Since, Cause: t.Problem, Worktree: qs.worktree,
			Remedy: "swarmbox doctor --fix", Fix: t.Action,
			Mend: o.underLock(qs.worktree, func(in *queue.Inbox) error { return in.RepairAll(o.proj.Roles) })})
	}
}

func blame(f queue.Rejected, residents []string) string {
	if f.Item != nil && slices.Contains(residents, f.Item.Get(protocol.From)) {
		return f.Item.Get(protocol.From)
	}
	return residents[0]
}

func retryOrCancel(word string) string { return "swarmbox retry " + word + "   # or cancel" }

func (o *Snapshot) underLock(worktree string, repair func(*queue.Inbox) error) func() error {
	return func() error { return delivery.ChangeInbox(o.proj, worktree, repair) }
}

// checkLanding adds the lander's stalls, one for each cause.
func (o *Snapshot) checkLanding() {
	for _, stall := range task.Stalls(o.proj) {
		at := slices.IndexFunc(o.Stalls, func(f Finding) bool { return f.Cause == stall.Cause })
		if at < 0 {
			at = len(o.Stalls)
			o.add(Finding{Kind: CannotLand, Since: stall.Since, Cause: stall.Cause, Remedy: stall.Remedy})
		}
		o.Stalls[at].Tasks = append(o.Stalls[at].Tasks, stall.Tasks...)
	}
}
