package queue

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// causeExtension ends the name of the file that says why a handoff failed.
const causeExtension = ".error"

// maxFileName is the longest name that a file system takes.
const maxFileName = 255

// A Rejected is a file in failed/.
type Rejected struct {
	Path  string
	Cause string
	At    time.Time
	Item  *Item // nil if it is no handoff at all
}

func (r Rejected) is(ref string) bool {
	name := path.Base(r.Path)
	return path.Base(ref) == name || ref == protocol.IDOf(name) || r.Item != nil && r.Item.Is(ref)
}

// Reject moves a file that can never be used to failed/, with the cause beside
// it, and returns where it went.
func (q *Queue) Reject(file string, cause error) (string, error) {
	name := path.Base(file)
	if len(name+causeExtension) > maxFileName {
		name = protocol.Suffixed(name, "")
	}
	to, err := q.freeName(FailedDir, name)
	if err != nil {
		return "", err
	}
	// The cause goes first, so that no file is ever found there without one.
	if err := q.Dir.Write(to+causeExtension, fmt.Appendln(nil, cause), 0); err != nil {
		return "", err
	}
	return q.Dir.Path(to), q.Dir.Move(file, to)
}

// FailedBefore reports whether a handoff of that name was rejected and then put
// back. Its cause stays in failed/ until ClearCause.
func (q *Queue) FailedBefore(name string) bool {
	failed, _ := q.Dir.Exists(path.Join(FailedDir, name+causeExtension))
	return failed
}

// ClearCause removes the cause of a rejected file that has been put back.
func (q *Queue) ClearCause(name string) error {
	file := path.Join(FailedDir, name)
	if still, err := q.Dir.Exists(file); still || err != nil || len(name+causeExtension) > maxFileName {
		return nil
	}
	return q.Dir.Remove(file + causeExtension)
}

// Dismiss keeps a file that will never be delivered, where status does not
// show it, and returns where it went.
func (q *Queue) Dismiss(file string) (string, error) {
	to, err := q.freeName(DismissedDir, path.Base(file))
	if err != nil {
		return "", err
	}
	if err := q.Dir.Rename(file, to); err != nil {
		return "", err
	}
	_ = q.Dir.Rename(file+causeExtension, to+causeExtension) // there may be none
	return q.Dir.Path(to), q.Dir.Sync(DismissedDir)
}

func (q *Queue) rejected() (all []Rejected, err error) {
	names, err := q.Handoffs(FailedDir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		file := path.Join(FailedDir, name)
		r := Rejected{Path: q.Dir.Path(file), Cause: "no cause was recorded", At: q.Dir.Modified(file)}
		if cause, info, err := q.Dir.Read(file+causeExtension, MaxCopy); err == nil {
			r.Cause = protocol.OneLine(string(cause))
			r.At = info.ModTime()
		}
		if r.Item, err = q.LoadSound(file, IgnoreDamage); err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

// givenUp returns the completed work that an agent gave up, and that nobody has
// retried or cancelled since.
func (q *Queue) givenUp() (all []*Work, err error) {
	names, err := q.Dir.List(GaveUpDir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		w, err := q.LoadWork(CompletedDir, name, IgnoreDamage)
		if err != nil {
			return nil, err
		}
		w.Items = slices.DeleteFunc(w.Items, func(item *Item) bool { return !item.GivenUp() })
		if len(w.Items) > 0 {
			all = append(all, w)
		}
	}
	return all, nil
}

// A Match is what a person's reference names in one queue. The reference is an
// id, a file's name or path, or the name of a batch.
type Match struct {
	Rejected []Rejected
	GivenUp  []*Item
	Open     []*Item // waiting or in process
}

// Match finds what ref names, without the lock.
func (q *Queue) Match(ref string) (m Match, err error) {
	if m.Rejected, err = q.rejected(); err != nil {
		return m, err
	}
	m.Rejected = slices.DeleteFunc(m.Rejected, func(r Rejected) bool { return !r.is(ref) })
	givenUp, errGivenUp := q.givenUp()
	waiting, errWaiting := q.named(NewDir, ref)
	current, errCurrent := q.works(InProcessDir, IgnoreDamage)
	m.GivenUp = itemsNamed(givenUp, ref)
	m.Open = append(waiting, itemsNamed(current, ref)...)
	return m, errors.Join(errGivenUp, errWaiting, errCurrent)
}

// named returns the files in a folder that have ref as their id or name.
func (q *Queue) named(dir, ref string) (items []*Item, err error) {
	names, err := q.Handoffs(dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !mayBe(name, ref) })
	for item, err := range q.each(dir, inOrder(names), IgnoreDamage) {
		if err != nil {
			return nil, err
		}
		if item.Is(ref) {
			items = append(items, item)
		}
	}
	return items, err
}

func itemsNamed(works []*Work, ref string) (items []*Item) {
	for _, w := range works {
		for _, item := range w.Items {
			if item.Is(ref) || w.Name() == path.Base(ref) {
				items = append(items, item)
			}
		}
	}
	return items
}

// Retry puts a failed delivery back in the outbox, and work that was given up
// back in the inbox. It returns the files' new paths.
func (in *Inbox) Retry(ref string) (paths []string, err error) {
	m, err := in.Match(ref)
	if err != nil {
		return nil, err
	}
	for _, r := range m.Rejected {
		if err := in.retryRejected(r); err != nil {
			return paths, err
		}
		paths = append(paths, r.Item.Path)
	}
	counts := in.Counts()
	for _, item := range m.GivenUp {
		// Its stamps stay until it is accepted: without its reason, a crash
		// before the move would leave it looking done.
		role, was := in.Owner(item.Handoff), item.File
		if err := in.move([]*Item{item}, NewDir); err != nil {
			return paths, err
		}
		counts.Done[role]--
		in.tidy(was)
		in.storeCounts(counts)
		in.Ring(role)
		paths = append(paths, item.Path)
	}
	in.Dir.Ring(DaemonBell)
	return paths, nil
}

func (in *Inbox) retryRejected(r Rejected) error {
	if r.Item == nil {
		return fmt.Errorf("%s is not a whole handoff (%s).\n"+
			"Mend the file and retry, or dismiss it with `swarmbox cancel`",
			r.Path, r.Cause)
	}
	if !slices.Contains(in.Residents, r.Item.Get(protocol.Recipient)) {
		// The cause stays, and tells the daemon that some recipients may have a copy.
		return in.move([]*Item{r.Item}, OutboxDir)
	}
	name := r.Item.Name()
	if err := in.move([]*Item{r.Item}, NewDir); err != nil {
		return err
	}
	_ = in.ClearCause(name) // a leftover at worst
	return nil
}

// tidy removes the empty batch, and the record in gave_up/, that are of no use
// once a file has been retried or cancelled.
func (in *Inbox) tidy(was string) {
	if batch := path.Dir(was); protocol.IsBatch(path.Base(batch)) {
		_ = in.Dir.Remove(batch) // fails unless it is empty
		was = batch
	}
	w, err := in.LoadWork(CompletedDir, path.Base(was), IgnoreDamage)
	if err == nil && !slices.ContainsFunc(w.Items, (*Item).GivenUp) {
		_ = in.Dir.Remove(path.Join(GaveUpDir, path.Base(was))) // a leftover at worst
	}
}

// Cancel completes waiting or current work as cancelled, and dismisses failures.
// It returns the files' new paths.
func (in *Inbox) Cancel(ref string, now time.Time) (paths []string, err error) {
	m, err := in.Match(ref)
	if err != nil {
		return nil, err
	}
	counts := in.Counts()
	for _, item := range m.Open {
		was := item.File
		for _, task := range item.Tasks() {
			if strings.HasPrefix(was, InProcessDir) && item.owes() {
				if err := in.MarkCancelled(in.Owner(item.Handoff), task); err != nil {
					return paths, err
				}
			}
		}
		if err := in.advance([]*Item{item}, CompletedDir, Outcome{At: now, Cancelled: true}.stamp); err != nil {
			return paths, err
		}
		in.tidy(was)
		in.storeCounts(counts)
		paths = append(paths, item.Path)
	}
	for _, item := range m.GivenUp {
		dismiss := func(h *protocol.Handoff) { h.Stamp(protocol.CancelledAt, now) }
		if err := in.restamp([]*Item{item}, dismiss); err != nil {
			return paths, err
		}
		if err := in.Dir.Sync(path.Dir(item.File)); err != nil {
			return paths, err
		}
		counts.Done[in.Owner(item.Handoff)] = max(0, counts.Done[in.Owner(item.Handoff)]-1)
		in.tidy(item.File)
		in.storeCounts(counts)
		paths = append(paths, item.Path)
	}
	for _, r := range m.Rejected {
		to, err := in.Dismiss(path.Join(FailedDir, path.Base(r.Path)))
		if err != nil {
			return paths, err
		}
		paths = append(paths, to)
	}
	return paths, nil
}

// Withdraw takes a handoff out of the outbox, and returns it. A daemon may have
// staged copies of it, which Unstage then removes.
func (q *Queue) Withdraw(ref string) ([]*Item, error) {
	items, err := q.named(OutboxDir, ref)
	for i, item := range items {
		if item.Path, err = q.Dismiss(item.File); err != nil {
			return items[:i], err
		}
	}
	return items, err
}

// Unstage removes the staged copies of a handoff that has been withdrawn. A daemon looks
// for the original after it has staged them, so it publishes none from then on.
func (q *Queue) Unstage(id string) {
	q.Dir.Sweep(StagedDir, func(name string) bool {
		item, err := q.Load(path.Join(StagedDir, name))
		return err == nil && item.Get(protocol.ID) == id
	})
}
