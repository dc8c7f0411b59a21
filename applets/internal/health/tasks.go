package health

import (
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/history"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
)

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
