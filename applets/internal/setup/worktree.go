package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"swarmbox/applets/internal/process"
	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

const (
	// includeFile, in the root, names the ignored files that worktrees need.
	includeFile = ".worktreeinclude"
	// readyFile holds the command that a worktree was set up with. It lies in the
	// worktree's git folder, so that it goes when the worktree is made anew.
	readyFile = "swarmbox-ready"
)

// IsReady reports whether ReadyWorktree has succeeded in a worktree, with this command.
func IsReady(worktree, command string) bool {
	gitDir := project.GitLink(worktree)
	done, err := project.ReadConfig(filepath.Join(gitDir, readyFile))
	return gitDir != "" && err == nil && string(done) == command+"\n"
}

// ReadyWorktree gives a worktree its submodules and the root's included files, and
// runs the setting `setup` in it, if command is not "". Once all that has
// succeeded it does nothing, until the command changes. What the command prints
// goes to output. A worktree that holds more than the branch's files needs a Sandbox.
func ReadyWorktree(ctx context.Context, root string, worktree gitcli.Repo, command string, output io.Writer) error {
	gitDir := project.GitLink(worktree.Dir)
	if worktree.Dir == root || gitDir == "" || IsReady(worktree.Dir, command) {
		return nil
	}
	if err := worktree.UpdateSubmodules(); err != nil {
		return fmt.Errorf("cannot get the submodules of %s: %w\n"+
			"Run `git submodule update --init` in %s, or leave one out with `git config submodule.NAME.update none`",
			worktree.Dir, err, root)
	}
	if err := copyIncluded(root, worktree, output); err != nil {
		return fmt.Errorf("cannot copy what %s names to %s: %w", includeFile, worktree.Dir, err)
	}
	if command != "" {
		if err := runSetup(ctx, worktree, command, output); err != nil {
			return err
		}
	}
	dir, err := os.OpenRoot(gitDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return Files{readyFile: []byte(command + "\n")}.write(dir)
}

func runSetup(ctx context.Context, worktree gitcli.Repo, command string, output io.Writer) error {
	fmt.Fprintf(output, "Setting up %s: %s\n", worktree.Dir, command)
	args := slices.Concat(worktree.Sandbox, []string{"sh", "-c", command})
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = worktree.Dir
	cmd.Env = append(gitcli.Environ(), "PWD="+worktree.Dir)
	cmd.Stdout, cmd.Stderr = output, output
	status, err := process.RunGroup(ctx, cmd)
	if err == nil && process.ExitCode(status) != 0 {
		err = fmt.Errorf("exit status %d", process.ExitCode(status))
	}
	if err == nil {
		return nil
	}
	remedy := "Mend it; the next start runs it again"
	if worktree.Sandbox != nil {
		remedy += ".\nIt ran in a sandbox, since an agent has worked there. " +
			"For the network, set `confine writes` this once"
	}
	return fmt.Errorf("`setup %s` failed in %s (%w).\n%s", command, worktree.Dir, err, remedy)
}

func copyIncluded(root string, worktree gitcli.Repo, output io.Writer) error {
	if !project.Exists(filepath.Join(root, includeFile)) {
		return nil
	}
	source := gitcli.Repo{Dir: root}
	files, err := source.Matching(includeFile)
	if err != nil {
		return err
	}
	files, err = source.Ignored(slices.DeleteFunc(files, func(file string) bool {
		return project.Inside(file, project.RuntimeDir) || project.Inside(file, project.WorktreesDir)
	}))
	if err != nil {
		return err
	}
	// A secret that only an uncommitted .gitignore hides would be in the agent's next commit.
	hidden, err := worktree.Ignored(files)
	if err != nil {
		return err
	}
	if len(hidden) < len(files) {
		fmt.Fprintf(output, "%s lacks %d of the files that %s names, since its own .gitignore does not hide them.\n",
			worktree.Dir, len(files)-len(hidden), includeFile)
	}
	top, err := os.OpenRoot(worktree.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	for _, file := range hidden {
		if err := copyMissing(filepath.Join(root, file), top, file); err != nil {
			return err
		}
	}
	return nil
}

// copyMissing copies a file or a link, unless the worktree has one of that name.
func copyMissing(source string, top *os.Root, name string) error {
	if _, err := top.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	info, err := os.Lstat(source)
	if err != nil || info.IsDir() { // git lists a repository as one folder
		return err
	}
	// By a rename, so that half a copy is never taken for the file.
	partial := name + ".swarmbox-partial"
	if err := errors.Join(top.MkdirAll(filepath.Dir(name), 0o777), top.RemoveAll(partial)); err != nil {
		return err
	}
	if target, err := os.Readlink(source); err == nil {
		// A relative link that leads out of the project would miss from here.
		if !filepath.IsAbs(target) && !filepath.IsLocal(filepath.Join(filepath.Dir(name), target)) {
			target = filepath.Join(filepath.Dir(source), target)
		}
		return top.Symlink(target, name)
	}
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := top.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Close()); err != nil {
		return err
	}
	return top.Rename(partial, name)
}
