// Package launcher sets a swarm up and runs it: init, install, prepare, up,
// attach, down and work, and the two processes that restart what crashes.
package launcher

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// The files that people write, within project.ConfigDir.
const (
	windowsFile      = "swarmforge.conf"
	constitutionFile = "constitution.prompt"
)

func rolePromptFile(role string) string { return "roles/" + role + ".prompt" }

func configPath(root, name string) string { return filepath.Join(root, project.ConfigDir, name) }

// A Plan is the swarm that a project's configuration describes.
type Plan struct {
	*project.Project
	Settings []byte // handoff.conf, or nil

	windows []config.Window // one for each role, in order
	share   []string        // the roles that run on this machine; nil for all
	layout  gitcli.Layout
}

// FindRoot returns the nearest folder with a swarmforge.conf. A role's worktree
// has one too once it is committed, and is no project of its own.
func FindRoot(env *cli.Env) (string, error) {
	start, err := env.Start("")
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(configPath(dir, windowsFile)); err == nil {
			if proj, err := project.Find(dir); err == nil && len(proj.Residents(dir)) > 0 {
				if proj.Root == "" {
					return "", cli.Failf("This is only a role's worktree. Run `%s` in the project's root.", env.Name)
				}
				return proj.Root, nil
			}
			return dir, nil
		} else if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("there is no %s/%s in or above %s.\n`swarmbox init two-pack` writes one", project.ConfigDir, windowsFile, start)
		}
	}
}

// readWindows reads swarmforge.conf, and returns the faults of its form.
func readWindows(root string) (*Plan, protocol.Faults, error) {
	data, err := project.ReadConfig(configPath(root, windowsFile))
	if err != nil {
		return nil, nil, err
	}
	plan := &Plan{Project: &project.Project{Root: root}}
	var faults protocol.Faults
	plan.windows, faults = config.ParseWindows(data)
	for i, w := range plan.windows {
		if _, known := clients.Lookup(strings.ToLower(w.Agent)); known {
			plan.windows[i].Agent = strings.ToLower(w.Agent)
		}
		path := root
		if !w.InRoot() {
			path = filepath.Join(root, project.WorktreesDir, w.Worktree)
		}
		plan.Roles = append(plan.Roles, config.NewRole(w.Role, w.Worktree, path, plan.windows[i].Agent, w.Mode))
	}
	return plan, faults, nil
}

// ReadConfiguration reads and checks both configuration files, and changes
// nothing. roles is the value of --roles.
func ReadConfiguration(root, roles string) (*Plan, error) {
	if protocol.Printable(root) != root || strings.TrimSpace(root) != root {
		return nil, fmt.Errorf("the project's path %q has a tab, a control character or a final space, which roles.tsv cannot hold; rename the folder", root)
	}
	plan, faults, err := readWindows(root)
	if err != nil {
		return nil, err
	}
	// A role whose own line is at fault must not be called unknown as well.
	var names []string
	if len(faults) == 0 {
		names = plan.Roles.Names()
		if plan.share, err = plan.ParseShare(roles); err != nil {
			return nil, err
		}
	}
	for _, w := range plan.windows {
		if plan.runs(w.Role) {
			checkAgent(root, w, &faults)
		}
	}
	slices.SortStableFunc(faults, func(a, b protocol.Fault) int { return a.Line - b.Line })
	plan.Settings, _, err = project.ReadSettings(root, names)
	if err := errors.Join(faults.In(configPath(root, windowsFile)), err); err != nil {
		return nil, err
	}
	return plan, nil
}

// runs reports whether a role is this machine's.
func (plan *Plan) runs(role string) bool {
	return plan.share == nil || slices.Contains(plan.share, role)
}

func (plan *Plan) ownRoles() config.Roles {
	return slices.DeleteFunc(slices.Clone(plan.Roles), func(r config.Role) bool { return !plan.runs(r.Name) })
}

func checkAgent(root string, w config.Window, faults *protocol.Faults) {
	_, known := clients.Lookup(w.Agent)
	if _, err := findProgram(root, w.Agent); err != nil {
		switch {
		case known:
			faults.Add(w.Line, "the agent `%s` is not installed, or not on PATH.", w.Agent)
		case strings.Contains(w.Agent, "/"):
			faults.Add(w.Line, "the agent %s cannot be run (%v); its path starts at the project root.", protocol.Quote(w.Agent), errors.Unwrap(err))
		default:
			faults.Add(w.Line, "the agent %s is no program on PATH; %s Any other program will do too.", protocol.Quote(w.Agent), protocol.Suggest(w.Agent, clients.Names()))
		}
	}
	for _, name := range []string{constitutionFile, rolePromptFile(w.Role)} {
		if _, err := os.Stat(configPath(root, name)); known && err != nil {
			faults.Add(w.Line, "%s needs the prompt %s/%s; write that file.", w.Agent, project.ConfigDir, name)
		}
	}
}

// findProgram resolves a path from dir, and a bare name on the PATH that agents
// get, where the helpers come first.
func findProgram(dir, name string) (string, error) {
	if name == binaryName {
		return cli.Self()
	} else if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	return exec.LookPath(name)
}

func (plan *Plan) checkRepository() (err error) {
	const firstCommit = "git add -A && git commit --allow-empty -m 'First commit'"
	repo := gitcli.Repo{Dir: plan.Root}
	plan.layout, err = repo.Layout()
	if failed, ok := errors.AsType[*gitcli.Error](err); ok && strings.Contains(failed.Output, "not a git repository") {
		return fmt.Errorf("%s is not a git repository.\nRun: git init && %s", plan.Root, firstCommit)
	} else if err != nil {
		return err
	}
	if plan.layout.Top != plan.Root {
		return fmt.Errorf("%s/ must be at the top of the repository, %s; move it there", project.ConfigDir, plan.layout.Top)
	}
	if _, err := repo.Commit("HEAD"); errors.Is(err, gitcli.ErrMissing) {
		return fmt.Errorf("the repository has no commit yet for the roles' branches to start from.\nRun: %s", firstCommit)
	}
	for _, worktree := range plan.Worktrees() {
		if err := plan.CheckLink(worktree); err != nil {
			return err
		}
	}
	return nil
}
