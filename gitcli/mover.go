package gitcli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A Tip is where a branch stands.
type Tip struct {
	Commit, Tree string
	Checkout     string // the worktree that has it out, or ""
}

// Tip fails with ErrMissing if there is no such branch.
func (r Repo) Tip(branch string) (Tip, error) {
	ref := "refs/heads/" + branch
	const format = "--format=%(refname)%00%(objectname)%00%(tree)%00%(HEAD)%00%(worktreepath)"
	out, err := r.run("", "for-each-ref", format, ref)
	if err != nil {
		return Tip{}, err
	}
	fields := strings.Split(out, "\x00")
	if fields[0] != ref {
		return Tip{}, ErrMissing
	}
	tip := Tip{Commit: fields[1], Tree: fields[2]}
	switch here, worktree := fields[3] == "*", fields[4]; {
	case here:
		tip.Checkout = r.Dir
	case worktree != "" && exists(filepath.Join(worktree, ".git")):
		tip.Checkout = worktree
	}
	return tip, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ErrMoved means that a branch, or its checkout, is no longer where it was.
var ErrMoved = errors.New("the branch has moved")

// A Mover moves a branch on, and with it the checkout that a person works in.
//
// It locks the index, has git lock the ref at its old value, writes a journal, and
// updates the files by way of a copy of the index. Then it puts that copy in place
// and has git set the ref, which is the commit point. Whatever a crash leaves before
// that, Repair takes back.
type Mover struct {
	repo   Repo
	layout Layout
	dir    string // its own files, among the repository's
}

// NewMover returns the Mover of the checkout whose top folder Dir is.
func (r Repo) NewMover() (*Mover, error) {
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
func (m *Mover) Move(branch string, from Tip, to string) error {
	if err := m.syncObjects(from.Commit, to); err != nil {
		return err
	}
	return m.exclusively(func() error {
		if err := errors.Join(m.move(branch, from, to), m.repair()); err != nil {
			return err
		}
		return m.syncRef(branch)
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
	err = retry(syscall.EWOULDBLOCK, func() error { return syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) })
	if err == syscall.EWOULDBLOCK {
		return ErrBusy
	}
	if err != nil {
		return err
	}
	defer syscall.Flock(fd, syscall.LOCK_UN) // a filter may have left a server that inherited it
	m.repo.held = lock
	defer func() { m.repo.held = nil }()
	if err := m.repair(); err != nil {
		return err
	}
	return do()
}

// ErrBusy means that another Mover, or a git that it started, is still at work.
var ErrBusy = errors.New("an earlier landing's git is still running")

// retry waits for a lock only briefly, since the caller may hold one that others need.
func retry(held error, take func() error) error {
	for deadline := time.Now().Add(100 * time.Millisecond); ; time.Sleep(2 * time.Millisecond) {
		if err := take(); !errors.Is(err, held) || time.Now().After(deadline) {
			return err
		}
	}
}

func (m *Mover) move(branch string, from Tip, to string) error {
	// If nobody has the branch out, our own index is locked, against a switch to it.
	c, err := m.open(from.Checkout)
	if err != nil {
		return err
	}
	plan := func() error { return c.plan(from, to) }
	began := time.Now()
	// This comes first, so that a landing that keeps waiting never gets in the person's way.
	if err := errors.Join(m.checkRebases(branch), plan()); err != nil {
		return m.unlessMoved(branch, from, err)
	}
	timeToRead := time.Since(began)
	if err := m.lockIndex(c.gitDir); err != nil {
		return err
	}
	ref, err := m.lockRef(c, branch, from, to)
	if err != nil {
		return m.unlessMoved(branch, from, err)
	}
	defer ref.abort()
	if err := m.unlessMoved(branch, from, m.checkRebases(branch)); err != nil {
		return err
	}
	if from.Checkout == "" {
		return ref.commit()
	}
	if c.indexChanged() {
		if err := plan(); err != nil {
			return err
		}
	}
	if err := m.writeJournal(journal{from.Checkout, from.Commit, to}); err != nil {
		return err
	}
	err = c.do(readTree(from.Commit, to)...)
	if failed, ok := errors.AsType[*Error](err); ok && refusedToStart(failed.Output) {
		return errors.Join(err, os.Remove(m.journalFile()))
	}
	if err != nil {
		return err
	}
	if err := c.publishIndex(); err != nil {
		return err
	}
	if err := ref.commit(); err != nil {
		return err
	}
	// `git commit` reads the index before it locks it. One that has just read the old
	// index must meet our lock, or it would write that back, with the change undone.
	time.Sleep(min(timeToRead, time.Second))
	return os.Remove(m.journalFile())
}

// unlessMoved returns ErrMoved if that is so, and otherwise cause.
func (m *Mover) unlessMoved(branch string, was Tip, cause error) error {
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
				return &UnfinishedError{Command: "rebase"}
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

// A lockedRef is a `git update-ref` that holds its locks. If we die, it lets them go.
type lockedRef struct{ end func(command string) error }

func (l lockedRef) commit() error { return l.end("commit\n") }
func (l lockedRef) abort()        { _ = l.end("") } // it may have been committed

// lockRef runs in the checkout, so that its HEAD is locked too and gets a reflog entry.
func (m *Mover) lockRef(c *sharedCheckout, branch string, from Tip, to string) (lockedRef, error) {
	var stderr bytes.Buffer
	cmd := c.command("-c", "core.fsync=reference", "update-ref", "-m", "swarmbox: land", "--stdin")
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
			return &Error{"update-ref", cmd.ProcessState.ExitCode(), strings.TrimSpace(stderr.String())}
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
	if file := heldLock(err); file != "" {
		err = &LockedError{file}
	}
	return ref, err
}
