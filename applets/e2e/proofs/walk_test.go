package proofs

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A walk makes seeded random calls, and holds each answer and the queues after
// it against the model.
type walk struct {
	*swarm
	model
	random    *rand.Rand
	daemon    *process  // nil while it is dead
	queued    []handoff // not yet delivered
	delivered []handoff
	completed map[string]handoff // each role's latest, while it can still be named
}

func TestModel(t *testing.T) {
	// A seed's low bits are its settings. These few have each on and off.
	seeds, length := []uint64{0, 0b0101, 0b1010, 0b1111}, 200
	if full {
		seeds, length = nil, 400
		for seed := range uint64(16) {
			seeds = append(seeds, seed)
		}
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWalk(t, seed)
			for n := range length {
				w.doing = fmt.Sprintf("at operation %d, with %q", n, w.settings())
				w.step()
				w.compare()
			}
			w.end()
		})
	}
	t.Logf("%d operations", len(seeds)*length)
}

func newWalk(t *testing.T, seed uint64) *walk {
	m := model{
		audit:    seed&1 > 0,
		report:   seed&2 > 0,
		batchAll: seed&4 > 0,
		stale:    seed&8 > 0,
		boxes:    map[string]*mailbox{},
	}
	for _, role := range roles {
		m.boxes[role] = &mailbox{}
	}
	w := &walk{
		swarm:     newSwarm(t, memoryDir(t), m.settings()...),
		model:     m,
		random:    rand.New(rand.NewPCG(seed, 0)),
		completed: map[string]handoff{},
	}
	w.toggleDaemon()
	return w
}

func (w *walk) step() {
	role := roles[w.random.IntN(len(roles))]
	switch n := w.random.IntN(100); {
	case n < 30:
		w.sendFrom(role)
	case n < 50:
		w.expect(ready(role), w.model.ready(role), 0)
	case n < 72:
		w.complete(role, false)
	case n < 80:
		w.complete(role, true)
	case n < 84:
		if l, ok := w.completed[role]; ok {
			w.expect(done(role, l.id()), w.afterDone(role), anyNumber)
		}
	case n < 89:
		w.retryOrCancel("retry", "RETRIED: ", w.retry, w.boxes[role].gaveUp)
	case n < 92 && len(w.queued) > 0:
		w.cancelQueued()
	case n < 95:
		b := w.boxes[role]
		w.retryOrCancel("cancel", "CANCELLED: ", w.cancel, slices.Concat(b.current, b.waiting, b.gaveUp))
	case n < 97:
		w.must(operator("prune", "--older-than", "1ns"))
		clear(w.completed)
	default:
		w.toggleDaemon()
	}
	w.catchUp()
}

func (w *walk) toggleDaemon() {
	if w.daemon == nil {
		w.daemon = w.swarm.daemon(nil)
	} else {
		w.daemon.wait(0)
		w.daemon = nil
	}
}

func (w *walk) catchUp() {
	if w.daemon != nil {
		w.await(w.daemon, w.outboxesEmpty)
		for _, l := range w.queued {
			w.model.deliver(l)
		}
		w.delivered, w.queued = append(w.delivered, w.queued...), nil
	}
}

func (w *walk) sendFrom(role string) {
	l := handoff{from: role, commit: w.random.IntN(2) == 0}
	for _, i := range w.random.Perm(len(roles))[:1+w.random.IntN(3)] {
		l.to = append(l.to, roles[i])
	}
	draft := w.note
	if l.commit {
		draft = w.commitFor
	}
	c := draft(role, 10+40*w.random.IntN(3), l.to...)
	if l.commit && w.model.audit {
		w.expect(c, answer{word: "AUDIT_REQUIRED"}, 0)
	}
	p := w.expect(c, answer{word: "HANDOFF QUEUED: "}, 0)
	l.job, l.name = filepath.Base(c.args[1]), filepath.Base(strings.TrimSpace(p.stdout.String()))
	w.queued = append(w.queued, l)
}

func (w *walk) complete(role string, fail bool) {
	c := done(role)
	if fail {
		c = done(role, "--fail", "cannot")
	}
	want, completed := w.model.done(role, fail)
	w.expect(c, want, len(completed))
	if len(completed) > 0 && !fail {
		w.completed[role] = completed[0]
	}
}

// retryOrCancel picks among the likely handoffs, or without any among all that were delivered.
func (w *walk) retryOrCancel(verb, word string, change func(handoff) int, likely []handoff) {
	if len(likely) == 0 {
		likely = w.delivered
	}
	if len(likely) > 0 {
		l := likely[w.random.IntN(len(likely))]
		want, p := change(l), w.try(operator(verb, l.id()))
		if strings.Count(p.stdout.String(), word) != want || p.ok() != (want > 0) {
			w.fatalf("want %d changed, got %v", want, p)
		}
	}
}

// cancelQueued cancels mail that is stuck in an outbox, since the daemon is dead.
func (w *walk) cancelQueued() {
	l := w.queued[w.random.IntN(len(w.queued))]
	p := w.must(operator("cancel", l.id()))
	if strings.Count(p.stdout.String(), "CANCELLED: ") != 1 || !exists(w.queue(l.from, "failed/dismissed", l.name)) {
		w.fatalf("want the original dismissed, got %v", p)
	}
	take(&w.queued, l)
	w.neverDeliver(l.job, l.to...)
}

const anyNumber = -1

func (w *walk) expect(c call, want answer, completed int) *process {
	p := w.try(c)
	var shown []string
	if len(want.work) > 0 || p.says("PAYLOAD:") {
		shown = jobPattern.FindAllString(p.stdout.String(), -1)
	}
	refusal := want.word == "NO_CURRENT_"
	if !p.says(want.word) || p.ok() == refusal || !slices.Equal(shown, jobsOf(want.work)) ||
		completed != anyNumber && strings.Count(p.stdout.String(), "COMPLETED: ") != completed {
		w.fatalf("want %d completed and %s %v, got %v", completed, want.word, jobsOf(want.work), p)
	}
	return p
}

func (w *walk) compare() {
	for role, b := range w.boxes {
		for place, handoffs := range map[string][]handoff{"inbox/new": b.waiting, "inbox/in_process": b.current} {
			var got []string
			for _, f := range w.filesIn(w.queue(role, place)) {
				if f.share().role == role {
					got = append(got, f.share().job)
				}
			}
			want := jobsOf(handoffs)
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				w.fatalf("%s of %s holds %v, want %v", place, role, got, want)
			}
		}
	}
}

func (w *walk) end() {
	if w.daemon == nil {
		w.toggleDaemon()
	}
	w.catchUp()
	w.stop(w.daemon)
	for role, b := range w.boxes {
		for len(b.waiting)+len(b.current) > 0 {
			w.expect(ready(role), w.model.ready(role), 0)
			w.complete(role, true)
		}
	}
	w.swarm.audit()
}
