package queue

import (
	"bytes"
	"encoding/json"

	"swarmbox/protocol"
)

const (
	setbacksFile     = "setbacks.json"
	setbacksLockFile = "setbacks.lock"
)

// Setbacks returns what the headless workers of a role have noted in this queue.
func (q *Queue) Setbacks(role string) (s protocol.Setbacks) {
	_, _ = q.Dir.ReadJSON(roleFile(role, setbacksFile), MaxCopy, &s) // without it, some work only gets more tries
	return s
}

// ChangeSetbacks updates them, under a lock that the role's workers share.
func (q *Queue) ChangeSetbacks(role string, change func(*protocol.Setbacks)) error {
	lock, err := q.Dir.Lock(roleFile(role, setbacksLockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	s := q.Setbacks(role)
	before, _ := json.Marshal(s) // plain fields
	change(&s)
	after, _ := json.Marshal(s)
	if bytes.Equal(before, after) {
		return nil
	}
	return q.Dir.Replace(roleFile(role, setbacksFile), after)
}
