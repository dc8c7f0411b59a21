package launcher

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/safedir"
)

// SuperviseAgentName is the applet that `up` runs in each pane. tmux could run
// the agent itself, but does not always learn how it ended.
const SuperviseAgentName = "supervise-agent"

// minRunForRestart keeps an agent that fails at its start from failing for ever.
const minRunForRestart = time.Minute

// SuperviseAgent runs a role's agent in the foreground of this terminal, and
// runs it again if it crashes.
func SuperviseAgent(env *cli.Env) error {
	operands, err := env.Flags().Operands(4, 4)
	if err != nil {
		return err
	}
	name, root, socket, environment := operands[0], operands[1], operands[2], operands[3]
	if err := loadEnvironment(environment); err != nil {
		return err
	}
	plan, err := setup.ReadRoles(root)
	if err != nil {
		return err
	}
	role, ok := plan.Roles.Find(name)
	if !ok {
		return cli.Failf("Unknown role: %s", name)
	}
	err = supervise(process.OfAgent(name), plan.Project, func(ctx context.Context) error {
		defer endIfDeleted(ctx, socket)
		go keepSocket(ctx, socket)
		return runAgent(ctx, env, plan, role)
	})
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("An agent for %s already runs in another terminal. Two would do each task twice.", name)
	}
	return err
}

func runAgent(ctx context.Context, env *cli.Env, plan *setup.Plan, role config.Role) error {
	args, variables, err := plan.AgentCommand(role)
	if err != nil {
		return err
	}
	variables = append(variables, process.AgentMark(plan.Root, role.Name))
	restore := pane.SaveTerminal()
	for {
		program, err := setup.FindProgram(plan.Root, args[0])
		if err != nil {
			return err
		}
		cmd := &exec.Cmd{
			Path: program, Args: args, Dir: role.Path, Env: variables,
			Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		}
		began := time.Now()
		status, err := process.RunForeground(ctx, cmd)
		if err != nil && ctx.Err() == nil {
			return err
		}
		code := process.ExitCode(status)
		if ctx.Err() != nil || !shouldRestart(code, time.Since(began)) {
			return &cli.Failure{Code: code}
		}
		restore()
		env.Sayf("%s crashed with status %d, and is started again.", protocol.Printable(args[0]), code)
	}
}

// shouldRestart tells a crash from an exit that someone asked for.
func shouldRestart(code int, ran time.Duration) bool {
	asked := []int{0, 128 + int(syscall.SIGHUP), 128 + int(syscall.SIGINT), 128 + int(syscall.SIGTERM)}
	return ran >= minRunForRestart && !slices.Contains(asked, code)
}
