package queue

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// lookEvery bounds the wait for mail that comes without a ring.
const lookEvery = 500 * time.Millisecond

// A Listener waits for a role's mail, and spares the role its wake-ups meanwhile.
type Listener struct {
	lock     *flock.Flock
	bell     io.Closer // nil where the file system has no FIFOs
	rung     chan struct{}
	inbox    *Watch
	worktree string
}

// Listen starts listening. Look at the inbox after this, and no mail is missed.
func (q *Queue) Listen(role string) (*Listener, error) {
	lock, err := q.acquire(roleFile(role, listeningFile), (*flock.Flock).RLock)
	if err != nil {
		return nil, err
	}
	l := &Listener{lock: lock, rung: make(chan struct{}, 1), inbox: WatchInbox(q.worktree), worktree: q.worktree}
	l.bell, _ = q.listen(roleFile(role, roleBellFile), l.rung)
	return l, nil
}

// Wait returns when the inbox is worth another look, or with the context's error.
func (l *Listener) Wait(ctx context.Context) error {
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.rung:
			return nil
		case <-look.C:
			if !l.inbox.Changed() {
				continue
			}
			// An inbox also looks changed when its mount is cut off, and again once it is back.
			if _, err := os.Stat(queuePath(l.worktree, newDir)); !IsOutage(err) {
				return nil
			}
		}
	}
}

// IsOutage reports whether an error is a network file system's way to say that
// its server cannot be reached for now.
func IsOutage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.EIO, syscall.ETIMEDOUT, syscall.EHOSTDOWN, syscall.EHOSTUNREACH}, errno)
}

// Close stops listening.
func (l *Listener) Close() {
	if l.bell != nil {
		l.bell.Close()
	}
	l.lock.Close()
}

// Listening reports whether a process on this machine waits for the role's mail.
func (q *Queue) Listening(role string) bool {
	probe := lockAt(q.abs(roleFile(role, listeningFile)))
	defer probe.Close()
	// Listeners share the lock, so the probe is exclusive, and the first try may
	// have met only another probe.
	if got, err := probe.TryLock(); got || err != nil {
		return false
	}
	return !isHeld(probe.Path())
}

// Occupy makes the caller the role's one headless worker, or fails with ErrHeld.
// Two would both be given the same current work.
func (q *Queue) Occupy(role string) (io.Closer, error) { return q.hold(roleFile(role, workerFile)) }
