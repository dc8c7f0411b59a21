package gitcli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Layout says where a checkout and its metadata are, in absolute paths.
type Layout struct {
	Top    string // the checkout's top folder
	GitDir string // its own metadata
	Common string // the metadata that all worktrees share
}

// Layout fails outside a checkout.
func (r Repo) Layout() (Layout, error) {
	out, err := r.Run("", "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir")
	if err != nil {
		return Layout{}, err
	}
	paths := strings.Split(out, "\n")
	if len(paths) != 3 {
		return Layout{}, fmt.Errorf("the path %q has a line break; rename the folder", r.Dir)
	}
	if !filepath.IsAbs(paths[2]) {
		paths[2] = filepath.Join(r.Dir, paths[2])
	}
	return Layout{paths[0], paths[1], paths[2]}, nil
}

// Exclude hides paths below Top from git, in every worktree, without touching a
// tracked file. A path that ends in a slash is a folder.
func (l Layout) Exclude(paths ...string) error {
	file := filepath.Join(l.Common, "info", "exclude")
	old, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines, added := strings.Split(string(old), "\n"), ""
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	for _, path := range paths {
		if pattern := "/" + literal.Replace(path); !slices.Contains(lines, pattern) && !slices.Contains(lines, path) {
			added += pattern + "\n"
		}
	}
	if added == "" {
		return nil
	}
	if lines[len(lines)-1] != "" {
		added = "\n" + added
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = out.WriteString(added)
	return errors.Join(err, out.Close())
}

// AddWorktree checks a branch out in a new worktree, first making the branch at
// HEAD if it is new. It never moves a branch that exists.
func (r Repo) AddWorktree(path, branch string, isNew bool) error {
	args := []string{path, branch}
	if isNew {
		args = []string{"--no-track", "-b", branch, path, "HEAD"}
	}
	// A worktree whose folder was deleted is still on record, and holds its branch.
	if _, err := os.Lstat(filepath.Join(path, ".git")); err != nil {
		_ = r.Do("worktree", "remove", path) // there may be no such record
	}
	// A relative link leads nowhere once a container has the worktree at another path.
	return r.Do(append([]string{"-c", "worktree.useRelativePaths=false", "worktree", "add", "--quiet"}, args...)...)
}

// A Head is what a worktree has checked out.
type Head struct {
	Commit string
	Branch string // "" if it is detached
}

// Heads returns what each worktree has checked out, by its path.
func (r Repo) Heads() (map[string]Head, error) {
	out, err := r.Run("", "worktree", "list", "--porcelain")
	heads := map[string]Head{}
	for record := range strings.SplitSeq(out, "\n\n") {
		fields := map[string]string{}
		for line := range strings.SplitSeq(record, "\n") {
			name, value, _ := strings.Cut(line, " ")
			fields[name] = value
		}
		heads[fields["worktree"]] = Head{fields["HEAD"], strings.TrimPrefix(fields["branch"], "refs/heads/")}
	}
	return heads, err
}
