// Package agent is a role at work: what it is given, and the gates that its work must
// pass. Under `land` that includes the way into a task's folder, and out of it.
package agent

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/workspace"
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
	// Dir is the checkout in which git is asked: the role's worktree or, under `land`, the
	// task's folder. A caller that has no folder, or must not run git there, has the root.
	Dir string

	apart    bool              // Project has only the queue in the task's folder
	folder   *workspace.Folder // the one whose lock it holds, or nil
	standsIn string            // the task's folder that a helper was called in, or ""
}

// New acts for a role that is already known.
func New(env *cli.Env, proj *project.Project, role config.Role) (*Agent, error) {
	if role.Path == "" {
		return nil, cli.Failf("The worktree of %s cannot be reached from here.\n"+
			"Set %s to the role that works in this one.", role.Name, cli.RoleVariable)
	}
	settings, err := proj.Settings(role.Path)
	a := &Agent{Env: env, Project: proj, Role: role, Settings: settings, Dir: role.Path}
	if settings.Land != "" && err == nil {
		a.Dir = proj.Root
		err = proj.CheckCanLand()
	}
	return a, err
}

// Identify finds out who is calling. unknown starts the message for a role that
// does not exist.
func Identify(env *cli.Env, unknown string) (*Agent, error) {
	folder, t := findTicket(env)
	if folder != "" && t.Root == "" {
		return t.agent(env, folder)
	}
	proj, err := env.Project(t.Root)
	if err != nil {
		return nil, err
	}
	role, inOwn := proj.RoleAt(env.Dir)
	if folder != "" {
		role, inOwn = proj.Roles.Find(t.Worker)
	}
	if name := strings.TrimSpace(env.Getenv(cli.RoleVariable)); name != "" {
		here := role
		if role, err = cli.Role(proj, name, unknown); err != nil {
			return nil, err
		}
		if role, err = workerOf(env, proj, role, here); err != nil {
			return nil, err
		}
		if inOwn && folder == "" && role.Path != "" && here.Path != role.Path {
			env.Warnf("this is the worktree of %s. Acting for %s, whose worktree is %s.", here.Name,
				role.Name, role.Path)
		}
	} else if !inOwn || folder == "" && len(proj.Residents(role.Path)) > 1 {
		return nil, cli.Failf("Set %s.\nThis folder is no role's own worktree. Roles: %s.",
			cli.RoleVariable, strings.Join(proj.Roles.Names(), ", "))
	}
	a, err := New(env, proj, role)
	if err != nil || !a.isOutsider() {
		return a, err
	}
	a.standsIn = folder
	return a, a.returnToFolder()
}

// inRoot reports whether git is asked in the person's own checkout.
func (a *Agent) inRoot() bool { return a.Dir == a.Project.Root }

// workerOf picks the role's worker that is calling: the one that the environment
// names, or else the one whose folder this is.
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
	if a.Project.Moved && a.Project.Root != "" && a.Project.CheckLink(a.Dir) != nil {
		return gitcli.Repo{Dir: a.Project.Root}
	}
	return gitcli.Repo{Dir: a.Dir}
}

// ExplainGit says what is missing when git cannot answer at all.
func (a *Agent) ExplainGit(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		repository := "the project's .git folder"
		if link := project.GitLink(a.Dir); link != "" {
			repository = filepath.Dir(filepath.Dir(link))
		}
		return fmt.Errorf("git is not on PATH, and commits cannot be checked or merged without it.\n"+
			"Install git; in a container, also mount %s at that same path. Notes need neither", repository)
	}
	if locked, ok := errors.AsType[*gitcli.LockedError](err); ok {
		return fmt.Errorf("%w.\nLet your git command end or, if none runs, run: rm %s",
			err, config.ShellWord(locked.File))
	}
	if unlinked := a.Project.CheckLink(a.Dir); unlinked != nil {
		return unlinked
	}
	return err
}
