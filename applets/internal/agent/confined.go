package agent

import "swarmbox/protocol/queue"

// MoveWorktree is the step that Agent.MoveIn has another process take: it places the
// worktree for the current work or, if done, vacates it. That caller holds the inbox's lock.
func (a *Agent) MoveWorktree(done bool) error {
	q, err := queue.Open(a.Project, a.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	work, err := q.Current(a.Role.Name)
	switch {
	case err != nil:
		return err
	case done:
		return a.vacate(q, work)
	case work != nil:
		work.Resumed = !work.Unseen
	}
	return a.place(q, work)
}
