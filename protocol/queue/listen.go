package queue

import (
	"context"
	"io"
	"os"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// lookEvery bounds the wait for mail that comes without a ring.
const lookEvery = 500 * time.Millisecond

// A Listener waits for a role's mail, and spares the role its wake-ups meanwhile.
type Listener struct {
	lock     *safedir.Lock
	bell     io.Closer // nil where the file system has no FIFOs
	rung     chan struct{}
	inbox    *safedir.Watch
	worktree string
}

// Listen starts listening. Look at the inbox after this, and no mail is missed. A change to
// another file, given by its path, is worth a look too.
func (q *Queue) Listen(role, also string) (*Listener, error) {
	lock, err := q.Dir.LockShared(RoleFile(role, listeningFile))
	if err != nil {
		return nil, err
	}
	l := &Listener{lock: lock, rung: make(chan struct{}, 1), worktree: q.Worktree}
	l.inbox = safedir.NewWatch(q.Dir.Path(NewDir), q.Dir.Path(InProcessDir), q.Dir.Path(RoleFile(role, "")), also)
	l.bell, _ = q.Dir.Listen(RoleFile(role, roleBellFile), l.rung)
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
			if _, err := os.Stat(Path(l.worktree, NewDir)); !safedir.IsUnreachable(err) {
				return nil
			}
		}
	}
}

// Close stops listening.
func (l *Listener) Close() {
	if l.bell != nil {
		l.bell.Close()
	}
	l.lock.Close()
}

// Listening reports whether a process on this machine waits for the role's mail.
func (q *Queue) Listening(role string) bool { return q.Dir.IsShared(RoleFile(role, listeningFile)) }

// IsListening is Listening for a queue that is not open.
func IsListening(p *project.Project, role config.Role) bool {
	listening, _ := Ask(p, role.Path, func(q *Queue) (bool, error) { return q.Listening(role.Name), nil })
	return listening
}

// Ring tells the listeners of all of a role's workers to look at its inbox.
func (q *Queue) Ring(role string) {
	for _, worker := range q.Residents {
		if protocol.RoleOf(worker) == protocol.RoleOf(role) {
			q.Dir.Ring(RoleFile(worker, roleBellFile))
		}
	}
}
