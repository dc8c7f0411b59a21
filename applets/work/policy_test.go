package work

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"swarmbox/protocol/rolestate"
)

var dusk = time.Date(2030, 1, 1, 20, 0, 0, 0, time.UTC)

// Each run is a task's letter, how it ended, and the pause that must follow.
func TestThePolicy(t *testing.T) {
	kinds := map[string]resultKind{"ok": succeeded, "1": crashed, "75": outage, "limit": outage, "late": hung,
		"400": outage, "529": outage, "refused": hopeless, "spent": uneventful}
	verdicts := map[string]verdict{"done": completed, "failed": failed, "behind": putBehind, "kept": kept,
		"again": resumed}
	for name, runs := range map[string]string{
		"the third failure":     "a 1 behind 0s, a 1 behind 0s, a 1 failed 0s",
		"again after a success": "a 1 behind 0s, b ok done 0s, a 1 failed 0s",
		"a retry starts afresh": "a 1 behind 0s, b ok done 0s, a 1 failed 0s, a 1 behind 0s",
		"three in a row":        "a 1 behind 0s, b 1 behind 0s, c 1 behind 1s, a 1 behind 2s, a 1 behind 4s, d ok done 0s",
		"pauses double":         "a 75 kept 1s, a 75 kept 2s, a 75 behind 4s, b ok done 0s, a 75 kept 1s",
		"a named reset":         "a limit kept 3h, a 75 kept 1s",
		"a timeout":             "a late again 0s, a late failed 0s, a late again 0s",
		"a refusal":             "a refused failed 0s",
		"a budget":              "a spent again 0s, a spent again 0s, a spent again 0s, a spent again 0s",
		"a spend cap":           "a 400 kept 1s, a 400 kept 2s, a 400 behind 4s, b 400 behind 8s, a 400 behind 16s, b ok done 0s",
		"an error of one task":  "a 400 kept 1s, a 400 kept 2s, a 400 behind 4s, b ok done 0s, a 400 failed 0s",
		"overloads come and go": "a 529 kept 1s, b ok done 0s, a 529 kept 1s, c ok done 0s, a 529 kept 1s, a ok done 0s",
		"limits fail nothing": "a limit kept 3h, b ok done 0s, a limit kept 3h, c ok done 0s, a limit kept 3h, " +
			"d ok done 0s, a limit kept 3h",
		"a crash after an outage": "a 400 kept 1s, b ok done 0s, a 1 behind 0s",
		"after an outage":         "a 75 kept 1s, a 1 behind 0s, a 1 behind 0s, a 1 failed 0s",
		"an outage is no strike": "a 1 behind 0s, b 1 behind 0s, c 1 behind 1s, d 1 behind 2s, e ok done 0s, " +
			"d 1 behind 0s, a 1 failed 0s",
	} {
		var s rolestate.Setbacks
		now := dusk
		for run := range strings.SplitSeq(runs, ", ") {
			words := strings.Fields(run)
			began := now
			now = now.Add(time.Second)
			result := result{Kind: kinds[words[1]], Cause: "no"}
			result.Doubt = map[string]int{"400": 1, "529": maxStrikes, "limit": maxStrikes}[words[1]]
			if words[1] == "limit" {
				result.Reset = now.Add(3 * time.Hour)
			}
			verdict := judge(&s, words[:1], result, began, now)
			pause := max(0, s.Outage.Until.Sub(now))
			if want, _ := time.ParseDuration(words[3]); verdict != verdicts[words[2]] || pause != want {
				t.Errorf("%s: %q gave %q and %v", name, run, verdict, pause)
			}
			now = now.Add(pause)
		}
	}
}

func TestAProgramThatAlwaysFailsFailsNoBacklog(t *testing.T) {
	const workers, tasks = 4, 8
	var s rolestate.Setbacks
	now := dusk
	for round := 0; now.Sub(dusk) < 8*time.Hour; round++ {
		began := now
		for worker := range workers {
			now = now.Add(time.Millisecond)
			id := fmt.Sprint((round*workers + worker) % tasks)
			if judge(&s, []string{id}, result{Kind: crashed}, began, now) == failed {
				t.Fatalf("task %s was failed after %v", id, now.Sub(dusk))
			}
		}
		if want := min(time.Second<<min(round, 20), 5*time.Minute); s.Outage.Until.Sub(s.Outage.Met) != want {
			t.Fatalf("round %d: the pause is not %v: %+v", round, want, s.Outage)
		}
		now = s.Outage.Until
		if long := now.Sub(s.Outage.Since) >= 30*time.Minute; s.Outage.IsStall(now) != long {
			t.Fatalf("after %v, being a stall is not %t", now.Sub(dusk), long)
		}
	}
}

func TestWorkThatWasUnderWayEndsNoOutage(t *testing.T) {
	var s rolestate.Setbacks
	reset := dusk.Add(5 * time.Hour)
	judge(&s, []string{"a"}, result{Kind: outage, Reset: reset}, dusk, dusk.Add(time.Minute))
	judge(&s, []string{"b"}, result{}, dusk, dusk.Add(2*time.Minute))
	if !s.Outage.Until.Equal(reset) || s.Outage.IsStall(reset) {
		t.Errorf("%+v", s.Outage)
	}
}
