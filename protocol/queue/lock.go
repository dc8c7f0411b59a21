package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// Locks are flocks on files that are never renamed, so they die with their
// process and need no clearing up.

// lockAt opens by path, outside any folder's confinement, so it may not create,
// follow a link or wait on a FIFO.
func lockAt(path string) *flock.Flock {
	return flock.New(path, flock.SetFlag(os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK))
}

// acquire makes the lock's file if need be, and takes it in the given way.
func (f folder) acquire(name string, take func(*flock.Flock) error) (*flock.Flock, error) {
	lock := lockAt(f.abs(name))
	err := take(lock)
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.touch(name); err != nil {
			return nil, err
		}
		err = take(lock)
	}
	return lock, f.explain("lock", name, err)
}

// lock waits for a helper's lock. The daemon never does: an agent could hold it.
func (f folder) lock(name string) (*flock.Flock, error) {
	return f.acquire(name, (*flock.Flock).Lock)
}

// ErrHeld means that a running process holds a lock for as long as it lives.
var ErrHeld = errors.New("another process holds it")

// hold takes a lock that says "I am alive", or fails with ErrHeld.
func (f folder) hold(name string) (*flock.Flock, error) {
	return f.acquire(name, func(lock *flock.Flock) error {
		for range 200 {
			if got, err := lock.TryLock(); got || err != nil {
				return err
			}
			// Probes share the lock for an instant. Only a holder shuts one out.
			if isHeld(lock.Path()) {
				return ErrHeld
			}
			time.Sleep(time.Millisecond)
		}
		return fmt.Errorf("it is probed without a pause")
	})
}

// isHeld reports whether a live process holds the lock at path.
func isHeld(path string) bool {
	probe := lockAt(path)
	defer probe.Close()
	got, err := probe.TryRLock()
	return err == nil && !got
}

// stillAt reports whether a held lock's file has kept its name. If not, a second
// process could lock the new file.
func stillAt(lock *flock.Flock) bool {
	held, err := lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(lock.Path())
	return err == nil && os.SameFile(held, named)
}
