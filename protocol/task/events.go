package task

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

// An Event is news for the person: a task has finished, failed or been held.
type Event struct {
	State State  `json:"event"`
	Task  string `json:"task"`
	Text  string `json:"text"`
}

// announce stores the event, if any, that a record's new content amounts to.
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
	if err := s.write(path.Join(eventsDir, name), event); err != nil {
		return err
	}
	return s.root.Dir.Sync(eventsDir)
}

// Tell hands the stored events to a function, the oldest first. Each is forgotten
// once that returns true, so a crash may repeat an event and cannot lose one.
func Tell(p *project.Project, tell func(Event) bool) error {
	rd, err := newReader(p)
	if err != nil {
		return err
	}
	defer rd.close()
	names, err := rd.list(eventsDir)
	slices.Sort(names)
	for _, name := range names {
		file := path.Join(eventsDir, name)
		data, _, err := rd.root.Dir.Read(file, maxRecord)
		var event Event
		if err == nil && json.Unmarshal(data, &event) == nil && !tell(event) {
			return nil
		}
		if err := rd.root.Dir.Remove(file); err != nil {
			return err
		}
	}
	return err
}
