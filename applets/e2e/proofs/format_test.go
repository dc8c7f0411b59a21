package proofs

import (
	"path/filepath"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// The stored queue was left by version 0.1.0, killed in the middle of a send, a
// broadcast and a ready. Never make it anew: users have queues like it.
func TestFormat1IsStillUnderstood(t *testing.T) {
	s := newSwarm(t, tempDir(t), "audit on", "chain coder cleaner")
	s.unpackSample(filepath.Join(rig.Checkout(), "testdata/format1"))
	s.newJob(coder)           // 1: pruned
	s.newJob(cleaner)         // 2: completed in a batch
	s.newJob(coder)           // 3: given up
	s.newJob(lead)            // 4: cancelled
	s.jobs++                  // 5: failed and dismissed
	s.newJob(scribe)          // 6: failed
	s.newJob(cleaner)         // 7: in process, and forwarded as 8
	s.newJob(coder)           // 8: waiting
	s.newJob(lead)            // 9: accepted, never shown
	s.newJob(scribe, cleaner) // 10: published to the scribe, committed for the cleaner
	s.shown[share{"job-1", coder}] = true
	s.shown[share{"job-2", cleaner}] = true
	s.shown[share{"job-7", cleaner}] = true

	expect := func(c call, word string) {
		t.Helper()
		if p := s.try(c); !p.says(word) {
			t.Fatalf("want %s, got %v", word, p)
		}
	}
	expect(done(lead), "Nothing was completed")
	expect(done(cleaner), "COMPLETED_BATCH")
	underReview := s.commitFor(coder, 50, lead)
	expect(underReview, "AUDIT_REQUIRED") // once more, since that review did not name HEAD
	expect(underReview, "HANDOFF QUEUED")
	for _, f := range s.allHandoffs() {
		if job := f.share().job; job == "job-6" || job == "job-3" && f.place == "sent" {
			expect(operator("status"), f.headers["id"])
			expect(operator("retry", f.headers["id"]), "RETRIED")
		}
	}
	s.drain()
	s.deliver()
	s.drain()
	s.audit()
	if litter := s.litter(); len(litter) > 0 {
		t.Errorf("litter: %v", litter)
	}
}
