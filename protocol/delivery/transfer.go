package delivery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
)

// transfer gives a waiting file to another worker of the role, and reports whether it
// did. It is one rename, so after any crash exactly one of them has it.
func transfer(in *queue.Inbox, name string, to *queue.Queue) (moved bool, err error) {
	if taken, err := to.Dir.Exists(path.Join(queue.NewDir, name)); taken || err != nil {
		return false, cmp.Or(err, fmt.Errorf("%s has a different file named %s", to.Worktree, name))
	}
	item, err := in.LoadSound(path.Join(queue.NewDir, name), in.MoveAside)
	if item == nil {
		return false, err
	}
	// If the worker was killed while it asked a question, the work that the answer needs is
	// still in its worktree. The answer must stay with it.
	memo := memoOf(item)
	current, _ := in.Current(in.Residents[0]) // work that cannot be read is not put down either
	if item.Get(protocol.Run) != "" && current != nil && memoOf(current.Items[0]) == memo {
		return false, nil
	}
	// Copy the memo of any unfinished work first, so that no crash leaves the mail without it.
	giver := rolestate.Of(in.Queue, in.Residents[0])
	var putDown json.RawMessage
	if err := giver.Recall(memo, &putDown); err != nil {
		return false, err
	}
	if putDown != nil {
		if err := rolestate.Of(to, to.Residents[0]).Remember(memo, putDown); err != nil {
			return false, err
		}
	}
	if err := in.Dir.MoveTo(to.Dir, queue.NewDir, name); err != nil {
		return false, err
	}
	to.Ring(to.Residents[0])
	return true, errors.Join(to.Dir.Sync(queue.NewDir), in.Dir.Sync(queue.NewDir), giver.Remember(memo, nil))
}

func memoOf(item *queue.Item) string {
	return rolestate.PutDownMemo(item.Get(protocol.Task), item.Get(protocol.Run), item.Get(protocol.Head),
		item.Get(protocol.Base))
}
