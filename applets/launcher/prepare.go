package launcher

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// Prepare is `swarmbox prepare`.
func Prepare(env *cli.Env) error {
	flags := env.Flags()
	roles := flags.String("roles", "", "")
	if err := flags.None(); err != nil {
		return err
	}
	l, err := newLaunch(env, *roles)
	if err != nil {
		return err
	}
	lock, err := l.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := l.prepare(); err != nil {
		return err
	}
	env.Sayf("Prepared %s in %s: %s.", cli.Count(len(l.Roles), "role"), l.Root, strings.Join(l.Roles.Names(), ", "))
	return nil
}

// A launch is a plan being carried out.
type launch struct {
	*Plan
	env    *cli.Env
	server tmuxcli.Server
	slots  []tmuxcli.Slot // its panes before anything is started
}

func newLaunch(env *cli.Env, roles string) (*launch, error) {
	root, err := FindRoot(env)
	if err != nil {
		return nil, err
	}
	plan, err := ReadConfiguration(root, roles)
	if err == nil {
		err = plan.checkRepository()
	}
	if err != nil {
		return nil, err
	}
	l := &launch{Plan: plan, env: env}
	return l, l.findServer()
}

// lock shuts other launchers out, and looks again at what one may have started.
func (l *launch) lock() (io.Closer, error) {
	if err := l.layout.Exclude(queue.RuntimeDir+"/", queue.WorktreesDir+"/"); err != nil {
		return nil, err
	}
	lock, err := l.LockLaunch()
	if err == nil {
		if err = l.findServer(); err != nil {
			lock.Close()
		}
	}
	return lock, err
}

// findServer keeps to the tmux server that already runs this swarm.
func (l *launch) findServer() (err error) {
	l.server, l.slots = tmuxcli.Server{Socket: queue.OwnSocket(l.Root)}, nil
	earlier, err := queue.Load(l.Root)
	if err != nil {
		return nil // never launched, or roles.tsv is damaged and about to be replaced
	}
	running := tmuxcli.Server{Socket: earlier.Socket()}
	slots, err := running.Slots(context.Background())
	switch {
	case err != nil:
		return err
	case running == l.server || slices.ContainsFunc(slots, isTagged):
		l.server, l.slots = running, slots
	case len(sessionsOf(earlier.Roles, slots)) > 0:
		return cli.Failf("Another launcher's swarm is running in this project, on the tmux socket %s.\n"+
			"Close it, or run `swarmbox down`, and try again.", running.Socket)
	}
	return nil
}

func isTagged(slot tmuxcli.Slot) bool { return slot.Role != "" }

// sessionsOf returns the sessions of the roles that exist.
func sessionsOf(roles protocol.Roles, slots []tmuxcli.Slot) (sessions []string) {
	for _, role := range roles {
		if slices.ContainsFunc(slots, func(slot tmuxcli.Slot) bool { return slot.Session == role.Session }) {
			sessions = append(sessions, role.Session)
		}
	}
	return sessions
}

// checkDeparted refuses to drop a role while it has mail, which nothing would
// then serve or show.
func (l *launch) checkDeparted() error {
	earlier, err := queue.Load(l.Root)
	if err != nil {
		return nil // there were no roles to drop
	}
	kept := l.Worktrees()
	return earlier.InEach(func(q *queue.Queue) error {
		if slices.Contains(kept, q.Worktree()) {
			return nil
		} else if state, _ := q.Inspect(); state.Open() {
			return cli.Failf("%s no longer has the worktree %s, where %s still has open mail.\n"+
				"Put the role back until that is done, or `swarmbox cancel` it; `swarmbox trace` shows the ids.",
				windowsFile, q.Worktree(), strings.Join(earlier.Residents(q.Worktree()), " and "))
		}
		return nil
	})
}

func (l *launch) prepare() error {
	if err := l.checkDeparted(); err != nil {
		return err
	}
	if err := l.addWorktrees(); err != nil {
		return err
	}
	prompts, err := readPrompts(l.Root)
	if err != nil {
		return err
	}
	own := l.Share(l.share)
	// The root last: its roles.tsv is what a running daemon follows.
	for _, worktree := range slices.Backward(l.Worktrees()) {
		q, err := l.Create(worktree)
		if err != nil {
			return err
		}
		err = q.Furnish()
		q.Close()
		// Another machine's links lead to its own binary.
		if slices.Contains(own, worktree) {
			err = errors.Join(err, LinkHelpers(worktree), os.MkdirAll(filepath.Join(worktree, draftsDir), 0o777))
		}
		if worktree != l.Root {
			err = errors.Join(err, writeFiles(worktree, prompts, promptsDir+"/"+queue.ConfigDir))
		}
		if err := errors.Join(err, l.Publish(worktree, l.server.Socket, l.Settings)); err != nil {
			return err
		}
	}
	return nil
}

func hasCheckout(worktree string) bool {
	_, err := os.Lstat(filepath.Join(worktree, ".git"))
	return err == nil
}

func (l *launch) addWorktrees() (err error) {
	repo := gitcli.Repo{Dir: l.Root}
	var branches map[string]string
	for _, role := range l.Roles {
		if hasCheckout(role.Path) {
			continue
		}
		if branches == nil {
			if branches, err = repo.Branches(); err != nil {
				return err
			}
		}
		if err := repo.AddWorktree(role.Path, role.Branch(), branches[role.Branch()] == ""); err != nil {
			return err
		}
	}
	return nil
}
