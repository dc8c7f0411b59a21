package setup

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

// readyFile holds the command that a worktree was set up with. It lies in the
// worktree's git folder, so that it goes when the worktree is made anew.
const readyFile = "swarmbox-ready"

// isReady reports whether ReadyWorktree has succeeded in a worktree, with this command.
func isReady(worktree, command string) bool {
	gitDir := project.GitLink(worktree)
	done, err := project.ReadConfig(filepath.Join(gitDir, readyFile))
	return gitDir != "" && err == nil && string(done) == command+"\n"
}

// ReadyWorktree gives a worktree its submodules and the root's included files, and
// runs the setting `setup` in it, if command is not "". Once all that has
// succeeded it does nothing, until the command changes. What the command prints
// goes to output.
func ReadyWorktree(ctx context.Context, root string, worktree gitcli.Repo, command string, output io.Writer) error {
	gitDir := project.GitLink(worktree.Dir)
	if worktree.Dir == root || gitDir == "" || isReady(worktree.Dir, command) {
		return nil
	}
	if err := worktree.UpdateSubmodules(); err != nil {
		return fmt.Errorf("%s: %w", worktree.Dir, workspace.SubmoduleFailure(err, root))
	}
	if err := copyIncluded(root, worktree, output); err != nil {
		return fmt.Errorf("cannot copy what .worktreeinclude names to %s: %w", worktree.Dir, err)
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
	cmd := exec.Command("sh", "-c", command)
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
	return fmt.Errorf("`setup %s` failed in %s (%w).\nMend it; the next start runs it again",
		command, worktree.Dir, err)
}

func copyIncluded(root string, worktree gitcli.Repo, output io.Writer) error {
	files, err := workspace.Included(root)
	if err != nil {
		return err
	}
	// A secret that only an uncommitted .gitignore hides would be in the agent's next commit.
	hidden, err := worktree.Ignored(files)
	if err != nil {
		return err
	}
	if len(hidden) < len(files) {
		fmt.Fprintf(output, "%s lacks %d of the files that .worktreeinclude names, "+
			"since its own .gitignore does not hide them.\n", worktree.Dir, len(files)-len(hidden))
	}
	return workspace.CopyIncluded(root, worktree.Dir, hidden)
}
