package inspect

import (
	"cmp"
	"slices"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// progress is what one look finds: an outcome, or else where the open work is.
type progress struct {
	end  *outcome
	open []health.Place
}

// look reports an outcome only if two looks in a row find one, since the queues and the
// records cannot be read at one instant.
func (w *waiter) look() (seen progress, err error) {
	look := w.lookAtAll
	if w.ref != "" {
		look = w.lookAtTask
	}
	if seen, err = look(); seen.end == nil || err != nil {
		return seen, err
	}
	seen, err = look()
	if seen.end != nil && seen.end.Result == finished && w.ref == "" {
		seen.end.Commit, err = w.lastCommit()
	}
	return seen, err
}

func (w *waiter) lookAtTask() (progress, error) {
	s, err := task.Find(w.proj, w.ref)
	if err != nil {
		return progress{}, err
	}
	switch {
	case s == nil && w.chained:
		return w.lookAtHandoffs()
	case s == nil, !w.chained && w.hasUnrecordedMail(*s):
		return w.lookAtAll()
	}
	end := &outcome{State: s.State, Cause: s.Cause}
	if s.State == task.Finished {
		end.Result = finished
		end.Commit = protocol.Short(s.Commit)
		return progress{end: end}, nil
	}
	ahead, err := w.ahead(*s)
	switch {
	case s.State.Ended():
		end.Result = failed
		end.Cause = cmp.Or(s.Cause, "it was cancelled")
	case s.State == task.Held || s.Stuck:
		end.Result = needsPerson
	default:
		return progress{open: w.placesOf(ahead)}, err
	}
	end.Stalls = health.TaskStalls(ahead)
	return progress{end: end}, err
}

// hasUnrecordedMail reports whether a task's name has mail that is newer than its record.
// Without a chain nothing is recorded, so only that mail can say how the name stands.
func (w *waiter) hasUnrecordedMail(s task.Status) bool {
	hops, _, err := history.Hops(w.proj, history.Query{Ref: s.Name})
	return err != nil || slices.ContainsFunc(hops, func(hop history.Hop) bool {
		return s.IndexOf(hop.Get(protocol.ID)) < 0 && !hop.Since(protocol.CreatedAt).Before(s.Last().At)
	})
}

// ahead returns a task, and all that it waits for.
func (w *waiter) ahead(s task.Status) ([]task.Status, error) {
	if s.State != task.Blocked && s.Behind == "" {
		return []task.Status{s}, nil
	}
	board, err := task.Read(w.proj, 0)
	others := map[string]task.Status{}
	for _, other := range board.Tasks {
		others[other.Name] = other
	}
	delete(others, s.Name)
	found := []task.Status{s}
	for i := 0; i < len(found); i++ {
		names := []string{found[i].Behind}
		if found[i].State == task.Blocked {
			names = found[i].After
		}
		for _, name := range names {
			if other, ok := others[name]; ok {
				found = append(found, other)
				delete(others, name)
			}
		}
	}
	return found, err
}

// placesOf leaves out the tasks that wait for the person, or for another task.
func (w *waiter) placesOf(tasks []task.Status) (open []health.Place) {
	for _, s := range tasks {
		if s.State == task.Working && !s.Stuck || s.State == task.Blocked && s.Cause == "" {
			open = append(open, health.PlaceOf(w.proj, s))
		}
	}
	return open
}

func (w *waiter) lookAtAll() (progress, error) {
	open, unreadable := health.OpenMail(w.proj)
	if len(open) > 0 {
		return progress{open: open}, nil
	}
	for _, worktree := range w.proj.Worktrees() {
		if !project.Exists(worktree) {
			return ended(needsPerson, worktree+" is missing, with whatever mail it holds. See `swarmbox doctor`."), nil
		}
	}
	if unreadable != nil {
		return ended(needsPerson, unreadable.Error()), nil
	}
	if w.ref != "" {
		return w.lookAtHandoffs()
	}
	o := health.Take(w.proj, w.env.Now())
	if open := w.placesOf(o.Tasks); len(open) > 0 {
		return progress{open: open}, nil
	}
	stalls := slices.DeleteFunc(o.Stalls, func(f health.Finding) bool {
		return !f.Kind.IsFailure() && !f.Kind.IsOfTask()
	})
	unfinished := func(s task.Status) bool { return !s.State.Ended() }
	var seen progress
	switch {
	case slices.ContainsFunc(o.Tasks, unfinished),
		slices.ContainsFunc(stalls, func(f health.Finding) bool { return !f.Kind.IsFailure() }):
		seen = ended(needsPerson, "nothing more can move by itself.")
	case len(stalls) > 0:
		seen = ended(failed, "no mail is open, but not all of it was done.")
	default:
		seen = ended(finished, "")
	}
	seen.end.Stalls = stalls
	return seen, nil
}

func ended(how result, cause string) progress {
	return progress{end: &outcome{Result: how, Cause: cause}}
}

// lastCommit is that of the task that finished last or, with none, of the latest handoff.
func (w *waiter) lastCommit() (commit string, err error) {
	board, err := task.Read(w.proj, recentTasks)
	slices.SortStableFunc(board.Tasks, func(a, b task.Status) int { return a.Since.Compare(b.Since) })
	for _, s := range board.Tasks {
		if s.State == task.Finished {
			commit = cmp.Or(protocol.Short(s.Commit), commit)
		}
	}
	if len(board.Tasks) > 0 || err != nil {
		return commit, err
	}
	hops, _, err := history.Hops(w.proj, history.Query{Recent: recentHops})
	return latestCommit(hops), err
}

func latestCommit(hops []history.Hop) (commit string) {
	for _, hop := range hops {
		commit = cmp.Or(hop.Get(protocol.Commit), commit)
	}
	return commit
}

// lookAtHandoffs is for an id, and for a name that went down no chain and so has no record.
func (w *waiter) lookAtHandoffs() (seen progress, err error) {
	hops, _, err := history.Hops(w.proj, history.Query{Ref: w.ref})
	switch {
	case err != nil:
		return seen, err
	case len(hops) == 0 && !w.patient:
		return seen, cli.Failf("%s\nTo wait for a task that is yet to be sent, give --timeout.",
			cli.UnknownTask(w.proj, w.ref))
	case len(hops) == 0:
		if !w.warned {
			w.env.Warnf("%s Waiting for one.", cli.UnknownTask(w.proj, w.ref))
		}
		w.warned = true
		return seen, nil
	}
	// An id stands for its task, which goes on under other ids.
	if name := hops[0].Get(protocol.Task); name != "" && name != w.ref && hops[0].Get(protocol.ID) == w.ref {
		w.ref = name
		return w.look()
	}
	// A failure from before the person last sent the name belongs to another attempt.
	attempt := hops[0].Since(protocol.CreatedAt)
	for _, hop := range hops {
		if hop.Get(protocol.From) == protocol.Operator {
			attempt = hop.Since(protocol.CreatedAt)
		}
		if hop.Stage.Open() {
			at := health.Place{Role: hop.Role, Worktree: hop.Worktree, Stage: hop.Stage, Since: hop.Modified, Count: 1}
			seen.open = append(seen.open, at)
		}
	}
	if len(seen.open) > 0 {
		return seen, nil
	}
	last := hops[len(hops)-1].Get(protocol.ID)
	for _, hop := range hops {
		fact := describeHop(hop, protocol.Chain{}, w.env.Now())
		lost := hop.Stage == history.GaveUp || hop.Stage == history.Undelivered
		if lost && !fact.worked.to.Before(attempt) || fact.ID == last && hop.Stage != history.Completed {
			return ended(failed, fact.fate()), nil
		}
	}
	// The daemon may have made it a record meanwhile, and then only that can tell.
	if s, err := task.Find(w.proj, w.ref); w.chained && (s != nil || err != nil) {
		return seen, err
	}
	return progress{end: &outcome{Result: finished, Commit: latestCommit(hops)}}, nil
}
