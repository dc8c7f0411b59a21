package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
)

// A restart is the start of a swarm that is at rest: nothing runs and no mail is
// open, so whatever is on the roles' branches is left over from earlier work.
type restart struct {
	head     string
	tips     map[string]string      // by branch
	heads    map[string]gitcli.Head // by worktree
	diverged config.Roles           // those with commits that HEAD lacks
}

func (l *launch) atRest() bool {
	busy := l.hasLiveAgent()
	err := queue.Each(l.Project, func(q *queue.Queue) error {
		state, err := q.Inspect()
		busy = busy || state.Open() || delivery.ServiceOf(l.Project, q.Worktree).Alive ||
			slices.ContainsFunc(l.Residents(q.Worktree), q.Listening)
		return err
	})
	return !busy && err == nil
}

// planRestart returns nil under `land`, and if the swarm is not at rest. It stops
// rather than build new work on commits that were abandoned.
func (l *launch) planRestart(keep, fresh bool) (r *restart, err error) {
	if l.willLand() {
		if keep || fresh {
			l.env.Sayf("With `land`, each task starts from %s, so --keep and --fresh have nothing to do.",
				l.Parsed.Land)
		}
		return nil, nil
	}
	if !l.atRest() {
		if fresh {
			return nil, cli.Failf("--fresh needs a swarm at rest, and this one runs or has open mail.\n" +
				"Run `swarmbox down`, and `swarmbox cancel` what `swarmbox trace` shows as open.")
		}
		return nil, nil
	}
	r = &restart{}
	repo := gitcli.Repo{Dir: l.Root}
	if r.head, err = repo.Commit("HEAD"); err != nil {
		return nil, err
	}
	if r.tips, err = repo.Branches(); err != nil {
		return nil, err
	}
	if r.heads, err = repo.Heads(); err != nil {
		return nil, err
	}
	var branches []string
	for _, role := range l.LocalRoles() {
		// An agent may have left its worktree on another branch, or on none.
		head := r.heads[role.Path]
		for _, tip := range []gitcli.Head{{Commit: r.tips[role.Branch()], Branch: role.Branch()}, head} {
			if role.InRoot() || tip.Commit == "" || tip.Commit == r.head || slices.Contains(r.diverged, role) {
				continue
			}
			contained, err := repo.Contains(r.head, tip.Commit)
			if err != nil {
				return nil, err
			}
			if !contained {
				r.diverged = append(r.diverged, role)
				branches = append(branches, cmp.Or(tip.Branch, tip.Commit))
			}
		}
	}
	if len(branches) > 0 && !keep && !fresh {
		return nil, cli.Failf("No mail is open, but there are commits that HEAD lacks on %s.\n"+
			"New work would be built on them. Look with `git log HEAD..%s`, then choose:\n"+
			"  swarmbox up --keep     go on with them\n"+
			"  swarmbox up --fresh    start from HEAD, and save them under refs/swarmbox/backup/",
			strings.Join(branches, ", "), branches[0])
	}
	return r, nil
}

// updateBranches brings the roles' branches to the root's HEAD.
func (l *launch) updateBranches(r *restart, fresh bool) error {
	for _, role := range l.LocalRoles() {
		var err error
		_, existed := r.heads[role.Path]
		switch {
		case role.InRoot(), r.tips[role.Branch()] == "" && !existed: // a branch that was just made is there already
		case fresh:
			err = l.startOver(r, role)
		case !slices.Contains(r.diverged, role):
			err = l.fastForward(r, role)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", role.Branch(), err)
		}
	}
	return nil
}

// fastForward moves a role's branch on, or says why it stays behind.
func (l *launch) fastForward(r *restart, role config.Role) error {
	if head, existed := r.heads[role.Path]; existed && head.Branch != role.Branch() {
		l.env.Warnf("%s is not on %s, and was left as it is.", role.Path, role.Branch())
		return nil
	}
	repo := gitcli.Repo{Dir: role.Path}
	uncommitted, err := repo.Uncommitted()
	if err != nil {
		return err
	}
	leftover := ""
	if len(uncommitted) > 0 {
		leftover = "has " + cli.Count(len(uncommitted), "uncommitted file") + " from earlier work"
	}
	if r.tips[role.Branch()] != r.head {
		const behind = ", so its branch stays behind HEAD"
		if unmodified, _ := repo.Unmodified(); !unmodified {
			leftover += behind
		} else if err := checkout.FastForward(repo, r.head); err != nil {
			leftover = fmt.Sprintf("cannot be updated (%v)%s", err, behind)
		} else if err := repo.UpdateSubmodules(); err != nil {
			return err
		}
	}
	if leftover != "" {
		l.env.Warnf("%s %s. `swarmbox down`, then `swarmbox up --fresh`, would back its files up and clear them.",
			role.Path, leftover)
	}
	return nil
}

// startOver puts a role's worktree at the root's HEAD, and saves what it held.
func (l *launch) startOver(r *restart, role config.Role) error {
	root := gitcli.Repo{Dir: l.Root}
	return l.reset(role, r.head, func(files string) error {
		saved := r.head
		for _, tip := range []string{files, cmp.Or(r.tips[role.Branch()], r.head)} {
			inBackup, _ := root.Contains(saved, tip)
			inHead, _ := root.Contains(r.head, tip)
			if inBackup || inHead {
				continue
			}
			if err := root.SetRef(role.BackupRef(tip), tip); err != nil {
				return err
			}
			saved = tip
			l.env.Sayf("Saved the work of %s as %s.", role.Name, role.BackupRef(tip))
		}
		return nil
	})
}

// reset is checkout.Worktree's, for a role's worktree and its submodules.
func (l *launch) reset(role config.Role, commit string, keep func(commit string) error) error {
	repo := gitcli.Repo{Dir: role.Path}
	open, ok := errors.AsType[*gitcli.UnfinishedError](repo.CheckIdle())
	if ok && open.Command != "merge" && open.Command != "" {
		return fmt.Errorf("%w in %s.\nRun `%s` there, and try again", open, role.Path, open.Abort())
	}
	tree, err := checkout.Look(repo)
	if err != nil {
		return err
	}
	if err := tree.Reset(role.Branch(), commit, keep); err != nil {
		return err
	}
	return repo.UpdateSubmodules()
}
