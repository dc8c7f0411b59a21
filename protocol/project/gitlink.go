package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A linked worktree and its repository point at each other through two small
// files. Reading them directly spares the helpers a git process.

func pointer(file, prefix string) string {
	data, err := ReadConfig(file)
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if err != nil || !ok || target == "" {
		return ""
	}
	if filepath.IsAbs(target) {
		return filepath.Clean(target)
	}
	return filepath.Join(filepath.Dir(file), target)
}

// HasCheckout reports whether a folder has a .git of its own.
func HasCheckout(worktree string) bool {
	_, err := os.Lstat(filepath.Join(worktree, ".git"))
	return err == nil
}

// GitLink returns the git directory that a linked worktree points to, or "".
func GitLink(worktree string) string { return pointer(filepath.Join(worktree, ".git"), "gitdir: ") }

func backLink(gitDir string) string { return pointer(filepath.Join(gitDir, "gitdir"), "") }

// mainWorktree returns the checkout that a linked worktree belongs to, or "".
func mainWorktree(worktree string) string {
	if common := filepath.Dir(filepath.Dir(GitLink(worktree))); filepath.Base(common) == ".git" {
		return filepath.Dir(common)
	}
	return ""
}

// ownGitDir is where this project's repository keeps a worktree's state, or "".
func (p *Project) ownGitDir(name string) string {
	if dir := filepath.Join(p.Root, ".git", "worktrees", name); p.Root != "" && Exists(dir) {
		return dir
	}
	return ""
}

// CheckLink fails if git, run in the worktree, would act on another project's
// repository or on none.
func (p *Project) CheckLink(worktree string) error {
	link := GitLink(worktree)
	if worktree == p.Root || Inside(worktree, filepath.Join(p.Root, RolesDir)) {
		return nil
	}
	if link == "" {
		if p.Relinkable(worktree) && Exists(filepath.Join(worktree, RuntimeDir)) &&
			!Exists(filepath.Join(worktree, ".git")) {
			return fmt.Errorf("%s has lost its .git file, and git would act on the project root.\n"+
				"Run `swarmbox doctor --fix` to relink it", worktree)
		}
		return nil
	}
	linked, missing := os.Stat(link)
	if missing != nil && !errors.Is(missing, fs.ErrNotExist) && !errors.Is(missing, fs.ErrPermission) {
		return missing
	}
	own, noRecord := os.Stat(filepath.Join(p.Root, ".git", "worktrees", filepath.Base(link)))
	original, abandoned := os.Stat(backLink(link))
	here, err := os.Stat(filepath.Join(worktree, ".git"))
	switch {
	case err != nil:
		return err
	case p.Root != "" && noRecord == nil && !os.SameFile(own, linked):
		return fmt.Errorf("%s is still linked to the repository that this project was copied or moved from (%s).\n"+
			"Run `swarmbox doctor --fix` to relink it: unlike `git worktree repair`, that leaves the original alone.\n"+
			"If the project is only mounted here, mount it at its own path instead", worktree, link)
	case missing != nil:
		return fmt.Errorf("the git repository of %s is not here.\nMount %s at that same path",
			worktree, filepath.Dir(filepath.Dir(link)))
	case abandoned == nil && !os.SameFile(original, here):
		return fmt.Errorf("%s is a copy of the worktree %s, and git would change the original's branch.\n"+
			"Work in the original, or make a worktree here with `git worktree add`", worktree,
			filepath.Dir(backLink(link)))
	}
	return nil
}

// Relinkable reports whether Relink can mend what CheckLink refuses.
func (p *Project) Relinkable(worktree string) bool { return p.recordOf(worktree) != "" }

func (p *Project) recordOf(worktree string) string {
	return p.ownGitDir(filepath.Base(cmp.Or(GitLink(worktree), worktree)))
}

// Relink ties a worktree to this project's repository, writing nowhere else.
func (p *Project) Relink(worktree string) error {
	own, dotGit := p.recordOf(worktree), filepath.Join(worktree, ".git")
	if own == "" {
		return errors.New("this repository has no record of " + worktree)
	}
	if err := os.WriteFile(filepath.Join(own, "gitdir"), []byte(dotGit+"\n"), 0o666); err != nil {
		return err
	}
	return os.WriteFile(dotGit, []byte("gitdir: "+own+"\n"), 0o666)
}

// HasRelativeLink reports whether a worktree names its repository by a relative path.
func HasRelativeLink(worktree string) bool {
	data, _ := ReadConfig(filepath.Join(worktree, ".git")) // the root's is a folder
	return strings.HasPrefix(string(data), "gitdir: ..")
}
