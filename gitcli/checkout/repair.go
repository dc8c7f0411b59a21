package checkout

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/gitcli"
)

// A Mover removes only the locks that it can prove are its own. Its lock on an index
// is a symbolic link to its folder. The locks that its git took on the ref each have
// a second name there.
const witnessPrefix = "held-"

func (m *Mover) indexLock(gitDir string) (file, target string) {
	target, _ = filepath.Rel(gitDir, m.dir) // both are absolute
	return filepath.Join(gitDir, "index.lock"), target
}

func (m *Mover) holdsIndex(gitDir string) bool {
	file, ours := m.indexLock(gitDir)
	target, err := os.Readlink(file)
	return err == nil && target == ours
}

func (m *Mover) lockIndex(gitDir string) error {
	if m.holdsIndex(gitDir) {
		return nil
	}
	file, target := m.indexLock(gitDir)
	err := retry(briefly, func() error { return os.Symlink(target, file) })
	if errors.Is(err, fs.ErrExist) {
		return &gitcli.LockedError{File: file}
	}
	return err
}

func (m *Mover) witnessLocks(gitDir, branch string, checkedOut bool) {
	const reftable = "reftable/tables.list.lock"
	common := m.layout.Common
	locks := []string{filepath.Join(common, "refs/heads", branch+".lock"), filepath.Join(common, reftable)}
	if checkedOut {
		locks = append(locks, filepath.Join(gitDir, "HEAD.lock"), filepath.Join(gitDir, reftable))
	}
	for _, lock := range locks {
		name, _ := filepath.Rel(common, lock)
		// A repository has only some of these. Without a witness, a lock is left to the person.
		_ = os.Link(lock, filepath.Join(m.dir, witnessPrefix+url.PathEscape(name)))
	}
}

// Repair takes back a Move that was cut short, and clears its locks away.
func (m *Mover) Repair() error { return m.exclusively(func() error { return nil }) }

func (m *Mover) repair() error {
	err := m.clearRefLocks()
	if err == nil {
		err = m.takeBack()
	}
	// Even if that failed: the journal stays, and the person must be able to work.
	for _, gitDir := range m.gitDirs() {
		if m.holdsIndex(gitDir) {
			file, _ := m.indexLock(gitDir)
			err = errors.Join(err, os.Remove(file))
		}
	}
	return err
}

// clearRefLocks also empties the Mover's folder of all but the journal and its own lock.
func (m *Mover) clearRefLocks() error {
	entries, err := os.ReadDir(m.dir)
	for _, entry := range entries {
		own := filepath.Join(m.dir, entry.Name())
		if escaped, ok := strings.CutPrefix(entry.Name(), witnessPrefix); ok {
			name, _ := url.PathUnescape(escaped)
			lock := filepath.Join(m.layout.Common, name)
			if sameFile(own, lock) {
				err = errors.Join(err, os.Remove(lock))
			}
		}
		if err == nil && own != m.journalFile() && entry.Name() != "lock" {
			err = os.Remove(own)
		}
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Lstat(a)
	second, errSecond := os.Lstat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func (m *Mover) journalFile() string { return filepath.Join(m.dir, "journal") }

func (m *Mover) writeJournal(j journal) error {
	file, err := os.Create(m.journalFile())
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(j), file.Sync(), file.Close())
}

// takeBack returns the journal's files to what HEAD has. The person may have worked
// on since, so it goes by what is there, and drops nothing that git does not hold.
func (m *Mover) takeBack() error {
	data, err := os.ReadFile(m.journalFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var j journal
	// No file was touched before the journal was whole.
	if json.Unmarshal(data, &j) == nil && exists(filepath.Join(j.Checkout, ".git")) {
		c, err := m.open(j.Checkout)
		if err != nil {
			return err
		}
		if err := m.lockIndex(c.gitDir); err != nil {
			return err
		}
		if err := c.takeBack(j.From, j.To); err != nil {
			return err
		}
	}
	return os.Remove(m.journalFile())
}

// Find is FindLines on a branch, once no Move that was cut short can still reach it.
func (m *Mover) Find(branch, since string, lines ...string) (string, error) {
	// Any other failure leaves files to take back, and the branch where it is.
	if err := m.Repair(); errors.Is(err, ErrBusy) {
		return "", err
	}
	tip, err := m.repo.Tip(branch)
	if errors.Is(err, gitcli.ErrMissing) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return m.repo.FindLines(since, tip.Commit, lines...)
}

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
