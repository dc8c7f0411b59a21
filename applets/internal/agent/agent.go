// Package agent is a role at work: what it is given, and the gates that its work must
// pass. It writes only in the role's own worktree, and starts no process but git.
package agent

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// An Agent is a role at work, with what the helpers need to act for it.
type Agent struct {
	Env      *cli.Env
	Project  *project.Project
	Role     config.Role
	Settings config.Settings
	// MoveIn, if set, has MoveWorktree called in a sandbox, in place of each move here.
	MoveIn func(done bool) error
}

// New acts for a role that is already known.
func New(env *cli.Env, proj *project.Project, role config.Role) (*Agent, error) {
	if role.Path == "" {
		return nil, cli.Failf("The worktree of %s cannot be reached from here.\n"+
			"Set %s to the role that works in this one.", role.Name, cli.RoleVariable)
	}
	settings, err := proj.Settings(role.Path)
	return &Agent{Env: env, Project: proj, Role: role, Settings: settings}, err
}

// Identify finds out who is calling. unknown starts the message for a role that
// does not exist.
func Identify(env *cli.Env, unknown string) (*Agent, error) {
	proj, err := env.Project("")
	if err != nil {
		return nil, err
	}
	role, inOwn := proj.RoleAt(env.Dir)
	if name := strings.TrimSpace(env.Getenv(cli.RoleVariable)); name != "" {
		here := role
		if role, err = cli.Role(proj, name, unknown); err != nil {
			return nil, err
		}
		if role, err = workerOf(env, proj, role, here); err != nil {
			return nil, err
		}
		if inOwn && role.Path != "" && here.Path != role.Path {
			env.Warnf("this is the worktree of %s. Acting for %s, whose worktree is %s.", here.Name,
				role.Name, role.Path)
		}
	} else if !inOwn || len(proj.Residents(role.Path)) > 1 {
		return nil, cli.Failf("Set %s.\nThis folder is no role's own worktree. Roles: %s.",
			cli.RoleVariable, strings.Join(proj.Roles.Names(), ", "))
	}
	return New(env, proj, role)
}

// workerOf picks the role's worker that is calling: the one that the environment
// names, or else the one whose worktree this is.
func workerOf(env *cli.Env, proj *project.Project, role, here config.Role) (config.Role, error) {
	number := strings.TrimSpace(env.Getenv(cli.WorkerVariable))
	switch {
	case number == "" && protocol.RoleOf(here.Name) == role.Name:
		return here, nil
	case number == "" || number == "1" || protocol.RoleOf(role.Name) != role.Name:
		return role, nil
	}
	return cli.Role(proj, role.Name+"@"+number, "Unknown worker")
}

// objects returns the repository in which to look commits up. A worktree that is
// linked elsewhere must not answer for this project, but the root can.
func (a *Agent) objects() gitcli.Repo {
	if a.Project.Moved && a.Project.Root != "" && a.Project.CheckLink(a.Role.Path) != nil {
		return gitcli.Repo{Dir: a.Project.Root}
	}
	return gitcli.Repo{Dir: a.Role.Path}
}

// ExplainGit says what is missing when git cannot answer at all.
func (a *Agent) ExplainGit(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		repository := "the project's .git folder"
		if link := project.GitLink(a.Role.Path); link != "" {
			repository = filepath.Dir(filepath.Dir(link))
		}
		return fmt.Errorf("git is not on PATH, and commits cannot be checked or merged without it.\n"+
			"Install git; in a container, also mount %s at that same path. Notes need neither", repository)
	}
	if locked, ok := errors.AsType[*gitcli.LockedError](err); ok {
		return fmt.Errorf("%w.\nLet your git command end or, if none runs, run: rm %s",
			err, config.ShellWord(locked.File))
	}
	if unlinked := a.Project.CheckLink(a.Role.Path); unlinked != nil {
		return unlinked
	}
	return err
}
