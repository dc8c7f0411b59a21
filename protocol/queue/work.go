package queue

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// MaxCopy is the largest file in an inbox. A copy has the stamps, and a task's
// request and history, beyond what was sent.
const MaxCopy = 4 * protocol.MaxHandoff

// An Item is a handoff file in a queue.
type Item struct {
	*protocol.Handoff
	Path     string
	Modified time.Time
	File     string // Path, within the queue
	Mode     fs.FileMode

	bodyOnDisk bool // and Body is nil
}

// maxBodyKept is the largest body that an item of a batch keeps in memory.
const maxBodyKept = 16 << 10

// dropLargeBody lets a batch of any size be worked on in the memory of a few files.
func (item *Item) dropLargeBody() {
	if len(item.Body) > maxBodyKept {
		item.Body = nil
		item.bodyOnDisk = true
	}
}

// Payload returns the body, which for waiting or current work may have to be read again.
func (item *Item) Payload() ([]byte, error) {
	if !item.bodyOnDisk {
		return item.Body, nil
	}
	data, err := os.ReadFile(item.Path)
	if err != nil {
		return nil, err
	}
	h, err := protocol.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", item.Path, err)
	}
	return h.Body, nil
}

// Name returns the file's name.
func (item *Item) Name() string { return path.Base(item.File) }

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

// GivenUp reports whether an agent gave the item up and nobody has dealt with that.
func (item *Item) GivenUp() bool {
	return item.Get(protocol.FailedReason) != "" && item.Get(protocol.CancelledAt) == ""
}

// Work is what a role has accepted: a task, or a batch in its folder.
type Work struct {
	Role      string
	Items     []*Item
	Batch     bool
	Path      string  // of the task's file or the batch's folder
	Unseen    bool    // accepted, but never printed
	Resumed   bool    // printed before
	Forwarded string  // once all of it has been handed on, the id of a handoff that did so
	Sent      []*Item // the handoffs that have handed on any of it
	File      string  // Path, within the queue
}

// Name returns the name of the task's file or the batch's folder.
func (w *Work) Name() string { return path.Base(w.File) }

// SentFor returns the latest handoff that has handed on one of the work's tasks.
func (w *Work) SentFor(task string) *Item {
	for _, sent := range slices.Backward(w.Sent) {
		if slices.Contains(sent.Tasks(), task) {
			return sent
		}
	}
	return nil
}

// forwardOf returns the id of a handoff that has handed on all of an item, or "".
func (w *Work) forwardOf(item *Item) (id string) {
	for _, task := range item.Tasks() {
		sent := w.SentFor(task)
		if sent == nil {
			return ""
		}
		id = sent.Get(protocol.ID)
	}
	return id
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

// OnDamage hears of a damaged file that a reader meets. The reader skips the
// file, unless this returns an error.
type OnDamage func(file string, d *safedir.Damage) error

// IgnoreDamage skips damaged files.
func IgnoreDamage(string, *safedir.Damage) error { return nil }

// CollectDamage skips damaged files, and adds them to a list.
func CollectDamage(list *[]*safedir.Damage) OnDamage {
	return func(_ string, d *safedir.Damage) error {
		*list = append(*list, d)
		return nil
	}
}

// Load reads a file that can be served. Any other is a *safedir.Damage.
func (q *Queue) Load(file string) (*Item, error) {
	data, info, err := q.Dir.Read(file, MaxCopy)
	if err != nil {
		return nil, err
	}
	h, err := protocol.Parse(data)
	if err == nil {
		err = h.Servable()
	}
	if err != nil {
		return nil, &safedir.Damage{Path: q.Dir.Path(file), Cause: err}
	}
	return &Item{Handoff: h, Path: q.Dir.Path(file), Modified: info.ModTime(), File: file, Mode: info.Mode().Perm()},
		nil
}

// LoadSound is Load, but returns nil for a file that is damaged or has moved
// on. A reader that does not hold the lock races with the helpers.
func (q *Queue) LoadSound(file string, damaged OnDamage) (*Item, error) {
	item, err := q.Load(file)
	if damage, ok := errors.AsType[*safedir.Damage](err); ok {
		return nil, damaged(file, damage)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return item, err
}

// each yields the sound files among some names in a folder.
func (q *Queue) each(dir string, names iter.Seq[string], damaged OnDamage) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		for name := range names {
			item, err := q.LoadSound(path.Join(dir, name), damaged)
			if item == nil && err == nil {
				continue
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}

// inOrder yields names, the most urgent first. Most callers want only the first, which does not
// take a sort to find.
func inOrder(names []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if len(names) == 0 || !yield(slices.MinFunc(names, protocol.CompareUrgency)) {
			return
		}
		slices.SortFunc(names, protocol.CompareUrgency)
		for _, name := range names[1:] {
			if !yield(name) {
				return
			}
		}
	}
}

// Files returns the handoff files that a name in a folder stands for: itself,
// those of a batch, or none.
func (q *Queue) Files(dir, name string) ([]string, error) {
	file := path.Join(dir, name)
	if isHandoff(name) {
		return []string{file}, nil
	}
	if !protocol.IsBatch(name) {
		return nil, nil
	}
	info, err := q.Dir.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil, nil
	}
	files, err := q.Handoffs(file)
	for i, member := range files {
		files[i] = path.Join(file, member)
	}
	return files, err
}

// LoadWork reads the task or batch of that name in dir. It has no items if it
// is neither, or empty, or gone.
func (q *Queue) LoadWork(dir, name string, damaged OnDamage) (*Work, error) {
	w := &Work{Batch: protocol.IsBatch(name), File: path.Join(dir, name)}
	w.Path = q.Dir.Path(w.File)
	files, err := q.Files(dir, name)
	if err != nil {
		return nil, err
	}
	for item, err := range q.each("", inOrder(files), damaged) {
		if err != nil {
			return nil, err
		}
		if dir == InProcessDir {
			item.dropLargeBody()
		}
		w.Items = append(w.Items, item)
	}
	if len(w.Items) > 0 {
		w.Role = q.Owner(w.Items[0].Handoff)
	}
	return w, nil
}

// works reads all the tasks and batches in a folder, empty batches too.
func (q *Queue) works(dir string, damaged OnDamage) (all []*Work, err error) {
	names, err := q.Dir.List(dir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		w, err := q.LoadWork(dir, name, damaged)
		if err != nil {
			return nil, err
		}
		if w.Batch || len(w.Items) > 0 {
			all = append(all, w)
		}
	}
	return all, nil
}

// inProcess returns everything in process in the worktree, empty batches too.
func (q *Queue) inProcess(damaged OnDamage) ([]*Work, error) {
	all, err := q.works(InProcessDir, damaged)
	for _, w := range all {
		if w.Role == "" {
			continue
		}
		if err := q.readMarks(w); err != nil {
			return nil, err
		}
	}
	return all, err
}

// Current returns a role's work in process, or nil, without taking the lock.
func (q *Queue) Current(role string) (*Work, error) {
	all, err := q.inProcess(IgnoreDamage)
	if at := slices.IndexFunc(all, func(w *Work) bool { return w.Role == role }); at >= 0 {
		return all[at], nil
	}
	return nil, err
}
