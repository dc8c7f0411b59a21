package queue

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"time"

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

// restamp stamps files where they stand, so that each is always in exactly one
// place. All are written before any is replaced, so a full disk changes none.
func (in *Inbox) restamp(items []*Item, stamp func(*protocol.Handoff)) error {
	tmp := func(i int) string { return path.Join(inboxTmpDir, strconv.Itoa(i)) }
	err := safedir.Parallel(len(items), func(i int) (err error) {
		stamp(items[i].Handoff)
		whole := items[i].Clone()
		if whole.Body, err = items[i].Payload(); err != nil {
			return err
		}
		return in.Dir.Write(tmp(i), whole.Bytes(), items[i].Mode)
	})
	if err == nil {
		err = safedir.Parallel(len(items), func(i int) error { return in.Dir.Rename(tmp(i), items[i].File) })
	}
	if err != nil {
		in.sweepTmp()
	}
	return err
}

// sweepTmp empties inbox/tmp, where only the holder of the lock writes.
func (in *Inbox) sweepTmp() { in.Dir.Sweep(inboxTmpDir, func(string) bool { return true }) }

// move takes files to another folder, durably, and updates their paths.
func (in *Inbox) move(items []*Item, dir string) error {
	for _, item := range items {
		to, err := in.freeName(dir, item.Name())
		if err != nil {
			return err
		}
		if err := in.Dir.Rename(item.File, to); err != nil {
			return err
		}
		item.File, item.Path = to, in.Dir.Path(to)
	}
	return in.Dir.Sync(dir)
}

// advance stamps files and moves them to dir.
func (in *Inbox) advance(items []*Item, dir string, stamp func(*protocol.Handoff)) error {
	if err := in.restamp(items, stamp); err != nil {
		return err
	}
	return in.move(items, dir)
}

// PutBehind is Requeue for work that is to wait behind all other mail, also what
// comes later. Cut short, it leaves some of the work waiting in its old place.
func (in *Inbox) PutBehind(w *Work, now time.Time) error {
	if err := in.Requeue(w); err != nil {
		return err
	}
	for _, item := range w.Items {
		to, err := in.freeName(NewDir, protocol.LaterName(item.Name(), now))
		if err != nil {
			return err
		}
		if err := in.Dir.Rename(item.File, to); err != nil {
			return err
		}
	}
	in.Ring(w.Role) // another of the role's workers may take it
	return nil
}

// OnlyBehind returns when the role's next work was put behind the rest, if only such work is
// left. Otherwise it returns the zero time.
func (q *Queue) OnlyBehind(role string) (first time.Time, err error) {
	mail, err := q.Mail(role)
	if mail.Current != "" {
		return time.Time{}, err
	}
	for name := range inOrder(mail.Waiting) {
		return protocol.PutBehindAt(name), nil
	}
	return time.Time{}, err
}
