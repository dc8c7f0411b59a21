package checkout

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"swarmbox/gitcli"
)

// ErrMoved means that a branch, or its checkout, is no longer where it was.
var ErrMoved = errors.New("the branch has moved")

// A Mover moves a branch on, and with it the checkout that a person works in.
//
// It locks the index, has git lock the ref at its old value, writes a journal, and
// updates the files by way of a copy of the index. Then it puts that copy in place
// and has git set the ref, which is the commit point. Whatever a crash leaves before
// that, Repair takes back.
type Mover struct {
	repo   gitcli.Repo
	layout gitcli.Layout
	dir    string // its own files, among the repository's
}

// NewMover returns the Mover of the checkout whose top folder Dir is.
func NewMover(r gitcli.Repo) (*Mover, error) {
	layout, err := r.Layout()
	if err == nil {
		layout.Common, err = filepath.EvalSymlinks(layout.Common) // as git gives the others
	}
	if err != nil {
		return nil, err
	}
	return &Mover{r.WithoutHooks(), layout, filepath.Join(layout.GitDir, MoverDir)}, nil
}

// MoverDir, in a checkout's git folder, holds the files that a Mover goes by.
const MoverDir = "swarmbox-landing"

// A journal names the files that may be half moved.
type journal struct{ Checkout, From, To string }

// Move sets a branch to a commit, durably, if it still stands at from. Otherwise, or if the
// error is an InTheWayError, an UnfinishedError or a LockedError, all is as it was.
func (m *Mover) Move(branch string, from gitcli.Tip, to string) error {
	if err := SyncObjects(m.repo, m.layout.Common, to, from.Commit); err != nil {
		return err
	}
	return m.exclusively(func() error {
		if err := errors.Join(m.move(branch, from, to), m.repair()); err != nil {
			return err
		}
		return m.syncRef(branch)
	})
}

// Put is Move for a branch that nobody has out, and that is new if was is "". The commit durable
// has survived on disk already.
func (m *Mover) Put(branch, was, to, durable string) error {
	if err := SyncObjects(m.repo, m.layout.Common, to, durable); err != nil {
		return err
	}
	return m.exclusively(func() error {
		now, err := m.repo.Tip(branch)
		if err != nil && !errors.Is(err, gitcli.ErrMissing) {
			return err
		}
		if now.Checkout != "" || was != "" && now.Commit != was {
			return ErrMoved
		}
		err = m.repo.Do("-c", "core.fsync=reference", "update-ref", "-m", "swarmbox: land", "refs/heads/"+branch, to, was)
		for ; branch != "." && err == nil; branch = filepath.Dir(branch) {
			err = m.syncRef(branch) // its folders may be new too
		}
		return err
	})
}

// exclusively waits for the gits of a Mover that was killed, and repairs what it left.
func (m *Mover) exclusively(do func() error) error {
	if err := os.MkdirAll(m.dir, 0o777); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(m.dir, "lock"), os.O_RDONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer lock.Close()
	fd := int(lock.Fd())
	err = retry(briefly, func() error { return syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) })
	if err == syscall.EWOULDBLOCK {
		return ErrBusy
	}
	if err != nil {
		return err
	}
	defer syscall.Flock(fd, syscall.LOCK_UN) // a filter may have left a server that inherited it
	m.repo.Held = lock
	defer func() { m.repo.Held = nil }()
	if err := m.repair(); err != nil {
		return err
	}
	return do()
}

// ErrBusy means that another Mover, or a git that it started, is still at work.
var ErrBusy = errors.New("an earlier landing's git is still running")

// briefly is how long a Mover waits for a lock, since its caller may hold one that others need.
const briefly = 100 * time.Millisecond

// retry takes a lock, trying for some time.
func retry(patience time.Duration, take func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		if err := take(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// move has to allow for git's own commands, which lock the index and HEAD at different
// times. Each gap is about as long as it takes to read the checkout.
func (m *Mover) move(branch string, from gitcli.Tip, to string) error {
	// If nobody has the branch out, our own index is locked, against a switch to it.
	c, err := m.open(from.Checkout)
	if err != nil {
		return err
	}
	began := time.Now()
	// This comes first, so that a landing that keeps waiting never gets in the person's way.
	if err := errors.Join(m.checkRebases(branch), c.plan(from, to)); err != nil {
		return m.unlessMoved(branch, from, err)
	}
	timeToRead := min(time.Since(began), time.Second)
	if err := m.lockIndex(c.gitDir); err != nil {
		return err
	}
	// `git switch` writes HEAD after it has let go of the index. Give one the time for that.
	if c.indexChanged() {
		time.Sleep(timeToRead)
		if err := c.plan(from, to); err != nil {
			return m.unlessMoved(branch, from, err)
		}
	}
	ref, err := m.lockRef(c, branch, from, to)
	if err != nil {
		return m.unlessMoved(branch, from, err)
	}
	defer ref.abort()
	if err := m.unlessMoved(branch, from, m.checkRebases(branch)); err != nil {
		return err
	}
	if from.Checkout != "" {
		if err := m.moveFiles(c, journal{from.Checkout, from.Commit, to}); err != nil {
			return err
		}
	}
	if err := ref.commit(); err != nil {
		return err
	}
	// `git commit` reads the index, and `git switch` the branch, before they lock the index.
	// One that has just done so must meet our lock, or it would stage the undoing of the change.
	time.Sleep(timeToRead)
	return os.RemoveAll(m.journalFile())
}

func (m *Mover) moveFiles(c *sharedCheckout, j journal) error {
	if err := m.writeJournal(j); err != nil {
		return err
	}
	err := c.Do(readTree(j.From, j.To)...)
	if refusedToStart(err) {
		return errors.Join(err, os.Remove(m.journalFile()))
	}
	if err != nil {
		return err
	}
	return c.publishIndex()
}

// unlessMoved returns ErrMoved if that is so, and otherwise cause.
func (m *Mover) unlessMoved(branch string, was gitcli.Tip, cause error) error {
	now, err := m.repo.Tip(branch)
	if err == nil && now != was {
		return ErrMoved
	}
	return errors.Join(cause, err)
}

// gitDirs returns the metadata folder of every worktree.
func (m *Mover) gitDirs() []string {
	dirs := []string{m.layout.Common}
	linked, _ := os.ReadDir(filepath.Join(m.layout.Common, "worktrees")) // there may be none
	for _, entry := range linked {
		dirs = append(dirs, filepath.Join(m.layout.Common, "worktrees", entry.Name()))
	}
	return dirs
}

// checkRebases finds a rebase of the branch, during which HEAD is detached. It would
// fail at its end if the branch moved, and aborting it would move the branch back.
func (m *Mover) checkRebases(branch string) error {
	for _, gitDir := range m.gitDirs() {
		for _, file := range []string{"rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name"} {
			refs := readSmall(filepath.Join(gitDir, file))
			if strings.Contains("\n"+refs, "\nrefs/heads/"+branch+"\n") {
				return &gitcli.UnfinishedError{Command: "rebase"}
			}
		}
	}
	return nil
}

// readSmall returns the start of a file that an agent may have planted, or "".
func readSmall(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	_ = file.SetReadDeadline(time.Now()) // only a FIFO has one
	data, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return string(data)
}

// syncRef makes the renaming that moved a branch survive a power cut.
func (m *Mover) syncRef(branch string) error {
	return errors.Join(
		syncPath(filepath.Dir(filepath.Join(m.layout.Common, "refs/heads", branch))),
		syncPath(filepath.Join(m.layout.Common, "reftable")))
}

// A lockedRef is a `git update-ref` that holds its locks. If we die, it lets them go.
type lockedRef struct{ end func(command string) error }

func (l lockedRef) commit() error { return l.end("commit\n") }

func (l lockedRef) abort() { _ = l.end("") } // it may have been committed

// lockRef runs in the checkout, so that its HEAD is locked too and gets a reflog entry.
func (m *Mover) lockRef(c *sharedCheckout, branch string, from gitcli.Tip, to string) (lockedRef, error) {
	var stderr bytes.Buffer
	cmd := c.Command("-c", "core.fsync=reference", "update-ref", "-m", "swarmbox: land", "--stdin")
	cmd.Stderr = &stderr
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return lockedRef{}, err
	}
	if err := cmd.Start(); err != nil {
		return lockedRef{}, err
	}
	ref := lockedRef{func(command string) error {
		_, sent := io.WriteString(stdin, command)
		stdin.Close()
		if err := cmd.Wait(); err != nil {
			return &gitcli.Error{Command: "update-ref", Code: cmd.ProcessState.ExitCode(),
				Output: strings.TrimSpace(stderr.String())}
		}
		return sent
	}}
	_, err := fmt.Fprintf(stdin, "start\nupdate refs/heads/%s %s %s\nprepare\n", branch, to, from.Commit)
	if err != nil {
		return ref, errors.Join(err, ref.end(""))
	}
	// A git that never answers must not keep the person's index locked.
	defer time.AfterFunc(time.Minute, func() { stdin.Close() }).Stop()
	for replies := bufio.NewScanner(stdout); replies.Scan(); {
		if replies.Text() == "prepare: ok" {
			m.witnessLocks(c.gitDir, branch, from.Checkout != "")
			return ref, nil
		}
	}
	err = cmp.Or(ref.end(""), io.ErrUnexpectedEOF)
	if file := gitcli.HeldLock(err); file != "" {
		err = &gitcli.LockedError{File: file}
	}
	return ref, err
}

// SyncObjects makes all that a commit has and a revision lacks survive a power cut. common is
// the Layout's. By default git syncs only its packs, and new objects are loose files.
func SyncObjects(r gitcli.Repo, common, commit, revision string) error {
	ids, err := r.Run("", "rev-list", "--objects", "--no-object-names", "--ignore-missing", commit, "^"+revision, "--")
	if err != nil {
		return err
	}
	objects := filepath.Join(common, "objects")
	folders := map[string]bool{objects: true}
	for id := range strings.FieldsSeq(ids) {
		folder := filepath.Join(objects, id[:2])
		folders[folder] = true
		err = errors.Join(err, syncPath(filepath.Join(folder, id[2:])))
	}
	for folder := range folders {
		err = errors.Join(err, syncPath(folder))
	}
	return err
}

// syncPath passes over what is not there, as an object in a pack is not, and over a
// file system that cannot sync a folder.
func syncPath(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	for _, harmless := range []error{fs.ErrNotExist, syscall.ENOTDIR, syscall.EINVAL, errors.ErrUnsupported} {
		if errors.Is(err, harmless) {
			return nil
		}
	}
	return err
}
