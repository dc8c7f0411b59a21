package queue

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"swarmbox/protocol"
)

// Backlog returns the names of the mail that waits in a worker's own queue, and
// whether it has work in process.
func (q *Queue) Backlog() (names []string, busy bool, err error) {
	names, err = q.Handoffs(NewDir)
	// Second, so that work that is being accepted is seen in one place or the other.
	current, errCurrent := q.Dir.ListSome(InProcessDir, 1)
	return names, len(current) > 0, cmp.Or(err, errCurrent)
}

// Transfer gives a waiting file to another worker of the role, and reports whether it
// did. It is one rename, so after any crash exactly one of them has it.
func (in *Inbox) Transfer(name string, to *Queue) (moved bool, err error) {
	if taken, err := to.Dir.Exists(path.Join(NewDir, name)); taken || err != nil {
		return false, cmp.Or(err, fmt.Errorf("%s has a different file named %s", to.Worktree, name))
	}
	item, err := in.LoadSound(path.Join(NewDir, name), in.setAside)
	if item == nil {
		return false, err
	}
	// A worker that was killed while it asked has yet to put down what the answer goes on with.
	memo := memoOf(item)
	current, _ := in.Current(in.Residents[0]) // work that cannot be read is not put down either
	if item.Get(protocol.Run) != "" && current != nil && memoOf(current.Items[0]) == memo {
		return false, nil
	}
	// Work that was put down goes along, and first, so that no crash parts them.
	var putDown json.RawMessage
	if err := in.Recall(in.Residents[0], memo, &putDown); err != nil {
		return false, err
	}
	if putDown != nil {
		if err := to.Remember(to.Residents[0], memo, putDown); err != nil {
			return false, err
		}
	}
	if err := in.Dir.MoveTo(to.Dir, NewDir, name); err != nil {
		return false, err
	}
	to.Ring(to.Residents[0])
	return true, errors.Join(to.Dir.Sync(NewDir), in.Dir.Sync(NewDir), in.Remember(in.Residents[0], memo, nil))
}

func memoOf(item *Item) string {
	return PutDownMemo(item.Get(protocol.Task), item.Get(protocol.Run), item.Get(protocol.Head), item.Get(protocol.Base))
}
