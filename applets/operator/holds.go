package operator

import (
	"errors"
	"fmt"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// atDesk makes a change to a task. From one worktree alone, no task can be seen.
func atDesk(env *cli.Env, proj *project.Project, change func(*task.Desk) error) error {
	if proj.Root == "" {
		return task.ErrUnknown
	}
	desk, err := task.Open(proj, task.Person, env.Now)
	if err != nil {
		return err
	}
	defer desk.Close()
	return change(desk)
}

// Approve is `swarmbox approve`.
func Approve(env *cli.Env) error {
	operands, err := env.Flags().Operands(1, 1)
	if err != nil {
		return err
	}
	return release(env, operands[0], "APPROVED", func(desk *task.Desk) error { return desk.Approve(operands[0]) })
}

// Answer is `swarmbox answer`.
func Answer(env *cli.Env) error {
	flags := env.Flags()
	file := flags.String("file", "", "")
	operands, err := flags.Operands(1, 2)
	if err != nil {
		return err
	}
	if flags.Given("file") == (len(operands) == 2) {
		return cli.Usagef("give the answer, in quotes, or --file")
	}
	text := operands[len(operands)-1]
	if flags.Given("file") {
		if text, err = readText(env, *file); err != nil {
			return err
		}
	}
	if text, err = protocol.CleanNote(text); err != nil {
		return fmt.Errorf("the answer %w", err)
	}
	return release(env, operands[0], "ANSWERED", func(desk *task.Desk) error { return desk.Answer(operands[0], text) })
}

func release(env *cli.Env, name, verb string, change func(*task.Desk) error) error {
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	err = atDesk(env, proj, change)
	if errors.Is(err, task.ErrUnknown) {
		return cli.Failf("%s", unknownTask(proj, name))
	}
	if err != nil {
		return err
	}
	env.Sayf("%s: %s", verb, name)
	if !delivery.ServiceOf(proj, proj.Root).Alive {
		agent.WarnUnserved(env)
	}
	return nil
}
