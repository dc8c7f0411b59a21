package checkout

import (
	"errors"
	"os"
	"path/filepath"

	"swarmbox/gitcli"
)

// A Scratch is a detached worktree that only its owner runs git in, and whose files
// are of no value. Its folder's name must be unique in the repository.
type Scratch struct {
	Dir    string
	repo   gitcli.Repo
	gitDir string
}

// Scratch names such a worktree, which need not exist.
func (m *Mover) Scratch(dir string) Scratch {
	gitDir := filepath.Join(m.layout.Common, "worktrees", filepath.Base(dir))
	return Scratch{dir, gitcli.Repo{Dir: m.repo.Dir}.WithoutHooks(), gitDir}
}

// Remove deletes the worktree, in whatever state a crash has left it.
func (s Scratch) Remove() error {
	// Go's module cache, for one, has read-only folders.
	_ = filepath.WalkDir(s.Dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // or else the removal says why
		}
		return nil
	})
	return errors.Join(os.RemoveAll(s.gitDir), os.RemoveAll(s.Dir))
}

// Create makes the worktree anew, at a commit.
func (s Scratch) Create(commit string) error {
	if err := s.Remove(); err != nil {
		return err
	}
	if err := s.repo.Do("worktree", "add", "--quiet", "--detach", "--no-checkout", s.Dir, commit); err != nil {
		return err
	}
	// It would otherwise be as sparse as the checkout that it was made from.
	if err := os.RemoveAll(filepath.Join(s.gitDir, "info", "sparse-checkout")); err != nil {
		return err
	}
	return s.Reset(commit, nil)
}

// Reset leaves the files of a commit and the ignored ones, and no others. sandbox is
// as in a Repo.
func (s Scratch) Reset(commit string, sandbox []string) error {
	if err := ClearLocks(s.gitDir); err != nil {
		return err
	}
	// What ran there may have pointed .git at a repository with settings of its own.
	link := filepath.Join(s.Dir, ".git")
	if pointer := "gitdir: " + s.gitDir + "\n"; readSmall(link) != pointer {
		if err := errors.Join(os.RemoveAll(link), os.WriteFile(link, []byte(pointer), 0o666)); err != nil {
			return err
		}
	}
	r := s.repo.With("--git-dir="+s.gitDir, "--work-tree=.", "-c", "core.sparseCheckout=false")
	r.Dir = s.Dir
	r.Sandbox = sandbox
	if err := r.Do("checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", commit, "--"); err != nil {
		return err
	}
	return r.Do("clean", "--quiet", "-ffd")
}
