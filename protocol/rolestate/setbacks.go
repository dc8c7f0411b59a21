package rolestate

import (
	"bytes"
	"encoding/json"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

const (
	setbacksFile     = "setbacks.json"
	setbacksLockFile = "setbacks.lock"
)

// Setbacks returns what the headless workers of a role have noted in this queue.
func (f Files) Setbacks() (s protocol.Setbacks) {
	_, _ = f.dir.ReadJSON(f.file(setbacksFile), queue.MaxCopy, &s) // without it, some work only gets more tries
	return s
}

// ChangeSetbacks updates them, under a lock that the role's workers share.
func (f Files) ChangeSetbacks(change func(*protocol.Setbacks)) error {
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
