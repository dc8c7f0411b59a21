package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
)

// The environment variables that say who and where an applet is.
const (
	RoleVariable   = "SWARMFORGE_ROLE"
	WorkerVariable = "SWARMFORGE_WORKER"
	RootVariable   = "SWARMFORGE_ROOT"
)

// Abs resolves a path that the user gave.
func (env *Env) Abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(env.Dir, path)
}

// Start returns the folder from which to look for the project: the one named
// by an argument or by SWARMFORGE_ROOT, or else the current one.
func (env *Env) Start(named string) (string, error) {
	if named == "" {
		named = env.Getenv(RootVariable)
	}
	if named == "" {
		return env.Dir, nil
	}
	// Ask the kernel for the folder's name: a Mac takes a path in any case, and with
	// its accents composed or not, but one project must have one name.
	if err := os.Chdir(env.Abs(named)); err != nil {
		return "", Failf("%v: %v\nGive the project's folder, or unset %s.", project.ErrNotFound, err, RootVariable)
	}
	defer os.Chdir(env.Dir)
	return syscall.Getwd()
}

// Project finds the project, of which perhaps only one worktree can be reached.
func (env *Env) Project(named string) (*project.Project, error) {
	dir, err := env.Start(named)
	if err != nil {
		return nil, err
	}
	proj, err := project.Find(dir)
	if errors.Is(err, project.ErrNotFound) {
		return nil, Failf("%v: there is no .swarmforge/roles.tsv in or above %s.\n"+
			"Go to the project or set %s. In a new project, run `swarmbox init` and `swarmbox up` first.",
			err, dir, RootVariable)
	}
	return proj, err
}

// WholeProject is Project for the applets that need the root.
func (env *Env) WholeProject(named string) (*project.Project, error) {
	proj, err := env.Project(named)
	if err == nil && proj.Root == "" {
		return nil, Failf("%v: only one of its worktrees is here.\nRun `%s` where the whole project is.",
			project.ErrNotFound, env.Name)
	}
	return proj, err
}

// Role returns the role that a user named, or fails with the given words.
func Role(proj *project.Project, name, unknown string) (config.Role, error) {
	role, ok := proj.Roles.Match(name)
	if !ok {
		return role, Failf("%s: %s\nThere is no such role; %s", unknown, name,
			protocol.Suggest(name, proj.Roles.Names()))
	}
	return role, nil
}

// Self returns the path of the running binary, without links.
func Self() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// UnknownTask says that no handoff has a task or an id, and suggests one that does.
func UnknownTask(proj *project.Project, ref string) string {
	return "No handoff has the task or id " + protocol.Quote(ref) + "." + NearestTask(proj, ref)
}

// NearestTask returns a sentence that names the recent task most like ref, after a space, or
// "".
func NearestTask(proj *project.Project, ref string) string {
	hops, _, _ := history.Hops(proj, history.Query{Recent: 20})
	var tasks []string
	for _, hop := range hops {
		tasks = append(tasks, hop.Tasks()...)
	}
	if slices.Contains(tasks, ref) {
		return " That name went down no `chain`; `swarmbox trace` shows its handoffs."
	}
	if len(tasks) == 0 {
		return ""
	}
	return " The nearest recent task is " + protocol.QuoteNearest(ref, tasks) + "."
}
