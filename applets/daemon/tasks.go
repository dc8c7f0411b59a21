package daemon

import (
	"errors"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// openDesk takes the desk for the rest of this turn of the loop. Only the daemon
// with the operator's outbox may change the records.
func (d *daemon) openDesk() (err error) {
	switch {
	case d.desk != nil:
		return nil
	case d.deskTaken:
		return delivery.ErrUndecided // or later mail would pass what has had to wait
	}
	opener := desk.OtherDaemon
	if d.holds(d.proj.Root) {
		opener = desk.Daemon
	}
	d.desk, err = desk.Open(d.proj, opener, d.env.Now)
	d.deskTaken = errors.Is(err, safedir.ErrHeld)
	if d.deskTaken {
		return delivery.ErrUndecided // whoever has it rings when done
	}
	return err
}

func (d *daemon) route(h *protocol.Handoff) ([]delivery.Copy, error) {
	if h.Get(protocol.Task) == "" {
		return desk.PlainCopies(h), nil
	}
	if err := d.openDesk(); err != nil {
		return nil, err
	}
	return d.desk.Route(h)
}

// restPerHundred is the pause after reading that many open records. Read at every turn, a
// long backlog would leave the lander no time. The next rescan makes up for what is missed.
const restPerHundred = 100 * time.Millisecond

func (d *daemon) resting() bool { return time.Now().Before(d.restUntil) }

// syncTasks ends a turn of the loop. Unless mail is left to deliver, it brings the
// records up to date.
func (d *daemon) syncTasks(busy bool) {
	var ours *project.Project
	if d.settings.Chain.Roles != nil && d.holds(d.proj.Root) {
		ours = d.proj
	}
	d.notify.proj.Store(ours)
	if !busy && ours != nil && !d.resting() && d.tasks.Changed() {
		err := d.openDesk()
		if err == nil {
			var open []task.Status
			open, err = d.desk.Sync()
			d.restUntil = time.Now().Add(time.Duration(len(open)/100) * restPerHundred)
		}
		if err != nil {
			d.tasks = task.Watch(d.proj) // so that the next turn tries again
		}
		if err != delivery.ErrUndecided {
			d.log.complain("tasks", err)
		}
		d.notify.Poke()
		for _, role := range d.proj.Roles {
			d.wakers.poke(role.Name) // a task that was in the way may no longer be held
		}
	}
	d.deskTaken = false
	if d.desk != nil {
		d.desk.Close()
		d.desk = nil
	}
}
