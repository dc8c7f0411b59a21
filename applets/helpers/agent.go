// Package helpers holds the applets that agents run: send, ready, done and merge.
// They write only in the role's own worktree, and start no process but git.
package helpers

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// An Agent is a role at work, with what the helpers need to act for it.
type Agent struct {
	env      *cli.Env
	Project  *queue.Project
	Role     protocol.Role
	Settings protocol.Settings
}

// NewAgent acts for a role that is already known.
func NewAgent(env *cli.Env, project *queue.Project, role protocol.Role) (*Agent, error) {
	if role.Path == "" {
		return nil, cli.Failf("The worktree of %s cannot be reached from here.\nSet %s to the role that works in this one.", role.Name, cli.RoleVariable)
	}
	settings, err := project.Settings(role.Path)
	return &Agent{env, project, role, settings}, err
}

// identify finds out who is calling. unknown starts the message for a role that
// does not exist.
func identify(env *cli.Env, unknown string) (*Agent, error) {
	project, err := env.Project("")
	if err != nil {
		return nil, err
	}
	role, inOwn := project.RoleAt(env.Dir)
	if name := strings.TrimSpace(env.Getenv(cli.RoleVariable)); name != "" {
		here := role
		if role, err = cli.Role(project, name, unknown); err != nil {
			return nil, err
		}
		if inOwn && role.Path != "" && here.Path != role.Path {
			env.Warnf("this is the worktree of %s. Acting for %s, whose worktree is %s.", here.Name, role.Name, role.Path)
		}
	} else if !inOwn || len(project.Residents(role.Path)) > 1 {
		return nil, cli.Failf("Set %s.\nThis folder is no role's own worktree. Roles: %s.", cli.RoleVariable, strings.Join(project.Roles.Names(), ", "))
	}
	return NewAgent(env, project, role)
}

// objects returns the repository in which to look commits up. A worktree that is
// linked elsewhere must not answer for this project, but the root can.
func (a *Agent) objects() gitcli.Repo {
	if a.Project.Moved && a.Project.Root != "" && a.Project.CheckLink(a.Role.Path) != nil {
		return gitcli.Repo{Dir: a.Project.Root}
	}
	return gitcli.Repo{Dir: a.Role.Path}
}

// explainGit says what is missing when git cannot answer at all.
func (a *Agent) explainGit(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		repository := "the project's .git folder"
		if link := queue.GitLink(a.Role.Path); link != "" {
			repository = filepath.Dir(filepath.Dir(link))
		}
		return fmt.Errorf("git is not on PATH, and commits cannot be checked or merged without it.\n"+
			"Install git; in a container, also mount %s at that same path. Notes need neither", repository)
	}
	if unlinked := a.Project.CheckLink(a.Role.Path); unlinked != nil {
		return unlinked
	}
	return err
}
