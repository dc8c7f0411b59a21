package task

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// An Event is news for the person: a task has finished, failed or been held.
type Event struct {
	State State  `json:"event"`
	Task  string `json:"task"`
	Text  string `json:"text"`

	file    string
	written int64 // tells it from a later event in the same file
}

// announce stores an event if the record says that the task has finished, failed or been held.
func (s Store) announce(r *Record) error {
	event := Event{Task: r.Name}
	switch {
	case r.EndedAs(Finished):
		event.State, event.Text = Finished, protocol.Short(r.End.Commit)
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
