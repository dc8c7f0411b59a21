package launcher

import (
	"cmp"
	"context"
	"errors"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol/delivery"
	"swarmbox/tmuxcli"
)

// Attach is `swarmbox attach`.
func Attach(env *cli.Env) error {
	name, err := env.Flags().Optional()
	if err != nil {
		return err
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	if proj.Lands() {
		return cli.Failf("With `land`, agents have no panes.\n" +
			"`swarmbox status --watch` shows them, and `swarmbox tasks TASK` names their logs.")
	}
	role := proj.Roles[0]
	if name != "" {
		if role, err = cli.Role(proj, name, "Unknown role"); err != nil {
			return err
		}
	}
	if service := delivery.ServiceOf(proj, role.Path); service.Remote {
		return cli.Failf("%s runs on %s. Attach there.", role.Name, service.Host)
	}
	server := tmuxcli.Server{Socket: proj.Socket()}
	if server.Socket == "" {
		return cli.Failf("The swarm is not running.\n`swarmbox up` starts it.")
	}
	panes, err := server.AgentPanes(context.Background())
	if panes[role.Session] == "" {
		return cli.Failf("%s has no pane (%v).\n`swarmbox up` starts it.", role.Name,
			cmp.Or(err, errors.New("no such tmux session: "+role.Session)))
	}
	cmd := server.Attach(panes[role.Session], env.Getenv("TMUX"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = env.Stdin, env.Stdout, env.Stderr
	return cmd.Run()
}
