package work

import (
	"fmt"
	"os/exec"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
)

// MoveWorktreeName is the applet through which `work` moves a sandboxed agent's worktree.
const MoveWorktreeName = "move-worktree"

// MoveWorktree is that applet. It runs in the worktree.
func MoveWorktree(env *cli.Env) error {
	flags := env.Flags()
	done := flags.Bool("done", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	a, err := agent.Identify(env, "Unknown role")
	if err != nil {
		return err
	}
	return a.MoveWorktree(*done)
}

// confineMoves has the worktree moved in a sandbox if its agent has one. A move goes
// by files that the agent can write, and git obeys the settings of any repository
// that the agent has made in there, so it may do no more than the agent itself.
func (w *worker) confineMoves() error {
	root, role := w.Project.Root, w.Role
	plan, err := setup.ReadRoles(root)
	if err != nil || !plan.Sandboxes(role) {
		return err
	}
	w.MoveIn = func(done bool) error {
		args, err := plan.AsAgent(role, MoveWorktreeName, fmt.Sprint("--done=", done))
		if err != nil {
			return err
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = role.Path
		cmd.Env = append(gitcli.Environ(), cli.RootVariable+"=", cli.WorkerVariable+"=", cli.RoleVariable+"="+role.Name)
		cmd.Stderr = w.Env.Stderr
		return cmd.Run()
	}
	return nil
}
