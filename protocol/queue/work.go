package queue

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// maxCopy allows for the stamps that a file of the largest size gathers.
const maxCopy = protocol.MaxHandoff + 4096

// An Item is a handoff file in a queue.
type Item struct {
	*protocol.Handoff
	Path     string
	Modified time.Time
	name     string // Path, within the queue
	mode     fs.FileMode
}

// Name returns the file's name.
func (item *Item) Name() string { return path.Base(item.name) }

// Since returns a stamp, or for a file without it, when that was last written.
func (item *Item) Since(stamp protocol.Header) time.Time {
	if t := item.Time(stamp); !t.IsZero() {
		return t
	}
	return item.Modified
}

// Is reports whether ref is the item's id, name or path.
func (item *Item) Is(ref string) bool {
	return ref == item.Get(protocol.ID) || path.Base(ref) == item.Name()
}

// Work is what a role has accepted: a task, or a batch in its folder.
type Work struct {
	Role      string
	Items     []*Item
	Batch     bool
	Path      string // of the task's file or the batch's folder
	Unseen    bool   // accepted, but never printed
	Resumed   bool   // printed before
	Forwarded string // the id of a git_handoff sent since it was accepted
	name      string // Path, within the queue
}

// Name returns the name of the task's file or the batch's folder.
func (w *Work) Name() string { return path.Base(w.name) }

// Handoffs returns the work's files, in order. There may be no work.
func (w *Work) Handoffs() (all []*protocol.Handoff) {
	if w != nil {
		for _, item := range w.Items {
			all = append(all, item.Handoff)
		}
	}
	return all
}

// ForwardedAs is Forwarded, or for work that was forwarded and then went stale,
// the git_handoff that was sent for it then.
func (w *Work) ForwardedAs() string {
	for _, item := range w.Items {
		if item.Get(protocol.Forwarded) == "" {
			return w.Forwarded
		}
	}
	return cmp.Or(w.Forwarded, w.Items[0].Get(protocol.Forwarded))
}

// Is reports whether ref names the work or one of its files.
func (w *Work) Is(ref string) bool {
	return path.Base(ref) == w.Name() || slices.ContainsFunc(w.Items, func(item *Item) bool { return item.Is(ref) })
}

// load reads a file that can be served. Any other is a *Damage.
func (q *Queue) load(name string) (*Item, error) {
	data, info, err := q.read(name, maxCopy)
	if err != nil {
		return nil, err
	}
	h, err := protocol.Parse(data)
	if err == nil {
		err = h.Servable()
	}
	if err != nil {
		return nil, q.damage(name, err)
	}
	return &Item{h, q.abs(name), info.ModTime(), name, info.Mode().Perm()}, nil
}

// each loads the named files of a folder. It passes over those that have moved
// on, since a reader without the lock races with the helpers, and hands the
// damaged ones to damaged.
func (q *Queue) each(dir string, names iter.Seq[string], damaged func(*Damage) error) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for name := range names {
			item, err := q.load(path.Join(dir, name))
			if damage, ok := errors.AsType[*Damage](err); ok {
				if err = damaged(damage); err == nil {
					continue
				}
			}
			if !errors.Is(err, fs.ErrNotExist) && (!yield(item, err) || err != nil) {
				return
			}
		}
	}
}

func ignoreDamage(*Damage) error { return nil }

// inOrder yields names sorted. Most callers want only the first, which does not
// take a sort to find.
func inOrder(names []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(names) == 0 || !yield(slices.Min(names)) {
			return
		}
		slices.Sort(names)
		for _, name := range names[1:] {
			if !yield(name) {
				return
			}
		}
	}
}

// loadWork reads the task or batch of that name in dir. It has no items if it
// is neither, or empty, or gone.
func (q *Queue) loadWork(dir, name string, damaged func(*Damage) error) (*Work, error) {
	w := &Work{Batch: isBatch(name), name: path.Join(dir, name)}
	w.Path = q.abs(w.name)
	var names []string
	if isHandoff(name) {
		names = []string{name}
	} else if w.Batch {
		info, err := q.root.Lstat(w.name)
		if err == nil && info.IsDir() {
			dir = w.name
			names, err = q.handoffs(dir)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, q.explain("list", w.name, err)
		}
	}
	for item, err := range q.each(dir, inOrder(names), damaged) {
		if err != nil {
			return nil, err
		}
		w.Items = append(w.Items, item)
	}
	if len(w.Items) > 0 {
		w.Role = q.owner(w.Items[0].Handoff)
	}
	return w, nil
}

// inProcess returns everything in process in the worktree, empty batches too.
func (q *Queue) inProcess(damaged func(*Damage) error) (all []*Work, err error) {
	names, err := q.list(inProcessDir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		w, err := q.loadWork(inProcessDir, name, damaged)
		if err == nil && w.Role != "" {
			err = q.readMarks(w)
		}
		if err != nil {
			return nil, err
		}
		if w.Batch || len(w.Items) > 0 {
			all = append(all, w)
		}
	}
	return all, nil
}

// Current returns a role's work in process, or nil, without taking the lock.
func (q *Queue) Current(role string) (*Work, error) {
	all, err := q.inProcess(ignoreDamage)
	if at := slices.IndexFunc(all, func(w *Work) bool { return w.Role == role }); at >= 0 {
		return all[at], nil
	}
	return nil, err
}
