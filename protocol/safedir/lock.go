package safedir

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// A Lock is a held flock on a file that is never renamed. It ends with its
// process, so a crash leaves nothing to clear up.
type Lock struct{ file *flock.Flock }

// ErrHeld means that another process holds a lock.
var ErrHeld = errors.New("another process holds it")

// lockAt has to open by path, outside any Dir. So it does not create the file,
// follow a link or wait on a FIFO.
func lockAt(path string) *flock.Flock {
	return flock.New(path, flock.SetFlag(os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK))
}

// acquire makes the lock's file if need be, and takes it in the given way.
func (d Dir) acquire(name string, take func(*flock.Flock) error) (*Lock, error) {
	file := lockAt(d.Path(name))
	err := take(file)
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.Touch(name); err != nil {
			return nil, err
		}
		err = take(file)
	}
	if err != nil {
		return nil, d.explain("lock", name, err)
	}
	return &Lock{file}, nil
}

// Lock waits for a lock.
func (d Dir) Lock(name string) (*Lock, error) { return d.acquire(name, (*flock.Flock).Lock) }

// LockShared waits for a lock that several may hold at once.
func (d Dir) LockShared(name string) (*Lock, error) { return d.acquire(name, (*flock.Flock).RLock) }

// TryLock takes a lock, or fails with ErrHeld.
func (d Dir) TryLock(name string) (*Lock, error) {
	return d.acquire(name, func(file *flock.Flock) error {
		// IsHeld shares the lock for an instant, and must not pass for a holder.
		for range 200 {
			if got, err := file.TryLock(); got || err != nil {
				return err
			}
			if IsHeld(file.Path()) {
				return ErrHeld
			}
			time.Sleep(time.Millisecond)
		}
		return errors.New("it is probed without a pause")
	})
}

// Close releases the lock. After an I/O error it is still held, and this very process would wait
// for it at its next step, so that is tried again.
func (l *Lock) Close() error {
	if l.file.Close() == nil {
		return nil
	}
	return l.file.Close()
}

// Intact reports whether the lock's file still has its name. If not, a second
// process could lock a new file of that name.
func (l *Lock) Intact() bool {
	held, errHeld := l.file.Stat()
	named, errNamed := os.Lstat(l.file.Path())
	return errHeld == nil && errNamed == nil && os.SameFile(held, named)
}

// IsHeld reports whether a process holds the lock at path for itself alone.
func IsHeld(path string) bool {
	probe := lockAt(path)
	defer probe.Close()
	got, err := probe.TryRLock()
	return err == nil && !got
}

// IsShared reports whether a process holds a lock through LockShared.
func (d Dir) IsShared(name string) bool {
	// A lock is probed by its path, so first see that no link leads that out of the folder.
	if inside, _ := d.Exists(name); !inside {
		return false
	}
	path := d.Path(name)
	probe := lockAt(path)
	defer probe.Close()
	if got, err := probe.TryLock(); got || err != nil {
		return false
	}
	// The try may have met only another caller's probe, which is exclusive.
	return !IsHeld(path)
}
