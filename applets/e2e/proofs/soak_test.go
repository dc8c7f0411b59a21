//go:build soak

package proofs

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"
)

// The second half has one daemon, so that a leak would show.
func TestSoak(t *testing.T) {
	// Mostly to roles that take batches, which needs fewer processes. They take all,
	// or the less urgent half of a stream that never pauses would wait until its end.
	recipients := append(slices.Repeat([]string{cleaner, scribe}, 40), lead, coder)
	st := newStorm(newSwarm(t, tempDir(t), "batch all"), 20, 2*time.Second, recipients)
	st.sendJobs(50_000, time.Second)
	st.sendJobs(1000, 0)
	memory, descriptors := st.usage()
	t.Logf("the last daemon at its start: %d KiB, %d descriptors", memory, descriptors)
	st.sendJobs(49_000, 0)
	laterMemory, laterDescriptors := st.usage()
	t.Logf("the last daemon at its end: %d KiB, %d descriptors", laterMemory, laterDescriptors)
	st.end()
	if laterMemory > 2*memory || laterDescriptors > descriptors {
		t.Error("the daemon leaks")
	}
	if st.helperKills.Load()+st.daemonKills.Load() < 1000 {
		t.Error("too few kills landed")
	}
}

// usage returns the resident memory and the open descriptors of the daemon at rest.
func (st *storm) usage() (kibibytes, descriptors int) {
	st.await(st.daemon, st.outboxesEmpty)
	proc := fmt.Sprint("/proc/", st.daemon.cmd.Process.Pid)
	status, err := os.ReadFile(proc + "/status")
	check(st.t, err)
	_, err = fmt.Sscanf(regexp.MustCompile(`VmRSS:.*`).FindString(string(status)), "VmRSS: %d", &kibibytes)
	check(st.t, err)
	// The least of several counts, since a rescan opens folders for a moment.
	var counts []int
	for range 20 {
		open, err := os.ReadDir(proc + "/fd")
		check(st.t, err)
		counts = append(counts, len(open))
		time.Sleep(50 * time.Millisecond)
	}
	return kibibytes, slices.Min(counts)
}
