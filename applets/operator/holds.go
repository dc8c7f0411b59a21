package operator

import (
	"errors"
	"fmt"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
)

// atDesk makes a change to a task. From one worktree alone, no task can be seen.
func atDesk(env *cli.Env, proj *project.Project, change func(*desk.Desk) error) error {
	if proj.Root == "" {
		return desk.ErrUnknown
	}
	d, err := desk.Open(proj, desk.Person, env.Now)
	if err != nil {
		return err
	}
	defer d.Close()
	return change(d)
}

// Approve is `swarmbox approve`.
func Approve(env *cli.Env) error {
	operands, err := env.Flags().Operands(1, 1)
	if err != nil {
		return err
	}
	return release(env, operands[0], "APPROVED", func(d *desk.Desk) error { return d.Approve(operands[0]) })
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
	return release(env, operands[0], "ANSWERED", func(d *desk.Desk) error { return d.Answer(operands[0], text) })
}

func release(env *cli.Env, name, verb string, change func(*desk.Desk) error) error {
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	err = atDesk(env, proj, change)
	if errors.Is(err, desk.ErrUnknown) {
		return cli.Failf("%s", cli.UnknownTask(proj, name))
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
