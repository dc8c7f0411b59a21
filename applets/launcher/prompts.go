package launcher

import (
	"errors"
	"io/fs"
	"os"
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

// The prompts reach a worktree as a copy under its runtime folder. At their own
// paths they would be missing until committed, and as untracked files there
// they would break the merge that brings them.
const (
	promptsDir = project.RuntimeDir + "/prompts"
	draftsDir  = project.RuntimeDir + "/drafts"
)

// readPrompts returns the files under swarmforge/ that an agent may be sent to
// read, by the paths that their copies have in a worktree.
func readPrompts(root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	// The slash follows a swarmforge that is itself a link.
	return files, filepath.WalkDir(configPath(root, "")+"/", func(path string, _ fs.DirEntry, err error) error {
		info, statErr := os.Stat(path)
		if err != nil || statErr != nil || !info.Mode().IsRegular() {
			return err
		}
		isScript := info.Mode()&0o111 != 0 && filepath.Ext(path) != ".prompt" && filepath.Ext(path) != ".md"
		if !isScript && info.Size() <= protocol.MaxConfig {
			files[promptsDir+strings.TrimPrefix(path, root)], err = os.ReadFile(path)
		}
		return err
	})
}

// writeFiles writes files by their paths from a worktree, and removes any others
// below the folder that they replace, if one is named. It follows no link that an
// agent has planted to lead out of the worktree.
func writeFiles(worktree string, files map[string][]byte, replaced string) error {
	root, err := os.OpenRoot(worktree)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range files {
		if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
			if old, err := root.ReadFile(name); err == nil && slices.Equal(old, data) {
				continue
			}
		}
		if err := errors.Join(root.RemoveAll(name), root.MkdirAll(filepath.Dir(name), 0o777), root.WriteFile(name, data, 0o666)); err != nil {
			return err
		}
	}
	if replaced == "" {
		return nil
	}
	return fs.WalkDir(root.FS(), replaced, func(name string, entry fs.DirEntry, err error) error {
		if _, wanted := files[name]; err == nil && !wanted && !entry.IsDir() {
			return root.Remove(name)
		}
		return err
	})
}

// promptBase returns the folder, from a role's worktree, that holds swarmforge/.
func promptBase(role config.Role) string {
	if role.InRoot() {
		return ""
	}
	return promptsDir + "/"
}

func firstMessage(role config.Role) string {
	dir := promptBase(role) + project.ConfigDir + "/"
	text := "You are the " + role.Name + " of a swarm. Read " + dir + constitutionFile + " and " + dir + rolePromptFile(role.Name) +
		", with every file that they refer to, and follow them."
	if !role.InRoot() {
		text += " Where they name a path under " + project.ConfigDir + "/, the current file is under " + dir + "."
	}
	return text + " Then run ready_for_next.sh and act on what it prints."
}

// agentEnvironment returns the variables of a program that works as a role.
func agentEnvironment(env *cli.Env, role config.Role, helpers string) []string {
	path := helpers + string(filepath.ListSeparator) + env.Getenv("PATH")
	// The root is found from the worktree, also where a container has moved it.
	variables := slices.DeleteFunc(gitcli.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == cli.RootVariable || name == cli.RoleVariable || name == "PATH" || name == "PWD"
	})
	return append(variables, cli.RoleVariable+"="+role.Name, "PATH="+path, "PWD="+role.Path)
}

// agentCommand returns what to run for a role, after writing the files that a
// known client is pointed to.
func agentCommand(env *cli.Env, role config.Role, extra []string) (args, variables []string, err error) {
	variables = agentEnvironment(env, role, helperDir(role.Path))
	client, known := clients.Lookup(role.Agent)
	if !known {
		return append([]string{role.Agent}, extra...), variables, nil
	}
	layout, err := gitcli.Repo{Dir: role.Path}.Layout()
	if err != nil {
		return nil, nil, err
	}
	launch := clients.Launch{Role: role.Name, Display: role.Display, Worktree: role.Path,
		GitDir: layout.GitDir, GitCommonDir: layout.Common, Helpers: agentHelpers(),
		Prompt: firstMessage(role), PromptFile: filepath.Join(role.Path, promptsDir, role.Name+".md"), Extra: extra}
	files := map[string][]byte{promptsDir + "/" + role.Name + ".md": []byte(launch.Prompt + "\n")}
	for file, content := range client.Files(launch) {
		files[strings.TrimPrefix(file, role.Path+"/")] = []byte(content)
	}
	args, more := client.Command(launch)
	return args, append(variables, more...), writeFiles(role.Path, files, "")
}
