package gitcli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A Worktree is a linked worktree that goes from one piece of work to another.
// While it is open, no other process has it open.
type Worktree struct {
	repo   Repo
	gitDir string
}

// OpenWorktree waits for any git that a killed process left at work there. It
// fails where git's files are read-only.
func OpenWorktree(dir, gitDir string) (*Worktree, error) {
	lock, err := os.OpenFile(filepath.Join(gitDir, "swarmbox-switch"), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Worktree{Repo{Dir: dir, held: lock}.WithoutHooks(), gitDir}, nil
}

// Close lets the next process have it.
func (w *Worktree) Close() { w.repo.held.Close() }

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
	entries, err := w.repo.list("--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind",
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
		_, err := os.Lstat(filepath.Join(w.gitDir, name))
		return err != nil
	})
	return c, err
}

// Untracked returns the files and whole folders that are neither tracked nor ignored.
func (w *Worktree) Untracked() ([]string, error) {
	return w.repo.list("ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory", "-z")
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
		err := w.inSubmodule(path, func(inner *Worktree, c Contents) error { return inner.Force(c, Snapshot{Head: c.Head}) })
		if err != nil {
			return err
		}
	}
	for _, name := range c.open {
		if err := os.RemoveAll(filepath.Join(w.gitDir, name)); err != nil {
			return err
		}
	}
	// Before the checkout, which may change what is ignored.
	if err := w.repo.do("clean", "--quiet", "--force", "-d"); err != nil {
		return err
	}
	return w.checkout("--force", to.Commit())
}

func (w *Worktree) inSubmodule(path string, do func(*Worktree, Contents) error) error {
	inner := &Worktree{repo: w.repo}
	inner.repo.Dir = filepath.Join(w.repo.Dir, path)
	if _, err := os.Lstat(filepath.Join(inner.repo.Dir, ".git")); err != nil {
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
	return w.repo.do("checkout", "--quiet", "--detach", "--no-recurse-submodules", how, commit, "--")
}

// Commit returns the commit that keeps all of a snapshot reachable.
func (s Snapshot) Commit() string { return cmp.Or(s.Files, s.Head) }
