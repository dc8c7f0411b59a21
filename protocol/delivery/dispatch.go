package delivery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
)

// Dispatch shares out a role's mail, so that none waits behind a busy worker
// while another is free. Mail is delivered to the first worker's inbox, and moves
// from there. available says whether a worker may be given any. Dispatch returns
// those that were; its error is safedir.ErrHeld if a helper was in the way.
func Dispatch(p *project.Project, workers config.Roles, available func(*queue.Queue) bool) (given []string, err error) {
	var free, loaded []*queue.Queue
	for _, worker := range workers {
		q, err := queue.Open(p, worker.Path)
		if err != nil {
			continue // it takes no work, and status says why
		}
		defer q.Close()
		names, busy, err := q.Backlog()
		// Work that was put behind the rest keeps nobody busy.
		busy = busy || slices.ContainsFunc(names, func(name string) bool { return !protocol.IsLater(name) })
		switch {
		case err != nil:
		case !busy && available(q):
			free = append(free, q)
		case len(names) > 0:
			loaded = append(loaded, q)
		}
	}
	for _, q := range loaded {
		if len(free) == len(given) {
			break
		}
		more, failed := shareOut(q, available(q), free[len(given):])
		given = append(given, more...)
		err = errors.Join(err, failed)
	}
	return given, err
}

func shareOut(q *queue.Queue, available bool, free []*queue.Queue) (given []string, err error) {
	// Under the lock, since accepting rewrites a file where it stands.
	in, err := q.TryLockInbox()
	if err != nil {
		return nil, err
	}
	defer in.Unlock()
	names, busy, err := q.Backlog()
	if err != nil || len(names) == 0 {
		return nil, err
	}
	slices.SortFunc(names, protocol.CompareUrgency)
	if available && !busy {
		names = names[1:] // it is about to take that one itself
	}
	for _, name := range names {
		to := free[len(given)]
		moved, err := transfer(in, name, to)
		if moved {
			given = append(given, to.Residents[0])
		}
		if err != nil || len(given) == len(free) {
			return given, err
		}
	}
	return given, nil
}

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
