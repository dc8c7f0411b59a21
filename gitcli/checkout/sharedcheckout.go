package checkout

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"swarmbox/gitcli"
)

// A sharedCheckout is one that a person works in. Its calls use a copy of the index.
type sharedCheckout struct {
	gitcli.Repo
	gitDir string
	copied fs.FileInfo // the index as it was then
}

func (m *Mover) open(dir string) (*sharedCheckout, error) {
	c := &sharedCheckout{Repo: m.repo, gitDir: m.layout.GitDir}
	c.Index = filepath.Join(m.dir, "index")
	if dir == "" || dir == c.Dir {
		return c, nil
	}
	c.Dir = dir
	layout, err := c.Layout()
	c.gitDir = layout.GitDir
	return c, err
}

// plan fails if the checkout could not follow its branch. It reads the files of one that
// is on another branch too: the time that this takes is what a move goes by.
func (c *sharedCheckout) plan(from gitcli.Tip, to string) error {
	if err := c.copyIndex(); err != nil {
		return err
	}
	if from.Checkout == "" {
		_, _, _ = edits(c.Repo)
		return nil
	}
	if c.InProgress(c.gitDir) != "" {
		return cmp.Or(c.CheckIdle(), ErrMoved)
	}
	_, err := planMove(c.Repo, from.Commit, to)
	return err
}

func (c *sharedCheckout) copyIndex() error {
	own, err := os.Open(filepath.Join(c.gitDir, "index"))
	if err != nil {
		return err
	}
	defer own.Close()
	if c.copied, err = own.Stat(); err != nil {
		return err
	}
	duplicate, err := os.OpenFile(c.Index, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, c.copied.Mode())
	if err != nil {
		return err
	}
	_, err = io.Copy(duplicate, own)
	// git compares the files that are as new as the index by their content.
	return errors.Join(err, duplicate.Close(), os.Chtimes(c.Index, time.Time{}, c.copied.ModTime()))
}

func (c *sharedCheckout) indexChanged() bool {
	now, err := os.Stat(filepath.Join(c.gitDir, "index"))
	return err != nil || !os.SameFile(now, c.copied) || !now.ModTime().Equal(c.copied.ModTime())
}

func (c *sharedCheckout) publishIndex() error {
	return os.Rename(c.Index, filepath.Join(c.gitDir, "index"))
}

func (c *sharedCheckout) takeBack(from, to string) error {
	files, err := c.Touched(from, to)
	if err != nil {
		return err
	}
	committed, err := c.Touched(from, "HEAD")
	if err != nil {
		return err
	}
	files = without(files, committed)
	if err := c.copyIndex(); err != nil {
		return err
	}
	unmoved, err := staged(c.Repo, to)
	if err != nil {
		return err
	}
	if moved := without(files, unmoved); len(moved) > 0 {
		_, err := c.Run(gitcli.JoinNUL(moved),
			"--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", from)
		if err != nil {
			return err
		}
	}
	theirs, err := staged(c.Repo, from)
	if err != nil {
		return err
	}
	files = without(files, theirs)
	for _, file := range files {
		if err := c.removeIfWritten(file, from, to); err != nil {
			return err
		}
	}
	missing, err := c.List("diff-files", "--name-only", "--diff-filter=D", "-z")
	if err != nil {
		return err
	}
	ours := without(missing, without(missing, files))
	// Where the person has put something else, that stays.
	ours = slices.DeleteFunc(ours, func(file string) bool {
		return update{repo: c.Repo}.fileOnPath(file) != "" || exists(filepath.Join(c.Dir, file))
	})
	if len(ours) > 0 {
		if _, err := c.Run(gitcli.JoinNUL(ours), "checkout-index", "--index", "-z", "--stdin"); err != nil {
			return err
		}
	}
	return c.publishIndex()
}

// removeIfWritten removes a file that is as git writes it for one of the commits, or
// as git leaves it when it is killed or the disk is full: cut at the end of a block.
func (c *sharedCheckout) removeIfWritten(file string, commits ...string) error {
	const block = 512
	if (update{repo: c.Repo}).fileOnPath(file) != file {
		c.removeEmptyFolders(file)
		return nil
	}
	path := filepath.Join(c.Dir, file)
	target, err := os.Readlink(path)
	found := []byte(target)
	if err != nil {
		if found, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	for _, commit := range commits {
		object, err := c.Lookup(commit + ":" + file)
		if err != nil && !errors.Is(err, gitcli.ErrMissing) {
			return err
		}
		if object.Type != "blob" {
			continue
		}
		whole, err := c.Command("cat-file", "--filters", commit+":"+file).Output()
		if err != nil {
			return err
		}
		if bytes.Equal(whole, found) || len(found)%block == 0 && bytes.HasPrefix(whole, found) {
			defer c.removeEmptyFolders(filepath.Dir(file))
			return os.Remove(path)
		}
	}
	return nil
}

func (c *sharedCheckout) removeEmptyFolders(dir string) {
	for ; dir != "."; dir = filepath.Dir(dir) {
		_ = syscall.Rmdir(filepath.Join(c.Dir, dir)) // it may be missing, or in use
	}
}

func staged(r gitcli.Repo, head string) ([]string, error) {
	return r.List("diff-index", "--cached", "--name-only", "--ignore-submodules=none", "-z", head, "--")
}
