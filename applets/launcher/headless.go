package launcher

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// SuperviseWorkerName is the applet that `up --headless` leaves running for each worker.
const SuperviseWorkerName = "supervise-worker"

// upHeadless starts the workers and the daemon side by side, and returns once all
// of them wait for work.
func (l *launch) upHeadless() error {
	failed := make(chan error, len(l.Roles))
	for _, role := range l.rolesToRun() {
		if process.OfAgent(role.Name).Runs(l.Project) || l.isHeadless(role) {
			l.env.Sayf("running %s", role.Name)
			continue
		}
		mark := []string{process.WorkerMark(l.Root, role.Name)}
		err := detach("The worker "+role.Name, failed, mark, SuperviseWorkerName, "--", role.Name, l.Root)
		if err != nil {
			return err
		}
		l.started = append(l.started, role)
		l.env.Sayf("started %s (%s, headless)", role.Name, role.Agent)
	}
	if err := l.startDaemon(); err != nil {
		return err
	}
	inTime := process.Await(startTimeout, func() bool {
		l.started = slices.DeleteFunc(l.started, func(r config.Role) bool { return queue.IsListening(l.Project, r) })
		return len(failed) > 0 || len(l.started) == 0
	})
	switch {
	case len(failed) > 0:
		return <-failed
	case !inTime:
		return cli.Failf("The worker %s has not started after %v.", l.started[0].Name, startTimeout)
	}
	return nil
}

// SuperviseWorker runs `work` for one worker, and again whenever that ends, until it
// is stopped itself.
func SuperviseWorker(env *cli.Env) error {
	operands, err := env.Flags().Operands(2, 2)
	if err != nil {
		return err
	}
	name, root := operands[0], operands[1]
	proj, errProject := env.WholeProject(root)
	self, errSelf := cli.Self()
	if err := errors.Join(errProject, errSelf); err != nil {
		return err
	}
	role, n := protocol.SplitWorker(name)
	child := &child{name: "worker " + name, log: process.Daemon{Project: proj, Name: delivery.WholeDaemon}}
	child.variables = []string{cli.RootVariable + "=" + root, cli.WorkerVariable + "=" + strconv.Itoa(n)}
	return supervise(process.OfWorker(name), proj, func(ctx context.Context) error {
		stopped := func() bool { return ctx.Err() != nil }
		for {
			err := child.run(ctx, self, "work", role)
			if child.starts == 1 && child.refused && child.ran < time.Second {
				return cli.Failf("%s", &child.output) // `up` is listening
			}
			if stopped() || child.pauseAfter(err, stopped) {
				return nil
			}
		}
	})
}

// endWorkers ends what `up --headless` started, with all that their commands
// started. It returns how many workers there were.
func endWorkers(proj *project.Project, roles config.Roles) (count int, err error) {
	var workers, commands []string
	for _, role := range roles {
		workers = append(workers, process.WorkerMark(proj.Root, role.Name))
		if process.OfWorker(role.Name).Runs(proj) {
			count++
		}
	}
	if process.EndWorkers(workers...) {
		count = max(count, 1)
	}
	for _, role := range roles {
		if process.OfWorker(role.Name).Runs(proj) && !delivery.ServiceOf(proj, role.Path).Remote {
			err = cli.Failf("The worker %s still runs, out of reach from here. `ps ax | grep %s` finds it.",
				role.Name, SuperviseWorkerName)
		}
		// A `work` that someone runs by hand is theirs to end.
		if !queue.IsListening(proj, role) {
			commands = append(commands, process.CommandMark(role.Path, role.Name))
		}
	}
	process.EndCommands(commands...)
	return count, err
}
