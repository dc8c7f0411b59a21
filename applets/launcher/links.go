package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

const (
	binaryName = "swarmbox"
	daemonLink = "handoffd"
)

// agentHelpers are the commands that one hop needs.
func agentHelpers() []string {
	return []string{"swarm_handoff.sh", "ready_for_next.sh", "ready_for_next_task.sh", "ready_for_next_batch.sh",
		"done_with_current.sh", "done_with_current_task.sh", "done_with_current_batch.sh", "merge_and_process", "merge_and_process.sh"}
}

func linkNames() []string { return append(agentHelpers(), daemonLink, "stop_handoff_daemon.sh") }

// helperDir is first on the PATH of the agents in a worktree.
func helperDir(worktree string) string { return filepath.Join(worktree, project.RuntimeDir, "bin") }

// Install is `swarmbox install`.
func Install(env *cli.Env) error {
	flags := env.Flags()
	force := flags.Bool("force", false, "")
	operands, err := flags.Operands(1, 1)
	if err != nil {
		return err
	}
	self, err := cli.Self()
	if err != nil {
		return err
	}
	dir, names := env.Abs(operands[0]), linkNames()
	// SwarmForge's launcher starts the daemon by this name, and runs the other
	// .bb files with Babashka.
	if _, err := os.Lstat(filepath.Join(dir, daemonLink+".bb")); err == nil && *force {
		names = append(names, daemonLink+".bb")
	}
	var others []string
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && (info.IsDir() || !*force && !isOurs(path, self)) {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		return cli.Failf("Nothing was changed: %s already has %s.\n`swarmbox install --force` replaces files (but no folder).", dir, strings.Join(others, ", "))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	} else if err := link(dir, ".", self, names); err != nil {
		return err
	}
	env.Sayf("Linked %s in %s to %s.", cli.Count(len(names), "name"), dir, self)
	return hide(env, dir, names)
}

// isOurs recognises a link to this binary, or to one in an earlier place.
func isOurs(path, self string) bool {
	target, _ := os.Readlink(path)
	return filepath.Base(target) == binaryName || project.SameFile(path, self)
}

// link points names at the binary, in the folder dir below top. No link that an
// agent has planted leads it out of top. Each name is swapped in by a rename,
// since a running agent may call it at any moment.
func link(top, dir, self string, names []string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	target := self
	if project.SameFile(filepath.Join(top, dir), filepath.Dir(self)) {
		target = filepath.Base(self) // the folder can then be moved or copied whole
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if old, err := root.Readlink(path); old == target || err != nil && project.SameFile(filepath.Join(top, path), self) {
			continue
		}
		err := root.Symlink(target, path)
		if tmp := filepath.Join(dir, "."+name+".new"); errors.Is(err, fs.ErrExist) {
			_ = root.Remove(tmp) // left by a killed call, if it is there
			if err = root.Symlink(target, tmp); err == nil {
				err = root.Rename(tmp, path)
			}
		}
		if err != nil {
			return fmt.Errorf("in %s: %w", top, err)
		}
	}
	return nil
}

// hide keeps links that are made inside a repository out of its commits.
func hide(env *cli.Env, dir string, names []string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	repo := gitcli.Repo{Dir: dir}
	layout, err := repo.Layout()
	if err != nil {
		return nil // no repository, or no git to commit them with
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = strings.TrimPrefix(filepath.Join(dir, name), layout.Top+"/")
	}
	if tracked, _ := repo.Tracked(names...); len(tracked) > 0 {
		env.Warnf("git tracks %s here, so the links show as changes that an agent could commit.\n"+
			"Untrack them in that folder, and commit: git rm --cached %s", cli.Count(len(tracked), "file"), strings.Join(tracked, " "))
	}
	return layout.Exclude(paths...)
}

// LinkHelpers points a worktree's helper names at this binary.
func LinkHelpers(worktree string) error { return linkAll(worktree, helperDir(worktree)) }

func linkAll(worktree, dir string) error {
	self, err := cli.Self()
	if err != nil {
		return err
	}
	return link(worktree, strings.TrimPrefix(dir, worktree+"/"), self, append(linkNames(), binaryName))
}

// BrokenLinks returns the helper names that no longer work in a worktree. One
// that another launcher set up has no folder of them, and none to break.
func BrokenLinks(worktree string) (names []string) {
	if _, err := os.Stat(helperDir(worktree)); err != nil {
		return nil
	}
	for _, name := range linkNames() {
		if info, err := os.Stat(filepath.Join(helperDir(worktree), name)); err != nil || info.Mode()&0o111 == 0 {
			names = append(names, name)
		}
	}
	return names
}
