package health

import (
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
)

// Paused is the state of a role that waits for an outage to end.
const Paused pane.State = "paused"

const (
	LongOutage Kind = "outage"   // an outage has no end in sight
	Overtime   Kind = "overtime" // work in a pane has outlasted `timeout`
)

// isOvertime does not count the time before the end of an outage.
func (o *Snapshot) isOvertime(r *Role) bool {
	limit := o.settings.Timeout
	return limit > 0 && r.Agent != Headless && r.Agent != remote &&
		min(o.now.Sub(r.Current.Since), o.now.Sub(r.Wake.Outage.Until)) > limit
}

// checkOutage reports whether a role has work that an outage holds up. That needs
// no person, until it has lasted long.
func (o *Snapshot) checkOutage(r *Role) bool {
	// The first worker keeps the account for all that can reach it.
	for _, first := range o.Roles {
		if first.Role == protocol.RoleOf(r.Role) && !r.setback.Lasts(o.now) {
			r.setback = first.setback
		}
	}
	var outage protocol.Outage
	switch {
	case r.Agent == Headless, r.Agent == remote && r.setback.Lasts(o.now):
		outage = r.setback
	case r.Agent == pane.Idle, r.Agent == pane.Busy, r.Agent == remote:
		outage = r.Wake.Outage
	}
	if !outage.Lasts(o.now) || r.Current == nil && r.Waiting == 0 {
		return false
	}
	r.Outage = outage
	if o.now.Before(outage.Until) || r.Agent == pane.Idle && r.Wake.Hold == "" {
		r.Agent = Paused
	}
	if outage.IsStall(o.now) {
		o.add(Finding{
			Kind: LongOutage, Role: r.Role, Since: outage.Since, Cause: outage.Cause,
			Remedy: "swarmbox status   # once that is mended, it goes on by itself",
		})
	}
	return r.Agent == Paused || outage.IsStall(o.now)
}

// OutageNote says why a role is paused, and until when; "" if it is not.
func (r *Role) OutageNote(now time.Time) string {
	switch wait := r.Outage.Until.Sub(now); {
	case r.Outage.Cause == "" || r.Outage.IsStall(now):
		return ""
	case wait > 0:
		return r.Role + ": paused for another " + cli.Age(wait+time.Second) + ": " + r.Outage.Cause
	}
	return r.Role + ": trying again after: " + r.Outage.Cause
}
