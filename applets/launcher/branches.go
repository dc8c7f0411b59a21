package launcher

import (
	"fmt"
	"slices"
	"strings"

	"swarmbox/applets/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// A restart is the start of a swarm that is at rest: nothing runs and no mail is
// open, so whatever is on the roles' branches is left over from earlier work.
type restart struct {
	head     string
	tips     map[string]string // by branch
	diverged protocol.Roles    // those with commits that HEAD lacks
}

func (l *launch) atRest() bool {
	busy := slices.ContainsFunc(l.slots, func(slot tmuxcli.Slot) bool { return isTagged(slot) && !slot.Dead })
	err := l.InEach(func(q *queue.Queue) error {
		state, err := q.Inspect()
		busy = busy || state.Open() || l.Service(q).Alive || slices.ContainsFunc(l.Residents(q.Worktree()), q.Listening)
		return err
	})
	return !busy && err == nil
}

// planRestart returns nil if the swarm is not at rest. It stops rather than
// build new work on commits that were abandoned.
func (l *launch) planRestart(keep, fresh bool) (r *restart, err error) {
	if !l.atRest() {
		if fresh {
			return nil, cli.Failf("--fresh needs a swarm at rest, and this one runs or has open mail.\n" +
				"Run `swarmbox down`, and `swarmbox cancel` what `swarmbox trace` shows as open.")
		}
		return nil, nil
	}
	r, repo := &restart{}, gitcli.Repo{Dir: l.Root}
	if r.head, err = repo.Commit("HEAD"); err != nil {
		return nil, err
	} else if r.tips, err = repo.Branches(); err != nil {
		return nil, err
	}
	var branches []string
	for _, role := range l.ownRoles() {
		if tip := r.tips[role.Branch()]; !role.InRoot() && tip != "" && tip != r.head {
			if contained, err := repo.Contains(r.head, tip); err != nil {
				return nil, err
			} else if !contained {
				r.diverged, branches = append(r.diverged, role), append(branches, role.Branch())
			}
		}
	}
	if len(branches) > 0 && !keep && !fresh {
		return nil, cli.Failf("No mail is open, but there are commits that HEAD lacks on %s.\n"+
			"New work would be built on them. Look with `git log HEAD..%s`, then choose:\n"+
			"  swarmbox up --keep     go on with them\n"+
			"  swarmbox up --fresh    start from HEAD, and save them under refs/swarmbox/backup/", strings.Join(branches, ", "), branches[0])
	}
	return r, nil
}

// levelBranches brings the roles' branches to the root's HEAD.
func (l *launch) levelBranches(r *restart, fresh bool) error {
	for _, role := range l.ownRoles() {
		// A branch that was just made is there already.
		if !role.InRoot() && r.tips[role.Branch()] != "" && (fresh || !slices.Contains(r.diverged, role)) {
			if err := l.level(r, role, fresh); err != nil {
				return fmt.Errorf("%s: %w", role.Branch(), err)
			}
		}
	}
	return nil
}

func (l *launch) level(r *restart, role protocol.Role, fresh bool) error {
	repo := gitcli.Repo{Dir: role.Path}
	uncommitted, err := repo.Uncommitted()
	if err != nil || len(uncommitted) == 0 && r.tips[role.Branch()] == r.head {
		return err
	}
	if branch, err := repo.Branch(); err != nil {
		return err
	} else if branch != role.Branch() {
		l.env.Warnf("%s is not on %s, and was left as it is.", role.Path, role.Branch())
		return nil
	}
	if fresh && (len(uncommitted) > 0 || slices.Contains(r.diverged, role)) {
		return l.startOver(repo, role, r.head, len(uncommitted) > 0)
	}
	if len(uncommitted) == 0 {
		return repo.FastForward(r.head)
	}
	left := ""
	if unmodified, _ := repo.Unmodified(); r.tips[role.Branch()] != r.head && (!unmodified || repo.FastForward(r.head) != nil) {
		left = ", so its branch stays behind HEAD"
	}
	l.env.Warnf("%s has %s from earlier work%s. `swarmbox down`, then `swarmbox up --fresh`, would back them up and clear them.",
		role.Path, cli.Count(len(uncommitted), "uncommitted file"), left)
	return nil
}

func (l *launch) startOver(repo gitcli.Repo, role protocol.Role, head string, uncommitted bool) error {
	if uncommitted {
		if err := repo.CommitAll("Save uncommitted work before a fresh start"); err != nil {
			return err
		}
	}
	tip, err := repo.Commit("HEAD")
	if err != nil {
		return err
	}
	// Named after the commit, so that no backup ever replaces another.
	backup := "refs/swarmbox/backup/" + role.Branch() + "/" + tip[:protocol.AbbreviationLength]
	if err := repo.SetRef(backup, tip); err != nil {
		return err
	}
	l.env.Sayf("Saved %s as %s.", role.Branch(), backup)
	return repo.ResetKeep(head)
}
