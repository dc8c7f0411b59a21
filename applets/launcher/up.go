package launcher

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// startTimeout covers a daemon that must wait for another machine's heartbeat to expire.
const startTimeout = 20 * time.Second

// Up is `swarmbox up`.
func Up(env *cli.Env) error {
	flags := env.Flags()
	roles := flags.Roles()
	keep := flags.Bool("keep", false, "")
	fresh := flags.Bool("fresh", false, "")
	headless := flags.Bool("headless", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	if *keep && *fresh {
		return cli.Usagef("choose one of --keep and --fresh")
	}
	// The tmux server and the daemon would keep these for as long as they run.
	for _, name := range gitcli.LocalVariables() {
		os.Unsetenv(name)
	}
	l, err := newLaunch(env, *roles)
	if err != nil {
		return err
	}
	*headless = *headless || l.willLand()
	if err := l.checkMachine(*headless); err != nil {
		return err
	}
	lock, err := l.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	restart, err := l.planRestart(*keep, *fresh)
	if err != nil {
		return err
	}
	if err := l.prepare(); err != nil {
		return err
	}
	confinement, err := l.Confinement(*headless)
	if err != nil {
		return err
	}
	if restart != nil {
		if err := l.updateBranches(restart, *fresh); err != nil {
			return err
		}
	}
	redTip, err := l.tryTip()
	if err != nil {
		return err
	}
	start := l.upInPanes
	if *headless {
		start = l.upHeadless
	}
	if err := start(); err != nil {
		return err
	}
	if len(confinement) > 0 {
		env.Sayf("\n%s", strings.Join(confinement, "\n"))
	}
	l.nameUncovered()
	if redTip != nil {
		return redTip
	}
	l.announce(*headless)
	return nil
}

func (l *launch) upInPanes() error {
	environment, err := l.saveEnvironment()
	defer os.Remove(environment)
	if err != nil {
		return err
	}
	if err := l.startAgents(environment); err != nil {
		return err
	}
	if err := l.startDaemon(); err != nil {
		return err
	}
	return l.awaitAgents()
}

func (l *launch) checkMachine(headless bool) error {
	if _, err := exec.LookPath("tmux"); err != nil && !headless {
		return cli.Failf("tmux is not installed, or not on PATH.\n" +
			"Install it, or run without it: swarmbox up --headless")
	}
	for _, worktree := range l.Share(l.Local) {
		service := delivery.ServiceOf(l.Project, worktree)
		if service.Remote && service.Daemon != delivery.WholeDaemon {
			return cli.Failf("%s is served from %s.\nName only this machine's roles: swarmbox up --roles a,b",
				worktree, service.Host)
		}
		// Also for agents that already run, whose binary may have moved.
		if _, err := (setup.Links{Root: l.Root, Worktree: worktree}).Make(); err != nil {
			return err
		}
	}
	if headless {
		return nil
	}
	return privateDir(filepath.Dir(l.server.Socket))
}

// rolesToRun leaves out the retired workers that have nothing left to do.
func (l *launch) rolesToRun() config.Roles {
	return slices.DeleteFunc(l.LocalRoles(), func(role config.Role) bool {
		return l.Parsed.IsRetired(role.Name) && !hasWork(l.Project, role)
	})
}

func hasWork(p *project.Project, worker config.Role) bool {
	work, _ := queue.Ask(p, worker.Path, func(q *queue.Queue) (*queue.Work, error) { return q.Current(worker.Name) })
	return work != nil
}

func (l *launch) startAgents(environment string) error {
	self, err := cli.Self()
	if err != nil {
		return err
	}
	for _, role := range l.rolesToRun() {
		if l.isHeadless(role) {
			l.env.Sayf("running %s (headless)", role.Name)
			continue
		}
		// Only names go through tmux. The supervisor reads the agent's arguments itself.
		started, err := l.server.Start(context.Background(), tmuxcli.Start{
			Session: role.Session, Role: role.Name, Title: role.Display, Dir: role.Path,
			Args: []string{self, SuperviseAgentName, "--", role.Name, l.Root, l.server.Socket, environment},
			Hint: "switch role: #{prefix} s | detach: #{prefix} d ",
		}, l.slots)
		if err != nil {
			return err
		}
		if started {
			l.started = append(l.started, role)
		}
		l.env.Sayf("%s %s (%s)", verb(started), role.Name, role.Agent)
	}
	return nil
}

// isHeadless reports whether something without a pane already takes a role's
// work. A second agent would be given the same tasks.
func (l *launch) isHeadless(role config.Role) bool {
	return process.OfWorker(role.Name).Runs(l.Project) ||
		queue.IsListening(l.Project, role) && !isLive(l.slots, role.Name)
}

func verb(started bool) string {
	if started {
		return "started"
	}
	return "running"
}

// awaitAgents returns once every agent has been run.
func (l *launch) awaitAgents() (err error) {
	inTime := process.Await(startTimeout, func() bool {
		if l.slots, err = l.server.Slots(context.Background()); err != nil {
			return true
		}
		l.started = slices.DeleteFunc(l.started, func(role config.Role) bool {
			if !isLive(l.slots, role.Name) {
				l.env.Warnf("the agent of %s has already exited. Its last screen: swarmbox attach %[1]s", role.Name)
				return true
			}
			return process.OfAgent(role.Name).Runs(l.Project)
		})
		return len(l.started) == 0
	})
	if !inTime {
		return cli.Failf("The agent of %s has not started. See: swarmbox attach %[1]s", l.started[0].Name)
	}
	return err
}

// nameUncovered names the roles whose agents do not report what a budget counts.
func (l *launch) nameUncovered() {
	for setting, budget := range map[string]protocol.Amount{"budget": l.Parsed.Budget, "budget task": l.Parsed.TaskBudget} {
		uncovered := slices.DeleteFunc(l.LocalRoles(), func(role config.Role) bool {
			client, _ := clients.Lookup(role.Agent)
			return client.ReportsCost || client.ReportsTokens && !budget.IsDollars
		})
		if budget.Value > 0 && len(uncovered) > 0 {
			l.env.Warnf("`%s` is %v, which does not cover %s: the agent does not report that.", setting, budget,
				strings.Join(uncovered.Addresses(), ", "))
		}
	}
}

// announce says where the work will go, and what to do next.
func (l *launch) announce(headless bool) {
	if inRoot := l.Residents(l.Root); len(inRoot) > 0 {
		branch, _ := setup.RecordedBranch(l.Root)
		l.env.Sayf("\nIn the project root, %s will commit and merge on %s.",
			strings.Join(inRoot, " and "), cmp.Or(branch, "a detached HEAD"))
	}
	if l.willLand() {
		l.env.Sayf("\n%s", landingSummary(l.Parsed.Land, l.Parsed.Branches, l.Parsed.Check))
		if warning := desk.Behind(l.Project); warning != "" {
			l.env.Warnf("%s", warning)
		}
	}
	send := "swarmbox send"
	if l.Parsed.Chain.Roles == nil {
		send += " --to " + l.Roles[0].Name
	}
	watch := "attach"
	if headless {
		watch = "tasks"
	}
	l.env.Sayf("Next: `%s --task NAME --file FILE`, `swarmbox %s` or `swarmbox status`.", send, watch)
}
