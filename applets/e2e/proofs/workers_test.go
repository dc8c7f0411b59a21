package proofs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// The proofs here are of a role whose workers share its one queue.

var workers = []string{"coder", "coder@2", "coder@3"}

// A crew is a swarm whose one role has those workers.
type crew struct {
	*landSwarm
	active int // how many of them are not retired
}

func newCrew(t *testing.T) *crew {
	c := &crew{landSwarm: newLandSwarm(t)}
	c.resize(len(workers))
	return c
}

func (c *crew) resize(n int) {
	c.active = n
	c.write("swarmforge/handoff.conf", fmt.Sprintf("chain coder\nland main\nconfine off\nworkers coder %d\n", n))
	c.must(operator("prepare"))
}

// as runs a helper for a worker that swarmbox did not start.
func (c *crew) as(worker, helper string) string {
	return c.must(call{worker, []string{helper}}).stdout.String()
}

func (c *crew) sendNote() { c.must(operator("send", "--message", c.newJob())) }

// inbox returns the jobs in one place of the role's inbox.
func (c *crew) inbox(place string) (jobs []string) {
	for _, f := range c.filesIn(c.queue(coder, "inbox", place)) {
		jobs = append(jobs, f.share().job)
	}
	slices.Sort(jobs)
	return jobs
}

// One worker is broken at each step of taking work. Then the others take theirs, and it tries again.
func TestWorkersGetEachHandoffOnce(t *testing.T) {
	fates := []fate{{kill: true}}
	for _, errno := range errnos {
		fates = append(fates, fate{skip: true, errno: errno})
	}
	var total atomic.Int64
	pool := newPool(t, len(fates))
	for i, f := range fates {
		pool.run(f.String(), func(t *testing.T) {
			c := newCrew(t)
			for range len(workers) + 1 {
				c.sendNote()
			}
			c.deliver()
			c.save()
			// In the short proof, the fates share the steps between them.
			n, stride := 1, 1
			if !full {
				n, stride = i+1, len(fates)
			}
			for ; c.breakTaking(workers[1], n, f); n += stride {
				c.auditTaking()
				total.Add(1)
				c.reset()
			}
			if n <= stride {
				t.Error("the tracer saw no step")
			}
		})
	}
	pool.Wait()
	t.Logf("%d steps broken", total.Load())
}

// breakTaking gives a fate to the nth step in the role's queue, if there is one.
func (c *crew) breakTaking(worker string, n int, f fate) (broken bool) {
	c.finish("", c.start(ready(worker), func(s step) fate {
		if !strings.HasPrefix(s.path, c.root) || s.kind == looks || s.kind == syncs && f.kill {
			return fate{}
		}
		if n--; n != 0 {
			return fate{}
		}
		broken = true
		c.doing = fmt.Sprintf("after %v at %v", f, s)
		return f
	}))
	return broken
}

func (c *crew) auditTaking() {
	var given []string
	for _, worker := range []string{workers[0], workers[2], workers[1]} {
		given = append(given, jobPattern.FindString(c.as(worker, "ready_for_next.sh")))
	}
	slices.Sort(given)
	taken, waiting := c.inbox("in_process"), c.inbox("new")
	if !slices.Equal(given, taken) || fmt.Sprint(taken, waiting) != "[job-1 job-2 job-3] [job-4]" {
		c.fatalf("the workers were given %v; in process are %v, and %v wait", given, taken, waiting)
	}
}

// The model is a set of open jobs, and the one that each worker has been given. Each
// job must get to one worker, once.
func TestWorkersModel(t *testing.T) {
	seeds, length := 2, 100
	if full {
		seeds, length = 8, 400
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := &crewWalk{crew: newCrew(t), open: map[string]bool{}, current: map[string]string{}}
			w.random = rand.New(rand.NewPCG(uint64(seed), 0))
			w.running = w.daemon(nil)
			for n := range length {
				w.doing = fmt.Sprint("at operation ", n)
				w.step()
			}
			w.end()
		})
	}
}

type crewWalk struct {
	*crew
	random  *rand.Rand
	running *process
	open    map[string]bool   // sent, and not yet given to a worker
	current map[string]string // by worker
}

func (w *crewWalk) step() {
	worker := workers[w.random.IntN(len(workers))]
	switch n := w.random.IntN(100); {
	case n < 25:
		w.sendNote()
		w.open[fmt.Sprint("job-", w.jobs)] = true
	case n < 55:
		w.take(worker)
	case n < 80:
		w.complete(worker)
	case n < 84:
		w.resize(1 + w.random.IntN(len(workers)))
	case n < 90:
		w.running.wait(0)
		w.running = w.daemon(nil)
	default:
		w.await(w.running, w.allDelivered)
	}
}

func (w *crewWalk) take(worker string) {
	job := jobPattern.FindString(w.as(worker, "ready_for_next.sh"))
	if had := w.current[worker]; job != had && (had != "" || !w.open[job]) {
		w.fatalf("%s had %q, and is given %q; these wait: %v", worker, had, job, w.open)
	}
	delete(w.open, job)
	w.current[worker] = job
}

func (w *crewWalk) complete(worker string) {
	if w.current[worker] != "" {
		w.as(worker, "done_with_current.sh")
		w.current[worker] = ""
	}
}

// end has only the workers that are not retired take what is left.
func (w *crewWalk) end() {
	for turns := len(w.open) + 2; turns > 0; turns-- {
		for _, worker := range workers {
			w.complete(worker)
		}
		w.await(w.running, w.allDelivered)
		for _, worker := range workers[:w.active] {
			w.take(worker)
		}
	}
	w.stop(w.running)
	if left := append(w.inbox("new"), w.inbox("in_process")...); len(w.open)+len(left) > 0 {
		w.fatalf("never given out: %v; still in a queue: %v", w.open, left)
	}
}

// A free worker takes what is delivered first, so a backlog must arrive in its order,
// also when the daemon has to wait for the desk, as it does all through a long `send`.
func TestMailKeepsItsTurnWhileTheDeskIsTaken(t *testing.T) {
	c := newCrew(t)
	var aside []string
	for _, task := range []string{"first", "second"} {
		c.must(operator("send", "--task", task, "--message", "Do it."))
		c.sendNote()
	}
	for _, f := range c.filesIn(c.queue(lead, "outbox")) {
		aside = append(aside, f.path)
		check(t, os.Rename(f.path, f.path+".aside"))
	}
	desk, err := os.Open(c.queue(lead, "tasks/lock"))
	check(t, err)
	check(t, syscall.Flock(int(desk.Fd()), syscall.LOCK_EX))
	daemon := c.daemon(nil)
	for i, path := range aside {
		check(t, os.Rename(path+".aside", path))
		// A note needs no desk, and shows that the task before it has been tried.
		c.await(daemon, func() bool { return i%2 == 0 || !exists(path) })
	}
	check(t, desk.Close())
	c.await(daemon, c.outboxesEmpty)
	c.stop(daemon)
	if log := c.log(); strings.Index(log, filepath.Base(aside[0])) > strings.Index(log, filepath.Base(aside[2])) {
		t.Errorf("the second task was delivered first:\n%s", log)
	}
}
