package checkout

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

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
