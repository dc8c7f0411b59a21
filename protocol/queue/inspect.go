package queue

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// A State is all that is open or amiss in a queue. It is read without a lock
// and without history.
type State struct {
	Outbox      int
	OutboxSince time.Time           // of the file that is next
	Waiting     map[string][]string // names by role; "" for files that are for nobody here
	WaitingFrom map[string]time.Time
	InProcess   []*Work
	Damaged     []*Damage // in inbox/new, where ready sets them aside by itself
	Obstacles   []*Damage // in process, where the helpers refuse them
	Failed      []Failure
	GaveUp      []*Work
}

// A Failure is a file in failed/.
type Failure struct {
	Path  string
	Cause string
	At    time.Time
	Item  *Item // nil if it is no handoff at all
}

// sample is how many waiting files are checked for damage, so that a deep inbox
// costs little more than its listing.
const sample = 25

// Inspect reads a queue's state.
func (q *Queue) Inspect() (*State, error) {
	s := &State{WaitingFrom: map[string]time.Time{}}
	queued, errOutbox := q.handoffs(outboxDir)
	if s.Outbox = len(queued); s.Outbox > 0 {
		s.OutboxSince = q.modified(path.Join(outboxDir, slices.Min(queued)))
	}
	var errs [4]error
	s.Waiting, errs[0] = q.waiting(collect(&s.Damaged))
	for role, names := range s.Waiting {
		if len(names) == 0 {
			continue
		}
		s.WaitingFrom[role] = q.modified(path.Join(newDir, slices.Min(names)))
		if len(q.residents) == 1 {
			for range q.each(newDir, slices.Values(names[:min(len(names), sample)]), collect(&s.Damaged)) {
			}
		}
	}
	s.InProcess, errs[1] = q.inProcess(collect(&s.Obstacles))
	s.InProcess = slices.DeleteFunc(s.InProcess, func(w *Work) bool { return len(w.Items) == 0 })
	s.Failed, errs[2] = q.failures()
	s.GaveUp, errs[3] = q.gaveUp()
	return s, errors.Join(append(errs[:], errOutbox)...)
}

// Open reports whether any mail is queued, waiting or in process.
func (s *State) Open() bool { return s.Outbox > 0 || len(s.WaitingFrom) > 0 || len(s.InProcess) > 0 }

// WorkOf returns all that a role has in process: one piece at most, unless the
// queue was changed by hand.
func (s *State) WorkOf(role string) []*Work {
	return slices.DeleteFunc(slices.Clone(s.InProcess), func(w *Work) bool { return w.Role != role })
}

func collect(list *[]*Damage) func(*Damage) error {
	return func(d *Damage) error {
		*list = append(*list, d)
		return nil
	}
}

func (q *Queue) modified(name string) time.Time {
	if info, err := q.root.Lstat(name); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

func (q *Queue) failures() (all []Failure, err error) {
	names, err := q.handoffs(failedDir)
	for name := range inOrder(names) {
		file := path.Join(failedDir, name)
		f := Failure{Path: q.abs(file), Cause: "no cause was recorded", At: q.modified(file)}
		if cause, info, err := q.read(file+errorExtension, maxCopy); err == nil {
			f.Cause, f.At = strings.Join(strings.Fields(string(cause)), " "), info.ModTime()
		}
		item, unread := q.load(file)
		if f.Item = item; !errors.As(unread, new(*Damage)) && !errors.Is(unread, fs.ErrNotExist) {
			err = errors.Join(err, unread)
		}
		all = append(all, f)
	}
	return all, err
}

// GivenUp reports whether an agent gave the item up and nobody has dealt with that.
func (item *Item) GivenUp() bool {
	return item.Get(protocol.FailedReason) != "" && item.Get(protocol.CancelledAt) == ""
}

func (q *Queue) gaveUp() (all []*Work, err error) {
	names, err := q.list(gaveUpDir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		w, err := q.loadWork(completedDir, name, ignoreDamage)
		if err != nil {
			return nil, err
		}
		if w.Items = slices.DeleteFunc(w.Items, func(item *Item) bool { return !item.GivenUp() }); len(w.Items) > 0 {
			all = append(all, w)
		}
	}
	return all, nil
}

// InEach calls do for each queue that exists.
func (p *Project) InEach(do func(*Queue) error) error {
	for _, worktree := range p.Worktrees() {
		q, err := p.Open(worktree)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = do(q)
			q.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Worktree returns the worktree that the queue belongs to.
func (q *Queue) Worktree() string { return q.worktree }

// ServiceOf is Service for a queue that is not open, or not there.
func (p *Project) ServiceOf(worktree string) Service {
	q, err := p.Open(worktree)
	if err != nil {
		return Service{}
	}
	defer q.Close()
	return p.Service(q)
}

// WatchMail watches all the open mail in the project.
func (p *Project) WatchMail() *Watch {
	var paths []string
	for _, worktree := range p.Worktrees() {
		paths = append(paths, queuePath(worktree, outboxDir), queuePath(worktree, newDir), queuePath(worktree, inProcessDir))
	}
	return watch(paths...)
}
