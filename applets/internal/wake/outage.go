package wake

import (
	"context"
	"time"

	"swarmbox/applets/internal/clients"
	"swarmbox/protocol"
)

// An outage is what a client in a pane has said of its model's service. Such a
// client stops in the middle of its work, and stays idle until it is woken.
type outage struct {
	protocol.Outage
	turn  time.Time // the end of the last turn that was taken in
	woken bool      // since then
}

// observe takes in how the last turn ended. moved is when work last did.
func (o *outage) observe(client string, turn clients.Turn, moved, now time.Time) {
	if o.woken && moved.After(o.Until) {
		o.Outage = protocol.Outage{}
	}
	if turn.Ended.IsZero() || turn.Ended.Equal(o.turn) {
		return
	}
	o.turn, o.woken = turn.Ended, false
	if turn.Outage == "" || !o.Lasts(now) {
		o.Outage = protocol.Outage{}
	}
	if turn.Outage != "" {
		o.Extend(protocol.WithLastWords(client+" met "+string(turn.Outage), turn.LastWords), turn.Reset, now)
	}
}

// sitOut takes the place of all other wake-ups from the start of an outage until the
// agent has been woken from it. It reports whether it did.
func (w *Waker) sitOut(ctx context.Context) bool {
	now := time.Now()
	if w.role.LastTurn == nil || !w.schedule.open() {
		return false
	}
	w.outage.observe(w.role.Agent, w.role.LastTurn(), w.schedule.moved, now)
	if w.outage.Cause == "" || w.outage.woken {
		return false
	}
	w.schedule.tries = 0 // the agent is not to blame for those that went unanswered
	var held hold
	if !now.Before(w.outage.Until) {
		a := attempt{working: w.schedule.working(), reminds: w.schedule.working()}
		w.outage.woken, held = w.agent.wake(ctx, a, func() bool { return true })
	}
	if w.outage.woken {
		w.role.Log("woke %s after: %s", w.role.Name, w.outage.Cause)
		w.schedule.woke(reminder, now)
	}
	held.routine = true // the client may be going on by itself
	w.publish(held, now)
	return true
}
