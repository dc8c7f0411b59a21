package queue

import (
	"cmp"
	"strconv"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// An Inbox is a worktree's inbox with its lock held. Every transition of a
// recipient's copy is one of its methods.
type Inbox struct {
	*Queue
	// SetAside are the damaged files that were moved to failed/ on the way.
	SetAside []*safedir.Damage
	lock     *safedir.Lock
}

// LockInbox waits for the inbox's lock. Roles that share a worktree share it.
func (q *Queue) LockInbox() (*Inbox, error) { return q.lockInbox(q.Dir.Lock) }

// TryLockInbox is for the daemon, which waits for no lock that an agent may hold.
func (q *Queue) TryLockInbox() (*Inbox, error) { return q.lockInbox(q.Dir.TryLock) }

func (q *Queue) lockInbox(take func(string) (*safedir.Lock, error)) (*Inbox, error) {
	lock, err := take(inboxLockFile)
	if err != nil {
		return nil, err
	}
	in := &Inbox{Queue: q, lock: lock}
	in.sweepTmp()
	return in, nil
}

// Unlock releases the inbox. The queue stays open.
func (in *Inbox) Unlock() { in.lock.Close() }

const seeDoctor = "Do not move queue files by hand. `swarmbox doctor` shows the repair, " +
	"and `swarmbox doctor --fix` makes it."

// Current returns a role's work in process, or nil. It refuses a state that no
// helper could have left.
func (in *Inbox) Current(role string) (*Work, error) {
	all, err := in.inProcess(func(_ string, d *safedir.Damage) error {
		return &protocol.Refusal{Token: protocol.AmbiguousTaskState,
			Problem: "a file in process is damaged: " + d.Error(), Repair: seeDoctor}
	})
	if err != nil {
		return nil, err
	}
	var own []*Work
	var paths []string
	for _, w := range all {
		if len(w.Items) == 0 {
			_ = in.Dir.Remove(w.File) // the folder of a batch that was cut short; it does no harm
		} else if w.Role == role {
			own = append(own, w)
			paths = append(paths, "\n- "+w.Path)
		}
	}
	switch len(own) {
	case 0:
		return nil, nil
	case 1:
		own[0].Resumed = !own[0].Unseen
		return own[0], nil
	}
	return nil, &protocol.Refusal{Token: protocol.AmbiguousTaskState,
		Problem: role + " has more than one piece of work in process:" + strings.Join(paths, ""), Repair: seeDoctor}
}

// Shown records that work has been printed, so that it may be completed. A task
// that has come back with its answer is no longer held.
func (in *Inbox) Shown(w *Work) error {
	if !w.Unseen {
		return nil
	}
	for _, item := range w.Items {
		cameBack := strings.HasSuffix(item.Name(), protocol.ReworkSuffix+protocol.Extension)
		if cameBack && item.owes() && item.Get(protocol.Forwarded) == "" {
			if err := in.MarkHeld(w.Role, item.Get(protocol.Task), false); err != nil {
				return err
			}
		}
	}
	return in.Dir.Remove(RoleFile(w.Role, unseenMark))
}

// Requeue returns work in process to inbox/new, and counts that in a header.
func (in *Inbox) Requeue(w *Work) error {
	err := in.advance(w.Items, NewDir, func(h *protocol.Handoff) {
		times, _ := strconv.Atoi(h.Get(protocol.Requeued))
		h.Set(protocol.Requeued, strconv.Itoa(times+1))
		// The mark goes with the next accept, and the forward must not be doubled.
		h.Set(protocol.Forwarded, cmp.Or(w.Forwarded, w.forwardOf(&Item{Handoff: h}), h.Get(protocol.Forwarded)))
	})
	if err == nil && w.Batch {
		_ = in.Dir.Remove(w.File) // an empty batch does no harm
	}
	return err
}
