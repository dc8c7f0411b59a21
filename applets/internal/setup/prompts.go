package setup

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// The prompts reach a worktree as a copy under its runtime folder. At their own
// paths they would be missing until committed, and as untracked files there
// they would break the merge that brings them.
const promptsDir = project.RuntimeDir + "/prompts"

// DraftsDir is where, in its worktree, an agent is told to write its drafts.
const DraftsDir = project.RuntimeDir + "/drafts"

// Files are contents by their paths from the top of a worktree.
type Files map[string][]byte

// ReadPrompts returns the files under swarmforge/ that an agent may be sent to
// read, by the paths that their copies have.
func ReadPrompts(root string) (Files, error) {
	files := Files{}
	// The slash follows a swarmforge that is itself a link.
	err := filepath.WalkDir(ConfigPath(root, "")+"/", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && isPrompt(path) {
			files[promptsDir+strings.TrimPrefix(path, root)], err = os.ReadFile(path)
		}
		return err
	})
	return files, err
}

func isPrompt(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > protocol.MaxConfig {
		return false
	}
	isExecutable := info.Mode()&0o111 != 0
	return !isExecutable || slices.Contains([]string{".prompt", ".md", ".conf"}, filepath.Ext(path))
}

// CopyPrompts makes a worktree's copy of the prompts the same as the given ones.
func CopyPrompts(worktree string, prompts Files) error {
	return prompts.mirror(worktree, ConfigPath(promptsDir, ""))
}

// CopyPublishedPrompts is CopyPrompts for those that `up` or `prepare` last read.
func CopyPublishedPrompts(root, to string) error {
	prompts, err := ReadPrompts(queue.Path(root, publishedDir))
	if err != nil {
		return err
	}
	return CopyPrompts(to, prompts)
}

// write follows no link that an agent has planted to lead out of the worktree.
func (files Files) write(top *os.Root) error {
	for name, data := range files {
		if holds(top, name, data) {
			continue
		}
		err := errors.Join(
			top.RemoveAll(name),
			top.MkdirAll(filepath.Dir(name), 0o777),
			top.WriteFile(name, data, 0o666))
		if err != nil {
			return err
		}
	}
	return nil
}

func holds(top *os.Root, name string, data []byte) bool {
	if info, err := top.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	old, err := top.ReadFile(name)
	return err == nil && slices.Equal(old, data)
}

// introduction names a role's prompts, for a client whose user has displaced our
// instructions, and for the files that they refer to.
func introduction(role config.Role) string {
	dir, whereCopies := project.ConfigDir+"/", ""
	if strings.Contains(role.Path, "/"+project.RolesDir+"/") {
		return "You are the " + protocol.RoleOf(role.Name) + " of a swarm. If your prompts refer to a file under " + dir +
			", read it under " + path.Join(".git", workspace.OwnDir, promptsDir, dir) + "/."
	}
	if !role.InRoot() {
		whereCopies = " Where they name a path under " + dir +
			", the current file is under " + promptsDir + "/" + dir + "."
		dir = promptsDir + "/" + dir
	}
	return "You are the " + protocol.RoleOf(role.Name) + " of a swarm. Follow " + dir + ConstitutionFile + " and " +
		dir + RolePromptFile(role.Name) + ", whose text is in your instructions, and every file that they refer to." +
		whereCopies
}

// howToHandOn is for SwarmForge's own packs, whose prompts leave this to its launcher.
const howToHandOn = " Unless you are told another way to hand work on: commit it, write a draft in " + DraftsDir +
	" with the lines `type: git_handoff`, `to: ROLE`, `priority: 50`, `task: NAME` and `commit: TEN-HEX-DIGITS`," +
	" and run swarm_handoff.sh on that file."

const headlessRules = "You are running headless, for this one piece of work. " +
	"It has been accepted for you, so do not run ready_for_next.sh.\n" +
	"Do it, end it as TO_END says if it has that, and exit. Nobody reads your output or answers it.\n" +
	"If you cannot do the work, run: done_with_current.sh --fail 'the reason'\n"

// HeadlessPrompt is what a headless command reads before its work. A known client
// needs none: HeadlessCommand puts it in its instructions.
func HeadlessPrompt(root string, role config.Role) (string, error) {
	text, err := promptText(root, role)
	return "You are the " + protocol.RoleOf(role.Name) + " of a swarm.\n\n" + text + headlessRules + "\n", err
}

// promptText returns the constitution and the role's prompt. Where the root is out
// of reach, and so "", the worktree's copy serves.
func promptText(root string, role config.Role) (text string, err error) {
	read := readInForce
	if root == "" {
		root, read = filepath.Join(role.Path, promptsDir), readEdited
	}
	for _, name := range []string{ConstitutionFile, RolePromptFile(role.Name)} {
		data, err := read(root, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return "", err
		}
		text += strings.TrimRight(string(data), "\n") + "\n\n"
	}
	return text, nil
}
