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
