// Package setup is what it takes to run a project's configuration: reading and
// checking it, the helpers' links, the prompts, and each agent's command and
// environment.
package setup

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// The files that people write, within the configuration's folder.
const (
	RolesFile        = config.WindowsFile
	ConstitutionFile = "constitution.prompt"
)

// RolePromptFile is the file that says what one role is for.
func RolePromptFile(role string) string { return "roles/" + protocol.RoleOf(role) + ".prompt" }

// ConfigPath returns the path of one of those files.
func ConfigPath(root, name string) string { return filepath.Join(root, project.ConfigDir, name) }

// A Plan is the swarm that a project's configuration describes.
type Plan struct {
	*project.Project
	Settings []byte          // handoff.conf, or nil
	Parsed   config.Settings // what that says
	Cap      protocol.Amount // what the next run of an agent may cost
	Local    []string        // the roles that run on this machine; nil for all

	windows []config.Window // one for each role, whatever its workers
}

// FindRoot returns the nearest folder with a swarmforge.conf. A role's worktree
// has one too once it is committed, and is no project of its own.
func FindRoot(env *cli.Env) (string, error) {
	start, err := env.Start("")
	if err != nil {
		return "", err
	}
	dir := start
	for !project.Exists(ConfigPath(dir, RolesFile)) {
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("there is no %s in or above %s.\n`swarmbox init two-pack` writes one",
				ConfigPath("", RolesFile), start)
		}
		dir = filepath.Dir(dir)
	}
	owner, err := project.Find(dir)
	if err != nil || len(owner.Residents(dir)) == 0 {
		return dir, nil
	}
	if owner.Root == "" {
		return "", cli.Failf("This is only a role's worktree. Run `%s` in the project's root.", env.Name)
	}
	return owner.Root, nil
}

// ReadRoles reads as much of the configuration in force as is sound, and checks nothing.
func ReadRoles(root string) (*Plan, error) {
	plan, _, err := readRoles(root, readInForce)
	if err == nil {
		plan.Parsed, _ = plan.Project.Settings(root)
		plan.listWorkers()
	}
	return plan, err
}

func readRoles(root string, read func(root, name string) ([]byte, error)) (*Plan, protocol.Faults, error) {
	data, err := read(root, RolesFile)
	if err != nil {
		return nil, nil, err
	}
	windows, faults := config.ParseWindows(data)
	plan := &Plan{Project: &project.Project{Root: root}}
	for _, w := range windows {
		if client, known := clients.Lookup(strings.ToLower(w.Agent)); known {
			w.Agent = client.Name
		}
		plan.windows = append(plan.windows, w)
	}
	plan.listWorkers()
	return plan, faults, nil
}

// listWorkers makes a row for each worker of each role. One that the settings no longer ask
// for stays, since it may have work to finish.
func (plan *Plan) listWorkers() {
	plan.Roles = nil
	for _, w := range plan.windows {
		worktree, path := w.Worktree, filepath.Join(plan.Root, project.WorktreesDir, w.Worktree)
		switch {
		case plan.Parsed.Land != "":
			worktree, path = w.Role, filepath.Join(plan.Root, project.RolesDir, w.Role)
		case w.InRoot():
			path = plan.Root
		}
		for n := 1; ; n++ {
			worker := protocol.WorkerName(w.Role, n)
			wasThere := plan.Parsed.Land != "" && project.Exists(queue.Path(path, queue.RoleFile(worker, "")))
			if n > plan.Parsed.Workers(w.Role) && !wasThere {
				break
			}
			plan.Roles = append(plan.Roles, config.NewRole(worker, worktree, path, w.Agent, w.Mode))
		}
	}
}

// window returns the line of a worker's role.
func (plan *Plan) window(worker string) config.Window {
	return plan.windows[slices.Index(plan.Roles.Addresses(), protocol.RoleOf(worker))]
}

// ReadConfiguration reads and checks both configuration files, and changes
// nothing. roles is the value of --roles.
func ReadConfiguration(root, roles string) (*Plan, error) {
	if protocol.Printable(root) != root || strings.TrimSpace(root) != root {
		return nil, fmt.Errorf("the project's path %q has a tab, a control character or a final space, "+
			"which roles.tsv cannot hold; rename the folder", root)
	}
	plan, faults, err := readRoles(root, readEdited)
	if err != nil {
		return nil, err
	}
	// A role whose own line is at fault must not be called unknown as well.
	var names []string
	if len(faults) == 0 {
		names = plan.Roles.Addresses()
		if plan.Local, err = plan.ParseShare(roles); err != nil {
			return nil, err
		}
	}
	for _, w := range plan.windows {
		if plan.isLocal(w.Role) {
			checkAgent(root, w, &faults)
		}
	}
	plan.Settings, plan.Parsed, err = project.ReadSettings(root, names)
	plan.listWorkers()
	if len(plan.Roles) > protocol.MaxRoles {
		faults.Add(0, "With their workers, the roles are more than the limit of %d.", protocol.MaxRoles)
	}
	slices.SortStableFunc(faults, func(a, b protocol.Fault) int { return a.Line - b.Line })
	if err := errors.Join(faults.In(ConfigPath(root, RolesFile)), err); err != nil {
		return nil, err
	}
	return plan, nil
}

func (plan *Plan) isLocal(role string) bool {
	return plan.Local == nil || slices.Contains(plan.Local, protocol.RoleOf(role))
}

// LocalRoles returns the roles that run on this machine.
func (plan *Plan) LocalRoles() config.Roles {
	return slices.DeleteFunc(slices.Clone(plan.Roles), func(r config.Role) bool { return !plan.isLocal(r.Name) })
}

func checkAgent(root string, w config.Window, faults *protocol.Faults) {
	_, known := clients.Lookup(w.Agent)
	_, err := FindProgram(root, w.Agent)
	switch {
	case err == nil:
	case known:
		faults.Add(w.Line, "the agent `%s` is not installed, or not on PATH.", w.Agent)
	case strings.Contains(w.Agent, "/"):
		faults.Add(w.Line, "the agent %s cannot be run (%v); its path starts at the project root.",
			protocol.Quote(w.Agent), errors.Unwrap(err))
	default:
		faults.Add(w.Line, "the agent %s is no program on PATH; %s Any other program will do too.",
			protocol.Quote(w.Agent), protocol.Suggest(w.Agent, clients.Names()))
	}
	for _, name := range []string{ConstitutionFile, RolePromptFile(w.Role)} {
		if known && !project.Exists(ConfigPath(root, name)) {
			faults.Add(w.Line, "%s needs the prompt %s; write that file.", w.Agent, ConfigPath("", name))
		}
	}
}

// FindProgram resolves a path from dir, and a bare name on PATH.
func FindProgram(dir, name string) (string, error) {
	if name == BinaryName {
		return cli.Self()
	}
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	return exec.LookPath(name)
}
