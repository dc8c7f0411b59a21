package health

import (
	"cmp"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

// A Place is where some open work is.
type Place struct {
	Task     string
	Role     string
	Worktree string        // "" if it is not known
	Stage    history.Stage // "" if the daemon has it, to land it or to release it
	Since    time.Time
	Count    int // of handoffs
}

// PlaceOf returns where a task is that is working, or about to be released.
func PlaceOf(proj *project.Project, s task.Status) Place {
	at := Place{Task: s.Name, Stage: s.Stage, Since: s.Since, Count: 1}
	role, ok := proj.Roles.Find(protocol.WorkerName(s.Role, max(1, s.Worker)))
	if ok && s.Stage != history.Queued && s.State == task.Working {
		at.Role = role.Name
		at.Worktree = role.Path
	}
	return at
}

// OpenMail returns where there is mail to deal with, leaving out what waits behind a
// held task. Of a deep inbox it reads only the names.
func OpenMail(proj *project.Project) (open []Place, err error) {
	// All outboxes first: the way that mail travels, so that a file on the move is not missed.
	err = queue.Each(proj, func(q *queue.Queue) error {
		names, err := q.Handoffs(queue.OutboxDir)
		open = append(open, Place{Worktree: q.Worktree, Stage: history.Queued, Count: len(names)})
		return err
	})
	if err != nil {
		return nil, err
	}
	err = queue.Each(proj, func(q *queue.Queue) error {
		state, err := q.Inspect()
		add := func(role string, stage history.Stage, since time.Time, count int) {
			open = append(open, Place{Role: role, Worktree: q.Worktree, Stage: stage, Since: since, Count: count})
		}
		for role := range state.Waiting {
			add(role, history.Waiting, state.WaitingFrom[role], takeable(q, state, role))
		}
		for _, w := range state.InProcess {
			add(w.Role, history.Working, time.Time{}, len(w.Items))
		}
		return err
	})
	return slices.DeleteFunc(open, func(at Place) bool { return at.Count == 0 }), err
}

// takeable counts a role's waiting mail, less that behind a held task.
func takeable(q *queue.Queue, state *queue.State, role string) int {
	if held, _ := q.HeldTasks(role); len(held) > 0 {
		if mail, err := q.Mail(role); err == nil {
			return len(mail.Waiting)
		}
	}
	return len(state.Waiting[role])
}

// HoldsUp reports whether a stall keeps the work at some place from moving.
func (o *Snapshot) HoldsUp(f Finding, at Place) bool {
	here := f.Worktree == "" || at.Worktree == "" || f.Worktree == at.Worktree
	switch {
	case f.Kind.IsFailure(), f.Kind.IsOfTask():
		return false
	case f.Kind == BudgetSpent:
		isRunning := func(r *Role) bool { return r.Role == at.Role && r.running }
		return at.Stage == history.Waiting || at.Stage == history.Working && !slices.ContainsFunc(o.Roles, isRunning)
	case f.Kind == CannotLand && at.Stage == history.Waiting:
		// Mail that a free worker does not take is a new task, which waits for the tip to pass.
		isFree := func(r *Role) bool { return protocol.RoleOf(r.Role) == protocol.RoleOf(at.Role) && r.Current == nil }
		return slices.ContainsFunc(o.Roles, isFree) && task.LastTrial(o.proj, o.settings).IsRed()
	case f.Kind == CannotLand:
		return at.Stage == "" && slices.Contains(f.Tasks, at.Task)
	case at.Stage == "":
		return f.Kind == DaemonDown && !delivery.ServiceOf(o.proj, o.proj.Root).Alive
	case at.Stage == history.Queued:
		return here && (f.Kind == DaemonDown || f.Kind == DeliveryBlocked)
	case f.Kind == DaemonDown:
		return slices.ContainsFunc(o.Roles, func(r *Role) bool {
			unwoken := r.isAbsent() || o.now.Sub(at.Since) > idleAfter
			// A role in `work` needs no waking, and its daemon is missed once it has mail to send.
			unwoken = unwoken && at.Stage == history.Waiting && r.Agent != Headless
			return r.Role == at.Role && !r.served && (unwoken || r.Agent == elsewhere)
		})
	case f.Kind == DeliveryBlocked:
		return false
	}
	// Mail that waits goes to whichever of a role's workers is free.
	otherWorker := func(r *Role) bool {
		able := !r.isAbsent() && !slices.ContainsFunc(o.Stalls, func(f Finding) bool {
			return f.Role == r.Role && !f.Kind.IsFailure() && !f.Kind.IsOfTask()
		})
		return r.Role != at.Role && protocol.RoleOf(r.Role) == protocol.RoleOf(at.Role) && r.served && able
	}
	if f.Role == at.Role {
		return at.Stage != history.Waiting || !slices.ContainsFunc(o.Roles, otherWorker)
	}
	return f.Role == "" && here
}

// IsStuck reports whether a stall or an outage keeps a task from moving.
func (o *Snapshot) IsStuck(name string) bool {
	return slices.ContainsFunc(o.Tasks, func(s task.Status) bool {
		at := PlaceOf(o.proj, s)
		isPaused := func(r *Role) bool { return r.Role == at.Role && r.Agent == Paused }
		holdsUp := func(f Finding) bool { return o.HoldsUp(f, at) }
		return s.Name == name && (slices.ContainsFunc(o.Roles, isPaused) || slices.ContainsFunc(o.Stalls, holdsUp))
	})
}

// TaskOf returns a task that a stall concerns, or "".
func (o *Snapshot) TaskOf(f Finding) string {
	if len(f.Tasks) > 0 {
		return f.Tasks[0]
	}
	for _, stage := range []history.Stage{history.Working, history.Waiting, history.Queued} {
		for _, s := range o.Tasks {
			if s.Stage == stage && o.HoldsUp(f, PlaceOf(o.proj, s)) {
				return s.Name
			}
		}
	}
	return ""
}

// A StallTimer tells the stalls that last from those of a swarm that is mending itself.
type StallTimer struct {
	noticed map[string]time.Time // when each present stall was first seen
}

// Lasting returns those of the present stalls that have been there for long enough.
// It leaves out an idle agent that the daemon will remind.
func (t *StallTimer) Lasting(o *Snapshot, present []Finding) (lasting []Finding) {
	now := time.Now()
	noticed := map[string]time.Time{}
	for _, f := range present {
		if f.Kind == IdleWithWork && o.settings.Remind > 0 {
			continue
		}
		patience := 3 * time.Second
		if f.Kind == DeliveryBlocked || f.Kind == NotCompleted {
			patience = idleAfter
		}
		noticed[f.Key()] = cmp.Or(t.noticed[f.Key()], now)
		if now.Sub(noticed[f.Key()]) >= patience {
			lasting = append(lasting, f)
		}
	}
	t.noticed = noticed
	return lasting
}

// Running reports whether any stall was being timed at the last look.
func (t *StallTimer) Running() bool { return len(t.noticed) > 0 }

// Key stays the same for as long as a stall lasts, though its cause may count things.
func (f Finding) Key() string { return string(f.Kind) + "\n" + f.Role + "\n" + f.Remedy }
