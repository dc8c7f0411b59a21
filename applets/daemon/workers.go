package daemon

import (
	"errors"
	"slices"
	"sync"

	"swarmbox/applets/internal/process"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/safedir"
)

// dispatch gives waiting mail to the workers that are free. It reports whether a
// helper was in the way, so that it is worth trying again at once.
func (d *daemon) dispatch() (again bool) {
	for _, role := range d.proj.Roles.Addresses() {
		workers := d.proj.Roles.WorkersOf(role)
		if len(workers) == 1 || !d.holds(workers[0].Path) {
			continue
		}
		given, err := delivery.Dispatch(d.proj, workers, d.availableAmong(workers))
		for _, worker := range given {
			d.wakers.poke(worker)
		}
		if errors.Is(err, safedir.ErrHeld) {
			again = true
		} else {
			d.log.complain("the workers of "+role, err)
		}
	}
	return again
}

// availableAmong passes over a worker without an agent, unless none of them has
// one: a person or a script may be playing them by hand.
func (d *daemon) availableAmong(workers config.Roles) func(*queue.Queue) bool {
	hasAgent := func(worker config.Role) bool {
		return process.OfAgent(worker.Name).Runs(d.proj) || queue.IsListening(d.proj, worker)
	}
	anyAgent := sync.OnceValue(func() bool { return slices.ContainsFunc(workers, hasAgent) })
	return func(q *queue.Queue) bool {
		worker := q.Residents[0]
		return !d.settings.IsRetired(worker) && !rolestate.Of(q, worker).Running() &&
			(q.Listening(worker) || process.OfAgent(worker).Runs(d.proj) || !anyAgent())
	}
}
