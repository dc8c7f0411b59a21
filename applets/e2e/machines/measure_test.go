//go:build machines

package machines

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// BenchmarkWait gives the figures in the manual. Run it with -benchtime 30x.
func BenchmarkWait(b *testing.B) {
	oneHost := func(b *testing.B, setUp string) {
		s := newPair(b)
		s.alpha.Run(setUp)
		s.alpha.Start("exec handoffd")
		south := s.alpha
		south.Shell = south.Cd("../south")
		measure(b, s.alpha, south, "south")
	}
	b.Run("doorbell", func(b *testing.B) { oneHost(b, "") })
	// A folder in a doorbell's place leaves no way to make one.
	b.Run("no-doorbell", func(b *testing.B) {
		oneHost(b, "mkdir -p .swarmforge/handoffs/doorbell/x ../south/.swarmforge/handoffs/roles/south/doorbell/x")
	})
	twoHosts := func(b *testing.B) site {
		s := newPair(b)
		s.alpha.serve("north")
		s.beta.serve("south")
		return s
	}
	b.Run("to-mount", func(b *testing.B) { s := twoHosts(b); measure(b, s.alpha, s.beta, "south") })
	b.Run("from-mount", func(b *testing.B) { s := twoHosts(b); measure(b, s.beta, s.alpha, "north") })
}

// measure times the start of a send to the exit of a receiver that was blocked,
// and then the CPU that a blocked one uses. The hosts have one kernel's clock.
func measure(b *testing.B, sender, receiver host, role string) {
	const now = "date +%s%N"
	var latencies []float64
	for b.Loop() {
		waiter := receiver.Start("ready_for_next.sh --wait >/dev/null; " + now + "; done_with_current.sh >/dev/null")
		// Long enough for it to block, and out of step with every rescan.
		time.Sleep(500*time.Millisecond + rand.N(time.Second))
		sent := sender.Run(note(role, "hello") + " >~/draft; " + now + "; swarm_handoff.sh ~/draft >/dev/null")
		waiter.Exits(0)
		latencies = append(latencies, milliseconds(b, sent+waiter.Output()))
	}
	slices.Sort(latencies)
	cpu := receiver.Run(`ready_for_next.sh --wait & used() { awk '{ ns += $1 } END { printf "%.0f\n", ns }' /proc/$!/task/*/schedstat; }
		sleep 4; used; sleep 10; used; kill $!`)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(latencies[len(latencies)/2], "median-ms")
	b.ReportMetric(latencies[len(latencies)-1], "worst-ms")
	b.ReportMetric(milliseconds(b, cpu), "cpu-ms/10s")
}

// milliseconds returns the difference of two printed counts of nanoseconds.
func milliseconds(b *testing.B, counts string) float64 {
	var before, after int64
	if _, err := fmt.Sscan(counts, &before, &after); err != nil {
		b.Fatalf("%v in %q", err, counts)
	}
	return float64(after-before) / 1e6
}
