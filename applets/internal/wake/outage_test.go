package wake

import (
	"testing"
	"time"

	"swarmbox/applets/internal/clients"
)

func TestEachFailedTurnDoublesThePauseOnce(t *testing.T) {
	var o outage
	now := time.Date(2030, 1, 1, 20, 0, 0, 0, time.UTC)
	for _, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
		turn := clients.Turn{Ended: now, Report: clients.Report{Outage: clients.Login, LastWords: "Log in.\n"}}
		o.observe("codex", turn, time.Time{}, now)
		o.observe("codex", turn, time.Time{}, now)
		if o.Until.Sub(now) != want || o.woken || o.Cause != "codex met a login error: Log in." {
			t.Fatalf("not a pause of %v: %+v", want, o)
		}
		now, o.woken = o.Until, true
	}
	o.observe("codex", clients.Turn{Ended: now}, time.Time{}, now)
	if o.Lasts(now) {
		t.Errorf("it outlasts a good turn: %+v", o)
	}
}
