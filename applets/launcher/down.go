package launcher

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/tmuxcli"
)

// Down is `swarmbox down`.
func Down(env *cli.Env) error {
	flags := env.Flags()
	list := flags.Roles()
	if err := flags.None(); err != nil {
		return err
	}
	proj, err := projectToStop(env)
	if err != nil {
		return err
	}
	share, err := proj.ParseShare(*list)
	if err != nil {
		return err
	}
	roles := (&setup.Plan{Project: proj, Local: share}).LocalRoles()
	workers, errWorkers := endWorkers(proj, roles)
	daemons, errDaemon := process.StopDaemons(proj, share)
	sessions, err := endSessions(proj, roles, share == nil)
	if err := errors.Join(errWorkers, errDaemon, err); err != nil {
		return err
	}
	// Not while a daemon lands, which would take the end of its check for a failure.
	if !delivery.ServiceOf(proj, proj.Root).Alive {
		process.EndCommands(process.CheckMark(proj.Root))
	}
	if left := process.Leftovers(proj.Root, roles.Names()); len(left) > 0 {
		// Named and not ended: one may serve the person too, as a gpg-agent or a build server does.
		env.Warnf("the agents started these, and they still run; `kill PID` ends one:\n  %s",
			strings.Join(left, "\n  "))
	}
	agents := cli.Count(sessions, "session")
	switch {
	case daemons+sessions+workers == 0:
		env.Sayf("Nothing was running.")
		return nil
	case sessions == 0 && workers > 0:
		agents = cli.Count(workers, "worker")
	case workers > 0:
		agents += ", and " + cli.Count(workers, "worker")
	}
	env.Sayf("Stopped %s and %s. Queues and all work stay.", cli.Count(daemons, "daemon"), agents)
	return nil
}

// projectToStop needs no roles.tsv, which `git clean` takes from a running swarm,
// and does not reach past a nearer project to an outer one.
func projectToStop(env *cli.Env) (*project.Project, error) {
	proj, err := env.WholeProject("")
	root, noRoot := setup.FindRoot(env)
	if noRoot != nil || err == nil && project.Inside(proj.Root, root) {
		return proj, err
	}
	plan, err := setup.ReadRoles(root)
	if err != nil {
		return nil, err
	}
	// A daemon whose own files were cleaned away makes them again within a beat.
	lost := func(worktree string) bool {
		service := delivery.ServiceOf(plan.Project, worktree)
		return service.Alive && !service.Remote && len(process.Daemons(plan.Project)) == 0
	}
	process.Await(2*delivery.BeatEvery, func() bool { return !slices.ContainsFunc(plan.Worktrees(), lost) })
	return plan.Project, nil
}

// endSessions returns once the roles' agents are gone.
func endSessions(proj *project.Project, roles config.Roles, all bool) (int, error) {
	if err := process.AwaitSocket(proj); err != nil {
		return 0, err
	}
	ctx := context.Background()
	server := tmuxcli.Server{Socket: proj.Socket()}
	slots, err := server.Slots(ctx)
	if err != nil {
		return 0, err
	}
	sessions := sessionsOf(roles, slots)
	names := roles.Names()
	// Our own server may hold roles that have since left the configuration. Any
	// other may hold sessions that are not the swarm's.
	ours := all && (server.Socket == project.OwnSocket(proj.Root) || slices.ContainsFunc(slots, isTagged))
	if ours && len(slots) > 0 {
		for _, slot := range slots {
			names = append(names, slot.Role)
		}
		err = server.Kill(ctx)
	} else {
		err = server.KillSessions(ctx, sessions)
	}
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		role, _ := proj.Roles.Find(name)
		agent := process.OfAgent(name)
		if !agent.Launched(proj) || delivery.ServiceOf(proj, role.Path).Remote {
			continue
		}
		if !process.Await(2*process.HangUpTimeout, func() bool { return !agent.Runs(proj) }) {
			return 0, cli.Failf("The agent of %s still runs, outside the tmux server that this project knows.", name)
		}
		err = errors.Join(err, agent.Forget(proj))
	}
	if ours {
		_ = os.Remove(server.Socket) // tmux leaves it behind
	}
	return len(sessions), err
}
