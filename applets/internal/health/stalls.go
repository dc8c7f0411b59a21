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
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/history"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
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
	down := Finding{Kind: DaemonDown, Cause: "handoffd is not running", Remedy: o.up()}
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
	worksByHand := func(r *Role) bool { return r.Agent == Headless && !o.wasStartedHeadless(r) }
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
	} else if slices.ContainsFunc(o.Roles, worksByHand) {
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

func (o *Snapshot) checkBudget() {
	until := worklog.SpentUntil(o.proj, o.settings.Budget, o.now)
	hasWork := func(r *Role) bool { return r.Waiting > 0 || r.Current != nil && !r.running }
	if !until.IsZero() && slices.ContainsFunc(o.Roles, hasWork) {
		o.add(Finding{Kind: BudgetSpent, Remedy: "swarmbox up   # after raising `budget`; or else it goes on by itself",
			Cause: fmt.Sprintf("the budget of %v for 24 hours is spent, so no run starts until %s", o.settings.Budget,
				until.Local().Format("Mon 15:04"))})
	}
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

// TaskStalls returns what some tasks need of the person. One that only waits behind
// another of them needs nothing of its own.
func TaskStalls(tasks []task.Status) (stalls []Finding) {
	open := map[string]bool{}
	for _, s := range tasks {
		open[s.Name] = s.State != task.Finished && s.State != task.Cancelled
	}
	for _, s := range tasks {
		name := taskWord(s.Name)
		f := Finding{Role: s.Role, Tasks: []string{s.Name}, Since: s.Since}
		f.Cause = protocol.Quote(s.Name) + " is " + string(s.State) + ": " + s.Cause
		switch {
		case s.State == task.Held && s.Last().Parked == task.Question:
			f.Kind, f.Remedy = TaskHeld, "swarmbox answer "+name+" TEXT"
		case s.State == task.Held:
			f.Kind, f.Remedy = TaskHeld, "swarmbox approve "+name+"   # or answer, or cancel"
		case s.State == task.Failed:
			f.Kind, f.Remedy = failureKind(s), retryOrCancel(name)
			f.Cause = protocol.Quote(s.Name) + " failed: " + s.Cause
			if len(s.Steps) == 0 {
				f.Remedy = "swarmbox cancel " + name + "   # and send it again"
			}
		case !s.Stuck || open[s.Behind]:
			continue
		case s.Behind == "":
			f.Kind, f.Remedy = TaskBlocked, "swarmbox doctor"
			f.Cause = protocol.Quote(s.Name) + " is stuck: " + s.Cause
		default:
			f.Kind, f.Remedy = TaskBlocked, "swarmbox cancel "+name+"   # or send "+protocol.Quote(s.Behind)+" again"
		}
		stalls = append(stalls, f)
	}
	slices.SortStableFunc(stalls, byUrgency)
	return stalls
}

// byUrgency puts first what may stop many tasks, and last what has ended.
func byUrgency(a, b Finding) int {
	rank := func(k Kind) int {
		switch {
		case k.IsFailure():
			return 2
		case k.IsOfTask():
			return 1
		}
		return 0
	}
	return rank(a.Kind) - rank(b.Kind)
}

// taskWord writes a task's name as an operand on a command line.
func taskWord(name string) string {
	if len(name) > 0 && name[0] == '-' {
		return "-- " + config.ShellWord(name)
	}
	return config.ShellWord(name)
}

func failureKind(s task.Status) Kind {
	switch s.Stage {
	case history.GaveUp:
		return GaveUp
	case history.Undelivered:
		return DeliveryFailed
	}
	return TaskFailed
}

// IsFailure reports whether the work has ended, and waits to be retried or cancelled.
func (k Kind) IsFailure() bool { return k == GaveUp || k == DeliveryFailed || k == TaskFailed }

// ofFailedTask reports whether a handoff's failure is already shown as its task's.
func (o *Snapshot) ofFailedTask(item *queue.Item) bool {
	return item != nil && slices.ContainsFunc(item.Tasks(), func(name string) bool { return o.failed[name] })
}

func (o *Snapshot) checkTasks() {
	board, err := task.Read(o.proj, 0)
	if err != nil {
		o.add(Finding{Kind: TaskBlocked, Cause: "the tasks cannot be read: " + err.Error(), Remedy: "swarmbox doctor"})
	}
	o.Tasks = board.Tasks
	o.failed = map[string]bool{}
	for _, s := range o.Tasks {
		o.failed[s.Name] = s.State == task.Failed
	}
	o.Stalls = append(o.Stalls, TaskStalls(o.Tasks)...)
}
