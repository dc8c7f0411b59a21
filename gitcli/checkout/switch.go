package checkout

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"swarmbox/gitcli"
)

// A Worktree is a linked worktree that goes from one piece of work to another.
// While it is open, no other process has it open.
type Worktree struct {
	repo   gitcli.Repo
	gitDir string
}

// OpenWorktree waits for any git that a killed process left at work there, and for any
// other that holds a lock. It fails where git's files are read-only.
func OpenWorktree(r gitcli.Repo, gitDir string) (*Worktree, error) {
	lock, err := os.OpenFile(filepath.Join(gitDir, "swarmbox-switch"), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	r.Held = lock
	w := &Worktree{r.WithoutHooks(), gitDir}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err == nil {
		err = w.takeOver()
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return w, nil
}

// openMark is there while a worktree is open. If it outlives its process, as after a power
// cut, git's locks are those of our own gits, which are gone.
const openMark = "swarmbox-switching"

// worktreeLocks are those that a git holds while it changes a checkout.
var worktreeLocks = []string{"index.lock", "HEAD.lock"}

func (w *Worktree) takeOver() error {
	mark := filepath.Join(w.gitDir, openMark)
	if exists(mark) {
		return ClearLocks(w.gitDir)
	}
	if err := retry(gitcli.LockTimeout, func() error { return CheckUnlocked(w.gitDir) }); err != nil {
		return err
	}
	return os.WriteFile(mark, nil, 0o666)
}

// CheckUnlocked fails with a LockedError if a git seems to be changing a worktree.
func CheckUnlocked(gitDir string) error {
	for _, name := range worktreeLocks {
		if lock := filepath.Join(gitDir, name); exists(lock) {
			return &gitcli.LockedError{File: lock}
		}
	}
	return nil
}

// ClearLocks removes what a killed git leaves in a linked worktree's git folder. The
// caller must know that no git runs there.
func ClearLocks(gitDir string) (err error) {
	for _, name := range worktreeLocks {
		err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, name)))
	}
	return err
}

// Done says that no more gits follow, so that any later lock is another's.
func (w *Worktree) Done() error { return os.RemoveAll(filepath.Join(w.gitDir, openMark)) }

// Close lets the next process have it.
func (w *Worktree) Close() {
	_ = w.Done() // or else the next to open it finds the mark
	w.repo.Held.Close()
}

// Contents are what a worktree holds.
type Contents struct {
	Head     string   // "" on a branch that has no commit yet
	Ignored  []string // files and whole folders
	Nested   []string // repositories that are no submodules, of which git can save nothing
	onBranch bool
	changed  bool
	staged   bool
	edited   []string // the submodules that have uncommitted files
	open     []string // the files of an operation in progress
}

// Clean reports whether HEAD and the ignored files are all that there is.
func (c Contents) Clean() bool { return !c.changed && len(c.open) == 0 }

// operationFiles are how git remembers a merge, a rebase and the like.
var operationFiles = []string{
	"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
	"rebase-merge", "rebase-apply", "sequencer", "BISECT_START", "BISECT_LOG", "BISECT_TERMS", "BISECT_NAMES",
}

// Look runs one git.
func (w *Worktree) Look() (c Contents, err error) {
	entries, err := w.repo.List("--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind",
		"--no-renames", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=none", "-z")
	for _, entry := range entries {
		kind, rest, _ := strings.Cut(entry, " ")
		switch header, value, _ := strings.Cut(rest, " "); {
		case kind == "#" && header == "branch.oid" && value != "(initial)":
			c.Head = value
		case kind == "#":
			c.onBranch = c.onBranch || header == "branch.head" && value != "(detached)"
		case kind == "!":
			c.Ignored = append(c.Ignored, rest)
		case kind == "?" && strings.HasSuffix(rest, "/"):
			c.Nested = append(c.Nested, rest)
		default:
			c.changed = true
			c.staged = c.staged || kind != "?" && rest[0] != '.'
			// After the kind: the state, a submodule's state, three modes, two ids, the path.
			if fields := strings.SplitN(rest, " ", 8); kind == "1" && strings.ContainsAny(fields[1], "MU") {
				c.edited = append(c.edited, fields[7])
			}
		}
	}
	c.open = slices.DeleteFunc(slices.Clone(operationFiles), func(name string) bool {
		return !exists(filepath.Join(w.gitDir, name))
	})
	return c, err
}

// Untracked returns the files and whole folders that are neither tracked nor ignored.
func (w *Worktree) Untracked() ([]string, error) {
	return w.repo.List("ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory", "-z")
}

// IsAt reports whether Switch to a snapshot would have nothing to do.
func (c Contents) IsAt(s Snapshot) bool {
	return c.Clean() && !c.onBranch && c.Head == s.Head && s.Files == ""
}

// Switch detaches a clean worktree at a commit. Where an ignored file is in the
// way, it fails with an Error, and changes nothing.
func (w *Worktree) Switch(commit string) error {
	return w.checkout("--no-overwrite-ignore", commit)
}

// Force is Switch for contents that have been saved. It discards them.
func (w *Worktree) Force(c Contents, to Snapshot) error {
	for _, path := range c.edited {
		undo := func(inner *Worktree, c Contents) error { return inner.Force(c, Snapshot{Head: c.Head}) }
		if err := w.inSubmodule(path, undo); err != nil {
			return err
		}
	}
	for _, name := range c.open {
		if err := os.RemoveAll(filepath.Join(w.gitDir, name)); err != nil {
			return err
		}
	}
	// Before the checkout, which may change what is ignored.
	if err := w.repo.Do("clean", "--quiet", "--force", "-d"); err != nil {
		return err
	}
	return w.checkout("--force", to.Commit())
}

// Reset moves the worktree to a commit, and onto a branch there if one is named. First it
// hands keep a commit of all that this would lose, or HEAD if that is all.
func (w *Worktree) Reset(branch, commit string, keep func(commit string) error) error {
	c, err := w.Look()
	if err != nil {
		return err
	}
	if err := w.checkNested(c, commit); err != nil {
		return err
	}
	saved, err := w.Save(c, commit)
	if err != nil {
		return err
	}
	if err := keep(saved.Commit()); err != nil {
		return err
	}
	if err := w.Force(c, Snapshot{Head: commit}); err != nil || branch == "" {
		return err
	}
	return w.repo.Do("checkout", "--quiet", "--no-track", "-B", branch)
}

// checkNested fails if a commit has files where a nested repository is, which no backup holds.
func (w *Worktree) checkNested(c Contents, commit string) error {
	files, err := w.repo.Touched("HEAD", commit)
	for _, nested := range c.Nested {
		overlaps := func(file string) bool {
			return strings.HasPrefix(file, nested) || strings.HasPrefix(nested, file+"/")
		}
		if slices.ContainsFunc(files, overlaps) {
			return fmt.Errorf("the repository %s is in the way; move it elsewhere", filepath.Join(w.repo.Dir, nested))
		}
	}
	return err
}

func (w *Worktree) inSubmodule(path string, do func(*Worktree, Contents) error) error {
	inner := &Worktree{repo: w.repo}
	inner.repo.Dir = filepath.Join(w.repo.Dir, path)
	if !exists(filepath.Join(inner.repo.Dir, ".git")) {
		return nil // it is not checked out
	}
	layout, err := inner.repo.Layout()
	if err != nil {
		return err
	}
	inner.gitDir = layout.GitDir
	c, err := inner.Look()
	if err != nil {
		return err
	}
	return do(inner, c)
}

func (w *Worktree) checkout(how, commit string) error {
	return w.repo.Do("checkout", "--quiet", "--detach", "--no-recurse-submodules", how, commit, "--")
}

// Commit returns the commit that keeps all of a snapshot reachable.
func (s Snapshot) Commit() string { return cmp.Or(s.Files, s.Head) }
