package task

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// The files, within the root's queue.
const (
	tasksDir    = "tasks"
	openDir     = "tasks/open"  // records that may still change
	endedDir    = "tasks/ended" // finished and cancelled; a file of the same name in openDir is a later run
	eventsDir   = "tasks/events"
	adoptedFile = "tasks/adopted" // exists once Adopt has run

	extension = ".json"
	maxRecord = 64 << 20
)

// A Store is the files that hold the records. Anyone may read them, and only the desk writes.
type Store struct {
	project *project.Project
	root    *queue.Queue // nil if the root has no queue yet
}

// NewStore returns the records in a root's open queue.
func NewStore(p *project.Project, root *queue.Queue) Store { return Store{p, root} }

func fileName(task string) string { return protocol.Digest(task) + extension }

// Record returns a task's latest record, or nil.
func (s Store) Record(task string) (*Record, error) {
	// In the order that a record moves, so that one on its way is found.
	for _, dir := range []string{openDir, endedDir} {
		if r, err := s.load(path.Join(dir, fileName(task)), task); r != nil || err != nil {
			return r, err
		}
	}
	return nil, nil
}

// load reads a record, or returns nil if there is no such file. A damaged file reads as a
// failed task of the given name.
func (s Store) load(file, name string) (*Record, error) {
	if s.root == nil {
		return nil, nil
	}
	if r := recall(s.root.Dir, file); r != nil {
		return r, nil
	}
	r := &Record{}
	info, err := s.root.Dir.ReadJSON(file, maxRecord, r)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil && !safedir.IsDamage(err) {
		return nil, err
	}
	if err == nil && fileName(r.Name) == path.Base(file) {
		remember(s.root.Dir, file, info, r)
		return r, nil
	}
	end := &End{State: Failed, Cause: "its record is damaged: " + s.root.Dir.Path(file)}
	if info != nil {
		end.At = info.ModTime()
	}
	return &Record{Name: name, End: end}, nil
}

func (s Store) list(dir string) ([]string, error) {
	if s.root == nil {
		return nil, nil
	}
	names, err := s.root.Dir.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, extension) }), err
}

func (s Store) loadAll(dir string, names []string) ([]*Record, error) {
	records := make([]*Record, len(names))
	err := safedir.Parallel(len(names), func(i int) (err error) {
		records[i], err = s.load(path.Join(dir, names[i]), names[i])
		return err
	})
	return slices.DeleteFunc(records, func(r *Record) bool { return r == nil }), err
}

// latest returns the names of the n files that were written last.
func (s Store) latest(dir string, names []string, n int) []string {
	if n < 0 || n >= len(names) {
		return names
	}
	folder, err := s.root.Dir.OpenFile(dir, os.O_RDONLY)
	if err != nil {
		return names[:n] // reading them reports the cause
	}
	defer folder.Close()
	type dated struct {
		name string
		time int64
	}
	files := make([]dated, len(names))
	for i, name := range names {
		var stat unix.Stat_t
		_ = unix.Fstatat(int(folder.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW) // one that is gone sorts last
		files[i] = dated{name, stat.Mtim.Nano()}
	}
	slices.SortFunc(files, func(a, b dated) int { return cmp.Compare(b.time, a.time) })
	newest := make([]string, n)
	for i := range newest {
		newest[i] = files[i].name
	}
	return newest
}

func (s Store) adopted() bool {
	return s.root != nil && project.Exists(s.root.Dir.Path(adoptedFile))
}

// Save stores a record durably. Its event is stored first, so that a crash can repeat
// the event and cannot lose it.
func (s Store) Save(r *Record) error {
	if err := s.announce(r); err != nil {
		return err
	}
	return s.root.Dir.StoreJSON(path.Join(openDir, fileName(r.Name)), r)
}

// Flush makes the open records survive a power cut.
func (s Store) Flush() error { return s.root.Dir.Sync(openDir) }

// MoveToEnded files a record that can no longer change.
func (s Store) MoveToEnded(r *Record) error {
	name := fileName(r.Name)
	return s.root.Dir.Move(path.Join(openDir, name), path.Join(endedDir, name))
}

// inRoot calls do with the folder of the root's queue.
func inRoot(p *project.Project, do func(safedir.Dir) error) error {
	return queue.With(p, p.Root, func(q *queue.Queue) error { return do(q.Dir) })
}

// An Event is news for the person: a task has finished, failed or been held.
type Event struct {
	State  State  `json:"event"`
	Task   string `json:"task"`
	Text   string `json:"text"`
	Branch string `json:"branch,omitempty"`

	file    string
	written int64 // tells it from a later event in the same file
}

// announce stores an event if the record says that the task has finished, failed or been held.
func (s Store) announce(r *Record) error {
	event := Event{Task: r.Name}
	switch {
	case r.EndedAs(Finished):
		event.State, event.Text, event.Branch = Finished, protocol.Short(r.End.Commit), r.End.Branch
	case r.EndedAs(Failed):
		event.State, event.Text = Failed, r.End.Cause
	case r.End == nil && r.Last().Parked.IsHold():
		event.State, event.Text = Held, holdText(r)
	default:
		return nil
	}
	// Named after the step, so that a repeat replaces it, and events sort by age.
	name := fmt.Sprintf("%d-%s-%s", r.Last().At.UnixMilli(), event.State, fileName(r.Name))
	return s.root.Dir.StoreJSON(path.Join(eventsDir, name), event)
}

// Events returns the stored events, the oldest first. Each stays until it is forgotten,
// so a crash may repeat an event and cannot lose one.
func Events(p *project.Project) ([]Event, error) { return read(p, (*Reader).events) }

func (rd *Reader) events() (events []Event, err error) {
	names, err := rd.list(eventsDir)
	slices.Sort(names)
	for _, name := range names {
		event := Event{file: path.Join(eventsDir, name)}
		info, unreadable := rd.root.Dir.ReadJSON(event.file, maxRecord, &event)
		switch {
		case unreadable == nil:
			event.written = info.ModTime().UnixNano()
			events = append(events, event)
		case safedir.IsDamage(unreadable):
			err = cmp.Or(err, rd.root.Dir.Remove(event.file))
		case !errors.Is(unreadable, fs.ErrNotExist):
			return events, unreadable
		}
	}
	return events, err
}

// Forget removes an event that the person has been told of.
func (e Event) Forget(p *project.Project) error {
	return inRoot(p, func(dir safedir.Dir) error {
		if info, err := dir.Stat(e.file); err == nil && info.ModTime().UnixNano() != e.written {
			return nil // the task was retried, and has failed again
		}
		return dir.Remove(e.file)
	})
}
