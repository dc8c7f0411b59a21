// Package proofs tests the promises of docs/guarantees.md on the real binary:
// under crashes, failing system calls, power cuts and planted files. It imports
// nothing of the product, so that no fault there can hide itself here.
package proofs

import (
	"sync"
	"testing"
	"time"

	"swarmbox/applets/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// full is set by the build tag of that name, and asks for the long form of each proof.
var full bool

// waitLimit is how long something may take before it counts as wedged.
const waitLimit = 2 * time.Minute

// eventually reports whether a condition came true.
func eventually(condition func() bool) bool {
	start := time.Now()
	for !condition() {
		if time.Since(start) > waitLimit {
			return false
		}
		time.Sleep(min(time.Millisecond+time.Since(start)/8, 100*time.Millisecond))
	}
	return true
}

// pool runs subtests side by side. Unlike with t.Parallel there may be more of
// them than cores, for those that mostly wait for the daemon's next try.
type pool struct {
	sync.WaitGroup
	t     *testing.T
	slots chan struct{}
}

func newPool(t *testing.T, width int) *pool { return &pool{t: t, slots: make(chan struct{}, width)} }

func (p *pool) run(name string, test func(*testing.T)) {
	p.slots <- struct{}{}
	p.Go(func() {
		defer func() { <-p.slots }()
		p.t.Run(name, test)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
