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
		switch names, busy, err := q.Backlog(); {
		case err != nil:
		case len(names) > 0:
			loaded = append(loaded, q)
		case !busy && available(q):
			free = append(free, q)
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
	for i := range min(len(names), len(free)) {
		if err := in.Transfer(names[i], free[i]); err != nil {
			return given, err
		}
		given = append(given, free[i].Residents[0])
	}
	return given, nil
}
