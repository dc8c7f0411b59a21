package proofs

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

var errnos = []syscall.Errno{syscall.ENOSPC, syscall.EIO, syscall.EACCES}

// A series breaks steps first, first+stride and so on, until the call has no more.
type series struct {
	fate          fate
	first, stride int
	reads         bool // it breaks the steps that only look, in place of the others
}

func TestKilledAtEachStep(t *testing.T) {
	t.Logf("%d crash points", breakAll(t, series{fate: fate{kill: true}, first: 1, stride: 1}))
}

// Each step fails with one of the errors in turn, or in the full proof with all three.
func TestFailingAtEachStep(t *testing.T) {
	var all []series
	for i, errno := range errnos {
		for first := range len(errnos) {
			if first == i || full {
				all = append(all, series{fate: fate{skip: true, errno: errno}, first: first + 1, stride: len(errnos)})
			}
		}
	}
	t.Logf("%d faults injected", breakAll(t, all...))
}

func breakAll(t *testing.T, all ...series) int64 {
	var total atomic.Int64
	pool := newPool(t, 24)
	for _, sc := range scenarios {
		for i, series := range all {
			// A task takes many calls to finish, so the short proof breaks a sample of its steps.
			if sc.course != nil && !full {
				const oneIn = 5
				series.first += series.stride * ((len(sc.name) + i) % oneIn)
				series.stride *= oneIn
			}
			pool.run(sc.name+"/"+series.fate.String(), func(t *testing.T) {
				total.Add(series.run(sc.trial(newSwarm(t, memoryDir(t), sc.settings...))))
			})
		}
	}
	pool.Wait()
	return total.Load()
}

func (s series) run(tr *trial) (count int64) {
	counts := func(step step) bool {
		if s.reads {
			return step.kind == looks && strings.HasPrefix(step.path, tr.root)
		}
		// A kill before a sync leaves what a kill after it does.
		return step.kind == changes || step.kind == syncs && !s.fate.kill
	}
	for n := s.first; ; n += s.stride {
		tr.reset()
		p, broken := tr.breakAt(n, counts, s.fate)
		if !broken {
			if count == 0 && s.first == 1 {
				tr.fatalf("the tracer saw no step")
			}
			return count
		}
		count++
		if !p.killed() && !p.ok() && (p.status.ExitStatus() != 1 || !p.says(s.fate.String())) {
			tr.fatalf("a failure must exit 1 and name its cause")
		}
		tr.next(p)
		tr.settle()
		if litter := tr.litter(); len(litter) > 0 {
			tr.fatalf("litter: %v", litter)
		}
	}
}
