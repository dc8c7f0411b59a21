// Package work is `swarmbox work`: a role without a pane. It waits for work, runs a
// command for it, and decides from how that ends what becomes of the work.
package work

import (
	"cmp"
	"context"
	"errors"
	"os/signal"
	"slices"
	"strconv"
	"strings"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// Run is `swarmbox work`.
func Run(env *cli.Env) error {
	// Only what stands before "--" is ours.
	own := *env
	var command []string
	if split := slices.Index(env.Args, "--"); split >= 0 {
		own.Args, command = env.Args[:split], env.Args[split+1:]
	}
	operands, err := own.Flags().Operands(1, len(env.Args))
	if err != nil {
		return err
	}
	if len(operands) > 1 || command != nil && len(command) == 0 {
		return cli.Usagef("give the role, then --, then the command; or the role alone, for its own agent")
	}
	proj, err := env.Project("")
	if err != nil {
		return err
	}
	roles, err := workersToServe(env, proj, operands[0])
	if err != nil {
		return err
	}
	workers := make([]*worker, len(roles))
	for i, role := range roles {
		if workers[i], err = newWorker(env, proj, role, command); err != nil {
			return err
		}
	}
	if err := workers[0].introduce(); err != nil {
		return err
	}
	return serveAll(workers)
}

// workersToServe returns the worker that is named, or else all of a role's.
func workersToServe(env *cli.Env, proj *project.Project, name string) (config.Roles, error) {
	role, err := cli.Role(proj, name, "Unknown role")
	if err != nil || protocol.RoleOf(role.Name) != role.Name {
		return config.Roles{role}, err
	}
	if number := strings.TrimSpace(env.Getenv(cli.WorkerVariable)); number != "" {
		n, _ := strconv.Atoi(number) // no worker has the number 0
		role, err = cli.Role(proj, protocol.WorkerName(role.Name, n), "Unknown worker")
		return config.Roles{role}, err
	}
	return proj.Roles.WorkersOf(role.Name), nil
}

// serveAll runs workers side by side, until a signal comes or one of them cannot go on.
func serveAll(workers []*worker) (err error) {
	ctx, stop := cli.UntilStopped()
	defer stop()
	if root := workers[0].Project.Root; root != "" {
		if ctx, err = process.UntilDeleted(ctx, root); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Its supervisor asks for that when it has a new environment, and then starts another `work`.
	taking, stopTaking := signal.NotifyContext(ctx, process.RenewSignal)
	defer stopTaking()
	ended := make(chan error)
	for _, w := range workers {
		go func() { ended <- w.serve(ctx, taking) }()
	}
	for range workers {
		if failure := <-ended; !errors.Is(failure, context.Canceled) {
			err = cmp.Or(err, failure)
		}
		cancel()
	}
	return err
}

func newWorker(env *cli.Env, proj *project.Project, role config.Role, given []string) (w *worker, err error) {
	a, err := agent.New(env, proj, role)
	if err != nil {
		return nil, err
	}
	w = &worker{given: given, quiet: env.Getenv(process.WorkerVariable) != ""}
	if w.Receiver, err = a.Receiver("", nil); err != nil {
		return nil, err
	}
	if proj.Root == "" && given == nil {
		return nil, cli.Failf("Only a worktree is here, and not the settings that name its agent.\n"+
			"Give the command: swarmbox work %s -- COMMAND...", config.ShellWord(role.Name))
	}
	if proj.Root != "" {
		if err := proj.CheckLink(role.Path); err != nil {
			return nil, err
		}
		// The agent that `up` runs may itself be this `work`.
		if process.OfAgent(role.Name).Runs(proj) && env.Getenv(cli.RoleVariable) != protocol.RoleOf(role.Name) {
			return nil, cli.Failf("`swarmbox up` already runs an agent for %s. Two would do each task twice.",
				role.Name)
		}
	}
	// Made now, so that a slip in its name is told at once.
	_, err = w.command()
	return w, err
}

// introduce tells a person what `up` would have: how the agent is held.
func (w *worker) introduce() error {
	if w.quiet || w.given != nil {
		return nil
	}
	plan, err := setup.ReadRoles(w.Project.Root)
	if err != nil {
		return err
	}
	plan.Local = []string{protocol.RoleOf(w.Role.Name)}
	lines, err := plan.Confinement(true)
	for _, line := range lines {
		w.Env.Notef("%s", line)
	}
	return err
}
