// Package launcher sets a swarm up and runs it: init, install, prepare, up,
// attach and down, and the processes that restart what crashes.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/tmuxcli"
)

// Prepare is `swarmbox prepare`.
func Prepare(env *cli.Env) error {
	flags := env.Flags()
	roles := flags.Roles()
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
	if l.willLand() {
		env.Sayf("%s", landingSummary(l.Parsed.Land, l.Parsed.Branches, l.Parsed.Check))
	}
	return nil
}

// A launch is a plan being carried out.
type launch struct {
	*setup.Plan
	layout gitcli.Layout
	env    *cli.Env
	server tmuxcli.Server
	slots  []tmuxcli.Slot // its panes before anything is started

	started config.Roles // by this `up`
}

func newLaunch(env *cli.Env, roles string) (*launch, error) {
	root, err := setup.FindRoot(env)
	if err != nil {
		return nil, err
	}
	plan, err := setup.ReadConfiguration(root, roles)
	if err != nil {
		return nil, err
	}
	l := &launch{Plan: plan, env: env}
	if err := l.checkRepository(); err != nil {
		return nil, err
	}
	return l, l.findServer()
}

func (l *launch) checkRepository() (err error) {
	const firstCommit = "git add -A && git commit --allow-empty -m 'First commit'"
	repo := gitcli.Repo{Dir: l.Root}
	l.layout, err = repo.Layout()
	if failed, ok := errors.AsType[*gitcli.Error](err); ok && strings.Contains(failed.Output, "not a git repository") {
		return fmt.Errorf("%s is not a git repository.\nRun: git init && %s", l.Root, firstCommit)
	}
	if err != nil {
		return err
	}
	if l.layout.Top != l.Root {
		return fmt.Errorf("%s/ must be at the top of the repository, %s; move it there",
			project.ConfigDir, l.layout.Top)
	}
	if _, err := repo.Commit("HEAD"); errors.Is(err, gitcli.ErrMissing) {
		return fmt.Errorf("the repository has no commit yet for the roles' branches to start from.\n"+
			"Run: %s", firstCommit)
	}
	for _, worktree := range l.Worktrees() {
		if err := l.CheckLink(worktree); err != nil {
			return err
		}
	}
	return nil
}

// lock shuts other launchers out, and looks again at what one may have started.
func (l *launch) lock() (io.Closer, error) {
	if err := l.layout.Exclude(project.RuntimeDir+"/", project.WorktreesDir); err != nil {
		return nil, err
	}
	lock, err := process.LockLaunch(l.Project)
	if err != nil {
		return nil, err
	}
	if err := l.findServer(); err != nil {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// findServer keeps to the tmux server that already runs this swarm.
func (l *launch) findServer() (err error) {
	l.server = tmuxcli.Server{Socket: project.OwnSocket(l.Root)}
	earlier, err := project.Load(l.Root)
	if err != nil {
		// Never launched, or roles.tsv is damaged or cleaned away, and about to be replaced.
		l.slots, err = l.server.Slots(context.Background())
		return err
	}
	if err := process.AwaitSocket(earlier); err != nil {
		return err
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

func (l *launch) hasLiveAgent() bool {
	return slices.ContainsFunc(l.slots, func(slot tmuxcli.Slot) bool { return isTagged(slot) && !slot.Dead }) ||
		slices.ContainsFunc(l.Roles, func(role config.Role) bool { return process.OfWorker(role.Name).Runs(l.Project) })
}

func isLive(slots []tmuxcli.Slot, role string) bool {
	return slices.ContainsFunc(slots, func(slot tmuxcli.Slot) bool { return slot.Role == role && !slot.Dead })
}

// sessionsOf returns the sessions of the roles that exist.
func sessionsOf(roles config.Roles, slots []tmuxcli.Slot) (sessions []string) {
	for _, role := range roles {
		if slices.ContainsFunc(slots, func(slot tmuxcli.Slot) bool { return slot.Session == role.Session }) {
			sessions = append(sessions, role.Session)
		}
	}
	return sessions
}

// checkChanges refuses a configuration that would leave an agent running on the
// old one, or a role's mail where nothing, or another role, would be served it.
func (l *launch) checkChanges() error {
	earlier, err := project.Load(l.Root)
	if err != nil {
		return nil // there were no roles to change
	}
	if err := l.checkShape(earlier); err != nil {
		return err
	}
	if l.leavesWorktrees(earlier) && (l.hasLiveAgent() || isServed(earlier)) {
		return cli.Failf("The swarm is running with a worktree for each role, which `land` no longer has.\n" +
			"Run `swarmbox down` first, on each machine; all work is kept.")
	}
	for _, was := range earlier.Roles {
		now, _ := l.Roles.Find(was.Name)
		runs := isLive(l.slots, was.Name) || process.OfWorker(was.Name).Runs(earlier)
		if runs && (now.Path != was.Path || now.Agent != was.Agent || earlier.Moved) {
			return cli.Failf("The agent of %s is running, and its line in %s, or the project's place, has changed.\n"+
				"Run `swarmbox down` first; queues and branches stay.", was.Name, setup.RolesFile)
		}
		// A role that is only renamed keeps its worktree, and the mail in it.
		renamed := len(earlier.Residents(was.Path)) == 1 && len(l.Residents(was.Path)) == 1
		carriedOver := l.willLand() && slices.Contains(l.Roles.Addresses(), protocol.RoleOf(was.Name))
		if now.Path == was.Path || renamed || carriedOver {
			continue
		}
		if hasOpenMail(earlier, was) {
			return cli.Failf("%s has been moved or dropped in %s, but still has open mail in %s.\n"+
				"Put its line back until that is done, or `swarmbox cancel` it; `swarmbox trace` shows the ids.",
				was.Name, setup.RolesFile, was.Path)
		}
	}
	return nil
}

func hasOpenMail(p *project.Project, role config.Role) bool {
	state, _ := queue.Ask(p, role.Path, (*queue.Queue).Inspect) // as much as can be read
	// The root's outbox is also the operator's, whose mail is served wherever the roles are.
	operators, _ := fs.Glob(os.DirFS(queue.Path(role.Path, "outbox")), "*_from_"+protocol.Operator+"_to_*.handoff")
	return state != nil &&
		(len(state.Waiting[role.Name])+len(state.WorkOf(role.Name)) > 0 || state.Outbox > len(operators))
}

func (l *launch) prepare() error {
	if err := l.checkChanges(); err != nil {
		return err
	}
	makePlaces := l.readyWorktrees
	if l.willLand() {
		makePlaces = l.prepareLanding
	}
	if err := makePlaces(); err != nil {
		return err
	}
	prompts, err := setup.ReadPrompts(l.Root)
	if err != nil {
		return err
	}
	l.nameChanges()
	others := l.Worktrees()[1:]
	err = safedir.Parallel(len(others), func(i int) error { return l.prepareWorktree(others[i], prompts) })
	if err != nil {
		return err
	}
	// The root last: its roles.tsv is what a running daemon follows.
	if err := l.prepareWorktree(l.Root, prompts); err != nil {
		return err
	}
	if err := l.removeSpare(); err != nil {
		return err
	}
	branch, err := gitcli.Repo{Dir: l.Root}.Branch()
	if err != nil {
		return err
	}
	return setup.RecordBranch(l.Project, branch)
}

func (l *launch) readyWorktrees() error {
	if err := l.addWorktrees(); err != nil {
		return err
	}
	if err := l.HideWorktrees(); err != nil {
		return err
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	for _, role := range l.LocalRoles() {
		worktree := gitcli.Repo{Dir: role.Path}
		if err := setup.ReadyWorktree(ctx, l.Root, worktree, l.Parsed.Setup, l.env.Stderr); err != nil {
			return err
		}
	}
	return nil
}

func (l *launch) prepareWorktree(worktree string, prompts setup.Files) error {
	q, err := queue.Create(l.Project, worktree)
	if err != nil {
		return err
	}
	defer q.Close()
	if err := q.MakeDirs(); err != nil {
		return err
	}
	switch {
	case worktree == l.Root:
		err = setup.Publish(worktree, prompts)
	case l.willLand():
		return nil // only the queue is here
	default:
		err = setup.CopyPrompts(worktree, prompts)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(worktree, setup.DraftsDir), 0o777); err != nil {
		return err
	}
	return l.Publish(worktree, l.server.Socket, l.Settings)
}

func (l *launch) addWorktrees() (err error) {
	for _, role := range l.Roles {
		if role.Path != l.Root && project.HasRelativeLink(role.Path) && l.Relinkable(role.Path) {
			if err := l.Relink(role.Path); err != nil {
				return err
			}
		}
	}
	repo := gitcli.Repo{Dir: l.Root}
	var branches map[string]string
	for _, role := range l.Roles {
		if project.HasCheckout(role.Path) {
			continue
		}
		if branches == nil {
			if branches, err = repo.Branches(); err != nil {
				return err
			}
		}
		if err := repo.AddWorktree(role.Path, role.Branch(), branches[role.Branch()] == ""); err != nil {
			return fmt.Errorf("cannot make the worktree of %s: %w\n"+
				"Move away whatever is at %s, and check %s out nowhere else", role.Name, err, role.Path, role.Branch())
		}
	}
	return nil
}
