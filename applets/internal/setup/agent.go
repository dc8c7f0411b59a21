package setup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// AgentCommand returns what to run for one of the plan's roles, after writing the
// files that a known client is pointed to.
func (plan *Plan) AgentCommand(role config.Role) (args, variables []string, err error) {
	variables, err = AgentEnvironment(role.Name, Links{Root: plan.Root, Worktree: role.Path})
	if err != nil {
		return nil, nil, err
	}
	extra := plan.window(role.Name).Args
	client, known := clients.Lookup(role.Agent)
	if !known {
		return append([]string{role.Agent}, extra...), variables, nil
	}
	layout, err := gitcli.Repo{Dir: role.Path}.Layout()
	if err != nil {
		return nil, nil, err
	}
	promptFile := promptsDir + "/" + role.Name + ".md"
	launch := clients.Launch{
		Role: role.Name, Display: role.Display, Worktree: role.Path,
		GitDir: layout.GitDir, GitCommonDir: layout.Common,
		Prompt: firstMessage(role), PromptFile: filepath.Join(role.Path, promptFile),
		Helpers: agentHelpers(), Extra: extra,
	}
	files := Files{promptFile: []byte(launch.Prompt + "\n")}
	for file, content := range client.Files(launch) {
		files[strings.TrimPrefix(file, role.Path+"/")] = []byte(content)
	}
	top, err := os.OpenRoot(role.Path)
	if err != nil {
		return nil, nil, err
	}
	defer top.Close()
	args, more := client.Command(launch)
	return args, append(variables, more...), files.write(top)
}

// AgentEnvironment returns the variables of a program that works as a role, after
// making its links.
func AgentEnvironment(role string, links Links) ([]string, error) {
	helpers, err := links.Make()
	if err != nil {
		return nil, err
	}
	path, _ := SplitPath(links.Root, links.Worktree)
	// The root is found from the worktree, also where a container has moved it.
	replaced := []string{cli.RootVariable, cli.RoleVariable, cli.WorkerVariable, "PATH", "PWD"}
	variables := slices.DeleteFunc(gitcli.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(replaced, name)
	})
	role, n := protocol.SplitWorker(role)
	return append(variables,
		cli.RoleVariable+"="+role,
		cli.WorkerVariable+"="+strconv.Itoa(n),
		"PATH="+strings.Join(slices.Insert(path, 0, helpers), string(filepath.ListSeparator)),
		"PWD="+links.Worktree), nil
}

// SplitPath sorts the folders on PATH into those that agents get, and those that
// they could write to: relative ones, and those in the project or the temporary
// folder. A client would run a `git` planted there outside its sandbox.
func SplitPath(worktrees ...string) (safe, writable []string) {
	open := append([]string{"/tmp", os.TempDir()}, worktrees...)
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || within(dir, open...) {
			writable = append(writable, dir)
		} else {
			safe = append(safe, dir)
		}
	}
	return safe, writable
}

// within reports whether a path lies in one of the folders, as it is written or by
// way of a link. It need not exist.
func within(path string, folders ...string) bool {
	for at := filepath.Clean(path); at != filepath.Dir(at); at = filepath.Dir(at) {
		resolved, _ := filepath.EvalSymlinks(at)
		for _, folder := range folders {
			top, err := filepath.EvalSymlinks(folder)
			if folder != "" && err == nil && project.Inside(resolved, top) {
				return true
			}
		}
	}
	return false
}
