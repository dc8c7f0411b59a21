package rolestate

import (
	"bytes"
	"encoding/json"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

const (
	setbacksFile     = "setbacks.json"
	setbacksLockFile = "setbacks.lock"
)

// Setbacks are what a role's headless workers remember of failures, together and
// across restarts. Work is known by the id of its handoff.
type Setbacks struct {
	Outage  protocol.Outage   `json:"outage,omitzero"`
	Streak  []string          `json:"streak,omitempty"` // the work that has failed since the last success
	Strikes map[string]Strike `json:"strikes,omitempty"`
}

// A Strike counts the failures of one piece of work outside an outage.
type Strike struct {
	Count int       `json:"count"`
	At    time.Time `json:"at"`
	// Alone says that other work has succeeded since, so the program is not at fault.
	Alone bool `json:"alone,omitempty"`
}

// Setbacks returns what the headless workers of a role have noted in this queue.
func (f Files) Setbacks() (s Setbacks) {
	_, _ = f.dir.ReadJSON(f.file(setbacksFile), queue.MaxCopy, &s) // without it, some work only gets more tries
	return s
}

// ChangeSetbacks updates them, under a lock that the role's workers share.
func (f Files) ChangeSetbacks(change func(*Setbacks)) error {
	lock, err := f.dir.Lock(f.file(setbacksLockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	s := f.Setbacks()
	before, _ := json.Marshal(s) // plain fields
	change(&s)
	after, _ := json.Marshal(s)
	if bytes.Equal(before, after) {
		return nil
	}
	return f.dir.Replace(f.file(setbacksFile), after)
}
