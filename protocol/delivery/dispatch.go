package delivery

import (
	"errors"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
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
