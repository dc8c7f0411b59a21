package launcher

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// A restart is the start of a swarm that is at rest: nothing runs and no mail is
// open, so whatever is on the roles' branches is left over from earlier work.
type restart struct {
	head     string
	tips     map[string]string      // by branch
	heads    map[string]gitcli.Head // by worktree
	diverged protocol.Roles         // those with commits that HEAD lacks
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
	if r.heads, err = repo.Heads(); err != nil {
		return nil, err
	}
	var branches []string
	for _, role := range l.ownRoles() {
		// An agent may have left its worktree on another branch, or on none.
		head := r.heads[role.Path]
		for _, tip := range []gitcli.Head{{Commit: r.tips[role.Branch()], Branch: role.Branch()}, head} {
			if role.InRoot() || tip.Commit == "" || tip.Commit == r.head || slices.Contains(r.diverged, role) {
				continue
			} else if contained, err := repo.Contains(r.head, tip.Commit); err != nil {
				return nil, err
			} else if !contained {
				r.diverged, branches = append(r.diverged, role), append(branches, cmp.Or(tip.Branch, tip.Commit))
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
	head, existed := r.heads[role.Path]
	astray := existed && head.Branch != role.Branch()
	uncommitted, err := repo.Uncommitted()
	switch {
	case err != nil:
		return err
	case fresh && (len(uncommitted) > 0 || astray || slices.Contains(r.diverged, role)):
		return l.startOver(repo, role, r, len(uncommitted) > 0)
	case astray:
		l.env.Warnf("%s is not on %s, and was left as it is.", role.Path, role.Branch())
		return nil
	case len(uncommitted) == 0 && r.tips[role.Branch()] == r.head:
		return nil
	case len(uncommitted) == 0:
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

func (l *launch) startOver(repo gitcli.Repo, role protocol.Role, r *restart, uncommitted bool) error {
	// Detached, so that saving the files changes no branch of the user's.
	if uncommitted {
		if err := repo.Detach(); err != nil {
			return err
		} else if err := repo.CommitAll("Save uncommitted work before a fresh start"); err != nil {
			return err
		}
	}
	saved := r.head
	for _, revision := range []string{"HEAD", "refs/heads/" + role.Branch()} {
		tip, err := repo.Commit(revision)
		if err != nil {
			return err
		} else if kept, _ := repo.Contains(saved, tip); kept {
			continue
		}
		// Named after the commit, so that no backup ever replaces another.
		backup := "refs/swarmbox/backup/" + role.Branch() + "/" + tip[:protocol.AbbreviationLength]
		if err := repo.SetRef(backup, tip); err != nil {
			return err
		}
		saved = tip
		l.env.Sayf("Saved the work of %s as %s.", role.Name, backup)
	}
	return repo.Restart(role.Branch(), r.head)
}
