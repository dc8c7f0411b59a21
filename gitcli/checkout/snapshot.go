package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
)

// A Snapshot is a worktree as someone left it.
type Snapshot struct {
	Head string `json:"head"`
	// Files is a commit on Head of all that was uncommitted, if anything was.
	Files string `json:"files,omitempty"`
	// State is git's own record of what was staged, and of an operation in progress.
	State map[string][]byte `json:"state,omitempty"`
	// Submodules has those with uncommitted files, by path. Each keeps its own backup.
	Submodules map[string]Snapshot `json:"submodules,omitempty"`
}

// Save makes a snapshot, with the ignored files that stand in the way of the
// commit to come. It changes neither the worktree nor its index.
func (w *Worktree) Save(c Contents, next string) (s Snapshot, err error) {
	s = Snapshot{Head: c.Head, Submodules: map[string]Snapshot{}}
	for _, path := range c.edited {
		err := w.inSubmodule(path, func(inner *Worktree, c Contents) error {
			saved, err := inner.Save(c, c.Head)
			if err != nil {
				return err
			}
			s.Submodules[path] = saved
			return inner.repo.SetRef("refs/swarmbox/backup/"+saved.Commit(), saved.Commit())
		})
		if err != nil {
			return s, err
		}
	}
	if c.staged || len(c.open) > 0 {
		if s.State, err = w.readState(append(c.open, "index")); err != nil {
			return s, err
		}
	}
	// A big file would go into a pack, which a sandbox may forbid.
	r := w.repo.With("-c", "core.safecrlf=false", "-c", "core.splitIndex=false", "-c", "core.bigFileThreshold=1000g")
	r.Index = filepath.Join(w.gitDir, "swarmbox-index")
	// git replaces an index and never writes into one, so a link serves as a copy.
	// Without one, git reads every file again.
	_ = os.Remove(r.Index + ".lock")
	_ = os.Remove(r.Index)
	defer os.Remove(r.Index)
	if os.Link(filepath.Join(w.gitDir, "index"), r.Index) != nil {
		_ = r.Do("read-tree", "HEAD") // there may be no commit yet
	}
	parents := strings.Fields(c.Head)
	for _, name := range []string{"MERGE_HEAD", "MERGE_AUTOSTASH", "rebase-merge/orig-head", "rebase-merge/autostash",
		"rebase-apply/orig-head", "rebase-apply/autostash"} {
		parents = append(parents, strings.Fields(string(s.State[name]))...)
	}
	if c.staged {
		// It fails if there are conflicts, whose sides are in the other parents.
		if staged, err := commitIndex(r, "Save staged work", parents); err == nil {
			parents = append(parents, staged)
		}
	}
	add := []string{"add", "--all", "--", "."}
	for _, nested := range c.Nested {
		add = append(add, ":(exclude,literal)"+nested)
	}
	if err := r.Do(add...); err != nil {
		return s, err
	}
	ignored, err := addInTheWay(r, next, c.Nested)
	if err != nil || c.Clean() && !ignored {
		return s, err
	}
	s.Files, err = commitIndex(r, "Save uncommitted work", parents)
	return s, err
}

// addInTheWay stages the untracked files that a commit's would replace.
func addInTheWay(r gitcli.Repo, commit string, except []string) (found bool, err error) {
	added, err := r.List("diff-index", "--cached", "--name-only", "--diff-filter=DT", "-z", commit, "--")
	if err != nil {
		return false, err
	}
	tracked, err := r.List("ls-files", "-z")
	files := slices.DeleteFunc(update{repo: r, tracked: tracked, added: added}.untracked(), func(file string) bool {
		return slices.ContainsFunc(except, func(dir string) bool { return strings.HasPrefix(file, dir) })
	})
	if len(files) == 0 || err != nil {
		return false, err
	}
	_, err = r.Run(gitcli.JoinNUL(files), "update-index", "--add", "--replace", "-z", "--stdin")
	return true, err
}

// commitIndex makes a backup.
func commitIndex(r gitcli.Repo, message string, parents []string) (string, error) {
	tree, err := r.Run("", "write-tree")
	if err != nil {
		return "", err
	}
	return r.CommitUnsigned(tree, message, parents...)
}

func (w *Worktree) readState(names []string) (map[string][]byte, error) {
	state, dir := map[string][]byte{}, os.DirFS(w.gitDir)
	for _, name := range names {
		err := fs.WalkDir(dir, name, func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				state[file], err = fs.ReadFile(dir, file)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return state, nil
}

// Reopen follows a move to a snapshot's Commit. It makes uncommitted again what
// was, and lets an operation that was in progress go on.
func (w *Worktree) Reopen(s Snapshot) error {
	if s.Files == "" || s.Head == "" {
		return nil
	}
	for path, saved := range s.Submodules {
		err := w.inSubmodule(path, func(inner *Worktree, _ Contents) error {
			if err := inner.checkout("--force", saved.Commit()); err != nil {
				return err
			}
			return inner.Reopen(saved)
		})
		if err != nil {
			return err
		}
	}
	if err := w.repo.Do("reset", "--quiet", "--no-recurse-submodules", s.Head, "--"); err != nil {
		return err
	}
	dir, err := os.OpenRoot(w.gitDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	const tmp = "swarmbox-state"
	for name, data := range s.State {
		err := errors.Join(dir.MkdirAll(filepath.Dir(name), 0o777), dir.WriteFile(tmp, data, 0o666))
		if err == nil {
			err = dir.Rename(tmp, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Keep points a new ref at a commit. Where the shared refs are read-only, it
// makes one of the worktree's own, and reports that ShareRef is still due.
func (w *Worktree) Keep(ref, commit string) (shared bool, err error) {
	if w.repo.SetRef(ref, commit) == nil {
		return true, nil
	}
	return false, w.repo.SetRef(ownRef(ref), commit)
}

func ownRef(ref string) string { return "refs/worktree/" + strings.TrimPrefix(ref, "refs/") }

// ShareRef finishes a Keep from another checkout. worktree is the name of the
// folder in which the repository has that one's state.
func ShareRef(r gitcli.Repo, worktree, ref, commit string) error {
	if err := r.SetRef(ref, commit); err != nil {
		return err
	}
	layout, err := r.Layout()
	if err != nil {
		return err
	}
	// git refuses to delete another worktree's ref. If it stays, a second name does no harm.
	if own, err := os.OpenRoot(filepath.Join(layout.Common, "worktrees", worktree)); err == nil {
		_ = own.Remove(ownRef(ref))
		own.Close()
	}
	return nil
}
