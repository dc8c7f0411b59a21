package queue

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"swarmbox/protocol"
)

// Backlog returns the names of the mail that waits in a worker's own queue, and
// whether it has work in process. It leaves out what was put behind the rest,
// which keeps nobody busy.
func (q *Queue) Backlog() (names []string, busy bool, err error) {
	names, err = q.Handoffs(NewDir)
	// Second, so that work that is being accepted is seen in one place or the other.
	current, errCurrent := q.Dir.ListSome(InProcessDir, 1)
	return slices.DeleteFunc(names, protocol.IsLater), len(current) > 0, cmp.Or(err, errCurrent)
}

// Transfer gives a waiting file to another worker of the role. It is one rename,
// so after any crash exactly one of them has it.
func (in *Inbox) Transfer(name string, to *Queue) error {
	if taken, err := to.Dir.Exists(path.Join(NewDir, name)); taken || err != nil {
		return cmp.Or(err, fmt.Errorf("%s has a different file named %s", to.Worktree, name))
	}
	item, err := in.LoadSound(path.Join(NewDir, name), in.setAside)
	if item == nil {
		return err
	}
	// Work that was put down goes along, and first, so that no crash parts them.
	memo := PutDownMemo(item.Get(protocol.Task), item.Get(protocol.Run), item.Get(protocol.Head), item.Get(protocol.Base))
	var putDown json.RawMessage
	if err := in.Recall(in.Residents[0], memo, &putDown); err != nil {
		return err
	}
	if putDown != nil {
		if err := to.Remember(to.Residents[0], memo, putDown); err != nil {
			return err
		}
	}
	if err := in.Dir.MoveTo(to.Dir, NewDir, name); err != nil {
		return err
	}
	to.Ring(to.Residents[0])
	return errors.Join(to.Dir.Sync(NewDir), in.Dir.Sync(NewDir), in.Remember(in.Residents[0], memo, nil))
}
