package queue

import (
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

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
