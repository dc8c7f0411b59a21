package checkout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
)

// A Worktree is what a checkout held when it was looked at. No agent may be at work there.
type Worktree struct {
	Ignored    []string // files and whole folders
	Nested     []string // repositories that are no submodules, of which git can save nothing
	Submodules []string // those that are checked out
	GitDir     string

	repo      gitcli.Repo
	head      string // "" on a branch that has no commit yet
	changed   bool
	staged    bool
	conflicts bool
	open      []string // the files of an operation in progress
}

// operationFiles are how git remembers a merge, a rebase and the like.
var operationFiles = []string{
	"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
	"rebase-merge", "rebase-apply", "sequencer", "BISECT_START", "BISECT_LOG", "BISECT_TERMS", "BISECT_NAMES",
}

// Look changes nothing. Neither it nor Save runs a git in a submodule, whose settings an agent
// in a sandbox could write.
func Look(r gitcli.Repo) (*Worktree, error) {
	layout, err := r.Layout()
	if err != nil {
		return nil, err
	}
	w := &Worktree{repo: r.WithoutHooks(), GitDir: layout.GitDir}
	staged, err := w.repo.List("ls-files", "--stage", "-z")
	if err != nil {
		return nil, err
	}
	for _, entry := range staged {
		mode, path, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(mode, "160000") && exists(filepath.Join(r.Dir, path, ".git")) {
			w.Submodules = append(w.Submodules, path)
		}
	}
	entries, err := w.repo.List("--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind",
		"--no-renames", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty", "-z")
	for _, entry := range entries {
		kind, rest, _ := strings.Cut(entry, " ")
		switch header, value, _ := strings.Cut(rest, " "); {
		case kind == "#" && header == "branch.oid" && value != "(initial)":
			w.head = value
		case kind == "#": // the other headers
		case kind == "!":
			w.Ignored = append(w.Ignored, rest)
		case kind == "?" && strings.HasSuffix(rest, "/"):
			w.Nested = append(w.Nested, rest)
		default:
			w.changed = true
			w.conflicts = w.conflicts || kind == "u"
			w.staged = w.staged || kind != "?" && rest[0] != '.'
		}
	}
	w.open = slices.DeleteFunc(slices.Clone(operationFiles), func(name string) bool {
		return !exists(filepath.Join(w.GitDir, name))
	})
	return w, err
}

// A Snapshot is a worktree as someone left it.
type Snapshot struct {
	Head string `json:"head"`
	// Files is a commit on Head of all that was uncommitted, if anything was.
	Files string `json:"files,omitempty"`
	// State is git's own record of what was staged, and of an operation in progress.
	State map[string][]byte `json:"state,omitempty"`
}

// Commit returns the commit that keeps all of a snapshot reachable.
func (s Snapshot) Commit() string { return cmp.Or(s.Files, s.Head) }

// Save makes a snapshot, with the ignored files that stand in the way of the
// commit to come. It changes neither the worktree nor its index.
func (w *Worktree) Save(next string) (s Snapshot, err error) {
	s.Head = w.head
	if w.staged || len(w.open) > 0 {
		if s.State, err = w.readState(append(w.open, "index")); err != nil {
			return s, err
		}
	}
	// In a sparse checkout, git would refuse new files outside its folders, and 2.39 crashes after `git add -N`.
	r := w.repo.With("-c", "core.safecrlf=false", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
	r.Index = filepath.Join(w.GitDir, "swarmbox-index")
	_ = os.Remove(r.Index + ".lock")
	_ = os.Remove(r.Index)
	defer os.Remove(r.Index)
	// The copy keeps the index's time, by which git knows the files that it must read again.
	if index := filepath.Join(w.GitDir, "index"); exists(index) {
		if out, err := exec.Command("cp", "-p", index, r.Index).CombinedOutput(); err != nil {
			return s, fmt.Errorf("cannot copy %s: %w: %s", index, err, out)
		}
	}
	parents := strings.Fields(w.head)
	for _, name := range []string{"MERGE_HEAD", "MERGE_AUTOSTASH", "rebase-merge/orig-head", "rebase-merge/autostash",
		"rebase-apply/orig-head", "rebase-apply/autostash"} {
		parents = append(parents, strings.Fields(string(s.State[name]))...)
	}
	// No commit can hold conflicts, whose sides are in the other parents.
	if w.staged && !w.conflicts {
		staged, err := commitIndex(r, "Save staged work", parents)
		if err != nil {
			return s, err
		}
		parents = append(parents, staged)
	}
	add := []string{"add", "--all", "--", "."}
	for _, nested := range slices.Concat(w.Nested, w.Submodules) {
		add = append(add, ":(exclude,literal)"+nested)
	}
	if err := r.Do(add...); err != nil {
		return s, err
	}
	ignored, err := addInTheWay(r, next, w.Nested)
	if err != nil || !w.changed && len(w.open) == 0 && !ignored {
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
	state, dir := map[string][]byte{}, os.DirFS(w.GitDir)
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

// TakeIndex takes the index out of a snapshot's State, and returns it as `git ls-files --stage -z`
// lists it. The file itself may be split or sparse, and then serves in no other checkout.
func (w *Worktree) TakeIndex(s Snapshot) ([]byte, error) {
	if s.State["index"] == nil {
		return nil, nil
	}
	r := w.repo
	r.Index = filepath.Join(w.GitDir, "swarmbox-index")
	defer os.Remove(r.Index)
	if err := os.WriteFile(r.Index, s.State["index"], 0o666); err != nil {
		return nil, err
	}
	delete(s.State, "index")
	listing, err := r.Run("", "ls-files", "--stage", "-z")
	return []byte(listing), err
}

// Reset moves the worktree to a commit, and onto a branch there if one is named. First it
// hands keep a commit of all that this would lose, or HEAD if that is all.
func (w *Worktree) Reset(branch, commit string, keep func(commit string) error) error {
	if err := w.checkNested(commit); err != nil {
		return err
	}
	saved, err := w.Save(commit)
	if err != nil {
		return err
	}
	if err := keep(saved.Commit()); err != nil {
		return err
	}
	for _, path := range w.Submodules {
		if err := w.resetSubmodule(path); err != nil {
			return err
		}
	}
	// Before the checkout, which may change what is ignored.
	if err := w.repo.Do("clean", "--quiet", "--force", "-d"); err != nil {
		return err
	}
	onto := []string{"--detach"}
	if branch != "" {
		onto = []string{"--no-track", "-B", branch}
	}
	return w.repo.Do(slices.Concat([]string{"checkout", "--quiet", "--force", "--no-recurse-submodules"}, onto,
		[]string{commit, "--"})...)
}

// resetSubmodule clears a submodule's uncommitted files, of which it keeps its own backup.
func (w *Worktree) resetSubmodule(path string) error {
	r := w.repo
	r.Dir = filepath.Join(r.Dir, path)
	inner, err := Look(r)
	if err != nil {
		return err
	}
	return inner.Reset("", inner.head, func(id string) error { return r.SetRef("refs/swarmbox/backup/"+id, id) })
}

// checkNested fails if a commit has files where a nested repository is, which no backup holds.
func (w *Worktree) checkNested(commit string) error {
	files, err := w.repo.Touched("HEAD", commit)
	for _, nested := range w.Nested {
		overlaps := func(file string) bool {
			return strings.HasPrefix(file, nested) || strings.HasPrefix(nested, file+"/")
		}
		if slices.ContainsFunc(files, overlaps) {
			return fmt.Errorf("the repository %s is in the way; move it elsewhere", filepath.Join(w.repo.Dir, nested))
		}
	}
	return err
}

// ClearLocks removes what a killed git leaves in a checkout's git folder. The
// caller must know that no git runs there.
func ClearLocks(gitDir string) error {
	return errors.Join(os.RemoveAll(gitDir+"/index.lock"), os.RemoveAll(gitDir+"/HEAD.lock"))
}
