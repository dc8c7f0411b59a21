package queue

import (
	"cmp"
	"errors"
	"path"
	"slices"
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
	// PassOver, if set, names the waiting mail that is not to be accepted for now.
	PassOver func(*Item) bool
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

// A Take says how much of the waiting mail is accepted at once.
type Take int

const (
	TakeOne        Take = iota // a task
	TakePriority               // a batch of the most urgent priority
	TakeAll                    // a batch of everything
	TakeOneAsBatch             // a batch of a single item
)

// Accept moves a role's next work into process, marked as not yet shown, and
// returns it, or nil if nothing waits. Given the unseen work that an interrupted
// call left, it finishes accepting that.
func (in *Inbox) Accept(role string, take Take, unseen *Work, now time.Time) (*Work, error) {
	if unseen != nil && (!unseen.Batch || take == TakeOneAsBatch) {
		return unseen, in.Dir.Sync(InProcessDir) // that call may have died before its sync
	}
	w := cmp.Or(unseen, &Work{Role: role, Batch: take != TakeOne, Unseen: true})
	items, err := in.choose(role, take, w.Items)
	if err != nil || len(items)+len(w.Items) == 0 {
		return nil, err
	}
	err = in.restamp(items, func(h *protocol.Handoff) {
		h.Stamp(protocol.DequeuedAt, now)
		h.Set(protocol.Worker, "")
		if protocol.RoleOf(role) != role {
			h.Set(protocol.Worker, role)
		}
		Outcome{}.stamp(h)
	})
	if err == nil && unseen == nil {
		err = in.begin(w, now)
	}
	if err != nil {
		return nil, err
	}
	w.Items = append(w.Items, items...)
	if !w.Batch {
		if err := in.move(items, InProcessDir); err != nil {
			return nil, err
		}
		w.File, w.Path = items[0].File, items[0].Path
		return w, nil
	}
	if err := in.move(items, w.File); err != nil {
		if unseen == nil {
			in.giveBack(w)
		}
		return nil, err
	}
	slices.SortFunc(w.Items, func(a, b *Item) int { return protocol.CompareUrgency(a.Name(), b.Name()) })
	return w, in.Dir.Sync(InProcessDir) // a killed call may have made the folder, and not synced it
}

// begin marks new work as unseen, before any of it is in process, and names a
// batch's folder.
func (in *Inbox) begin(w *Work, now time.Time) error {
	in.sweepWorkMarks(w.Role)
	if err := in.Dir.Touch(RoleFile(w.Role, unseenMark)); err != nil || !w.Batch {
		return err
	}
	for n := 1; ; n++ {
		name := protocol.BatchName(now, n)
		open, errOpen := in.Dir.Exists(path.Join(InProcessDir, name))
		done, errDone := in.Dir.Exists(path.Join(CompletedDir, name))
		if err := errors.Join(errOpen, errDone); err != nil {
			return err
		}
		if !open && !done {
			w.File = path.Join(InProcessDir, name)
			w.Path = in.Dir.Path(w.File)
			return nil
		}
	}
}

// giveBack undoes half a batch. If that fails too, the next call finishes it.
func (in *Inbox) giveBack(w *Work) {
	moved := slices.DeleteFunc(w.Items, func(item *Item) bool { return path.Dir(item.File) != w.File })
	_ = in.move(moved, NewDir)
	_ = in.Dir.Remove(w.File)
}

// choose picks the waiting files that join those already taken.
func (in *Inbox) choose(role string, take Take, taken []*Item) (items []*Item, err error) {
	names, err := in.Handoffs(NewDir)
	held, errHeld := in.marks(role, heldMark)
	if err := cmp.Or(err, errHeld); err != nil {
		return nil, err
	}
	priority := ""
	if len(taken) > 0 {
		priority = taken[0].Priority()
	}
	for item, err := range in.each(NewDir, inOrder(names), in.MoveAside) {
		if err != nil {
			return nil, err
		}
		if protocol.RoleOf(in.Owner(item.Handoff)) != protocol.RoleOf(role) || !mayTake(item, held) ||
			in.PassOver != nil && in.PassOver(item) {
			continue
		}
		priority = cmp.Or(priority, item.Priority())
		if take == TakeAll || item.Priority() == priority {
			item.dropLargeBody()
			items = append(items, item)
		} else if item.Priority() > priority && strings.HasPrefix(item.Name(), item.Priority()) {
			break // names sort by priority, so the rest need not be read
		}
		if take == TakeOne || take == TakeOneAsBatch {
			break
		}
	}
	return items, nil
}

// MoveAside is an OnDamage that moves the file to failed/, and adds it to SetAside.
func (in *Inbox) MoveAside(file string, d *safedir.Damage) error {
	to, err := in.Reject(file, d.Cause)
	if err == nil {
		in.SetAside = append(in.SetAside, &safedir.Damage{Path: to, Cause: d.Cause})
	}
	return err
}

// HasMail reports whether Accept would find work for a role.
func (in *Inbox) HasMail(role string) (bool, error) {
	items, err := in.choose(role, TakeOne, nil)
	return len(items) > 0, err
}

// An Outcome is how work ended. The zero value is that it has not.
type Outcome struct {
	At        time.Time
	Failure   string // the reason, if the agent gave up
	Cancelled bool
}

// stamp also removes the stamps of any other outcome, which an interrupted call
// or a retry may have left.
func (o Outcome) stamp(h *protocol.Handoff) {
	h.Set(protocol.CompletedAt, "")
	h.Set(protocol.CancelledAt, "")
	if o.Cancelled {
		h.Stamp(protocol.CancelledAt, o.At)
	} else if !o.At.IsZero() {
		h.Stamp(protocol.CompletedAt, o.At)
	}
	h.Set(protocol.FailedReason, o.Failure)
}

// Complete stamps work and moves it to inbox/completed in one rename, so that a
// batch is never half completed. It updates the work's paths.
func (in *Inbox) Complete(w *Work, outcome Outcome) error {
	to, err := in.freeName(CompletedDir, w.Name())
	if err != nil {
		return err
	}
	if err := in.restamp(w.Items, outcome.stamp); err != nil {
		return err
	}
	if w.Batch {
		if err := in.Dir.Sync(w.File); err != nil {
			return err
		}
	}
	// The record lets status find work that was given up without reading history.
	// It counts only once the work is there, with its reason.
	record := path.Join(GaveUpDir, path.Base(to))
	if outcome.Failure == "" {
		_ = in.Dir.Remove(record) // left by an interrupted --fail, and harmless
	} else if err := cmp.Or(in.Dir.Touch(record), in.Dir.Sync(GaveUpDir)); err != nil {
		return err
	}
	counts := in.Counts()
	if err := in.Dir.Rename(w.File, to); err != nil {
		return err
	}
	for _, item := range w.Items {
		item.File = to + item.File[len(w.File):]
		item.Path = in.Dir.Path(item.File)
	}
	w.File, w.Path = to, in.Dir.Path(to)
	counts.Done[w.Role] += len(w.Items)
	in.storeCounts(counts)
	in.sweepWorkMarks(w.Role)
	if w.Items[0].Get(protocol.Run) != "" {
		in.Dir.Ring(DaemonBell) // a task may have ended
	}
	return in.Dir.Sync(CompletedDir)
}

// Completed returns the role's completed work that ref names, or nil.
func (q *Queue) Completed(role, ref string) (*Work, error) {
	names, err := q.Dir.List(CompletedDir)
	if err != nil {
		return nil, err
	}
	// Newest batches first, and no file whose name says that it is another.
	slices.Sort(names)
	for _, name := range slices.Backward(names) {
		if !protocol.IsBatch(name) && !mayBe(name, ref) {
			continue
		}
		w, err := q.LoadWork(CompletedDir, name, IgnoreDamage)
		if err != nil {
			return nil, err
		}
		if protocol.RoleOf(w.Role) == protocol.RoleOf(role) && w.Is(ref) {
			return w, nil
		}
	}
	return nil, nil
}

// mayBe reports whether a file of that name could be the one that ref names.
func mayBe(name, ref string) bool {
	if path.Ext(ref) == protocol.Extension {
		return name == path.Base(ref)
	}
	id := protocol.IDOf(name)
	return id == ref || id == "" || !protocol.IsID(ref)
}
