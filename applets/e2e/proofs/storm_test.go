package proofs

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A storm is every role sending and working at once, while helpers and daemons
// are killed at random moments.
type storm struct {
	*swarm
	odds   int           // one helper in so many is killed
	pace   time.Duration // how long an agent waits for mail, or works on a batch
	to     []string      // whom to draw recipients from
	daemon *process

	helperKills, daemonKills atomic.Int64
}

func TestStorm(t *testing.T) {
	for name, settings := range map[string][]string{
		"defaults": nil,
		"settings": {"audit on", "done report", "batch all", "stale 5ms"},
	} {
		t.Run(name, func(t *testing.T) {
			st := newStorm(newSwarm(t, tempDir(t), settings...), 3, 100*time.Millisecond, roles)
			st.sendJobs(200, 60*time.Millisecond)
			st.end()
		})
	}
}

func newStorm(s *swarm, odds int, pace time.Duration, to []string) *storm {
	return &storm{swarm: s, odds: odds, pace: pace, to: to, daemon: s.daemon(nil)}
}

// sendJobs sends some jobs. Daemons live for up to daemonLife, or for 0 undisturbed.
func (st *storm) sendJobs(jobs int64, daemonLife time.Duration) {
	var left atomic.Int64
	left.Store(jobs)
	var senders, others sync.WaitGroup
	var stopping atomic.Bool
	running := func() bool { return !stopping.Load() && !st.t.Failed() }
	// Two of each, since an agent may well run a helper twice at once.
	for _, role := range slices.Concat(roles, roles) {
		senders.Go(func() {
			for left.Add(-1) >= 0 && running() {
				st.sendOne(role)
			}
		})
		others.Go(func() {
			for running() {
				st.work(role)
			}
		})
	}
	others.Go(func() {
		for daemonLife > 0 && running() {
			if !st.daemon.wait(rand.N(daemonLife)) {
				st.fatalf("the daemon ended by itself: %v", st.daemon)
			}
			st.finish("", st.daemon)
			st.daemonKills.Add(1)
			st.daemon = st.swarm.daemon(nil)
		}
	})
	senders.Wait()
	stopping.Store(true)
	if others.Wait(); st.t.Failed() {
		st.t.FailNow()
	}
}

// risk makes a call, and may kill it.
func (st *storm) risk(c call) *process {
	p := st.start(c, nil)
	if rand.N(st.odds) == 0 {
		p.wait(rand.N(20 * time.Millisecond))
	}
	if st.finish(c.role, p).killed() {
		st.helperKills.Add(1)
	} else if !p.ok() && !p.says("NO_CURRENT_") {
		st.fatalf("refused: %v", p)
	}
	return p
}

func (st *storm) sendOne(from string) {
	to := []string{st.to[rand.N(len(st.to))]}
	if other := st.to[rand.N(len(st.to))]; other != to[0] && rand.N(2) == 0 {
		to = append(to, other)
	}
	draft := st.note
	if rand.N(len(st.to)*2) == 0 {
		draft = st.commitFor
	}
	for c := draft(from, 50+rand.N(2), to...); exists(c.args[1]) && !st.t.Failed(); {
		st.risk(c)
	}
}

// work is an agent's turn. It runs done whatever became of its ready.
func (st *storm) work(role string) {
	if !st.risk(ready(role, "--wait="+st.pace.String())).says("NO_TASK") {
		if takesBatches(role) {
			time.Sleep(rand.N(st.pace)) // the work, while the next batch gathers
		}
		st.risk(done(role))
	}
}

func (st *storm) end() {
	for _, role := range roles {
		st.send(st.note(role, 50, role)) // what a send leaves, the next one clears
	}
	st.await(st.daemon, func() bool { return st.outboxesEmpty() && !slices.ContainsFunc(queueOwners, st.hasStaged) })
	st.stop(st.daemon)
	st.drain()
	st.audit()
	if litter := st.litter(); len(litter) > 0 {
		st.fatalf("litter: %v", litter)
	}
	st.t.Logf("%d handoffs, %d copies, %d helpers and %d daemons killed",
		st.jobs, len(st.owed)-st.jobs, st.helperKills.Load(), st.daemonKills.Load())
}
