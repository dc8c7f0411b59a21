package proofs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// The proofs here are of the last step of a handoff's way: from a role to one of its workers.

var workers = []string{"coder", "coder@2", "coder@3"}

// A crew is a swarm whose one role has those workers.
type crew struct {
	*swarm
	active int // how many of them are not retired
}

func newCrew(t *testing.T) *crew {
	home := memoryDir(t)
	c := &crew{swarm: &swarm{t: t, root: filepath.Join(home, "project"), env: rig.Environ(home), ledger: newLedger()}}
	c.write("swarmforge/swarmforge.conf", "window coder cat coder\n")
	c.tool("git", "init", "--template=")
	c.tool("git", "commit", "--allow-empty", "-m", "start")
	c.resize(len(workers))
	return c
}

func (c *crew) resize(n int) {
	c.active = n
	c.write("swarmforge/handoff.conf", fmt.Sprintf("chain coder\nland main\nwake off\nworkers coder %d\n", n))
	c.must(operator("prepare"))
}

func (c *crew) dir(worker string, name ...string) string {
	return filepath.Join(c.root, ".worktrees", worker, ".swarmforge/handoffs", filepath.Join(name...))
}

// as runs a script in a worker's worktree.
func (c *crew) as(worker, script string) string {
	return c.tool("sh", "-ec", "cd .worktrees/"+worker+"; "+script)
}

func (c *crew) sendNote() { c.must(operator("send", "--message", c.newJob())) }

// count reads only names, and so is safe while the daemon runs.
func (c *crew) count(worker, place string) int {
	names, _ := filepath.Glob(c.dir(worker, place, "*.handoff"))
	return len(names)
}

// sharedOut reports whether all is delivered, and no mail waits that a free worker could have.
func (c *crew) sharedOut() bool {
	free, surplus := false, false
	for i, worker := range workers {
		waiting, current := c.count(worker, "inbox/new"), c.count(worker, "inbox/in_process")
		free = free || i < c.active && waiting+current == 0
		surplus = surplus || waiting > 0 && (waiting+current > 1 || i >= c.active)
	}
	return c.outboxesEmpty() && c.count(coder, "inbox/staged") == 0 && !(free && surplus)
}

// holders returns the workers that have a copy of each job that is not yet completed.
func (c *crew) holders() map[string][]string {
	found := map[string][]string{}
	for _, worker := range workers {
		for _, f := range c.filesIn(c.dir(worker, "inbox")) {
			if f.place != "inbox/completed" {
				found[f.share().job] = append(found[f.share().job], worker)
			}
		}
	}
	return found
}

// newBacklog leaves a daemon three handoffs to share out. One is the answer to job-1,
// which the first worker has put down, and it is now busy with job-2.
func newBacklog(t *testing.T) (c *crew, reset func()) {
	c = newCrew(t)
	c.resize(1)
	c.must(operator("send", "--task", c.newJob(), "--message", "Do it."))
	c.deliver()
	c.as(coder, "ready_for_next.sh; touch loose; done_with_current.sh --ask Why?")
	c.sendNote()
	c.deliver()
	c.as(coder, "ready_for_next.sh")
	c.resize(len(workers))
	c.must(operator("answer", "job-1", "Because."))
	c.sendNote()
	c.sendNote()
	queues, saved := []string{c.queue(lead)}, t.TempDir()
	for _, worker := range workers {
		queues = append(queues, c.dir(worker))
	}
	for i, queue := range queues {
		check(t, os.CopyFS(filepath.Join(saved, fmt.Sprint(i)), os.DirFS(queue)))
	}
	return c, func() {
		for i, queue := range queues {
			check(t, os.RemoveAll(queue))
			check(t, os.CopyFS(queue, os.DirFS(filepath.Join(saved, fmt.Sprint(i)))))
		}
	}
}

// shareOut runs a daemon until it has done that, or is killed.
func (c *crew) shareOut(decide func(step) fate) {
	daemon := c.daemon(decide)
	c.await(daemon, c.sharedOut)
	if decide == nil {
		c.stop(daemon)
		return
	}
	daemon.signal(syscall.SIGTERM)
	c.finish("", daemon)
}

func (c *crew) auditBacklog() {
	holders := c.holders()
	for n := 1; n <= c.jobs; n++ {
		if job := fmt.Sprint("job-", n); len(holders[job]) != 1 {
			c.fatalf("%s is with %v\n%s", job, holders[job], c.log())
		}
	}
	holder := holders["job-1"][0]
	putDown, _ := filepath.Glob(c.dir(holder, "roles", holder, "worktree", strings.Repeat("[0-9a-f]", 16)))
	if len(putDown) != 1 {
		c.fatalf("the answer is with %s, which has this work to go on with: %v", holder, putDown)
	}
}

func TestWorkersGetEachHandoffOnce(t *testing.T) {
	fates := []fate{{kill: true}}
	for _, errno := range errnos {
		fates = append(fates, fate{skip: true, errno: errno})
	}
	var total atomic.Int64
	pool := newPool(t, len(fates))
	for i, f := range fates {
		pool.run(f.String(), func(t *testing.T) {
			c, reset := newBacklog(t)
			// In the short proof, the errors share the steps between them.
			n, stride := 1, 1
			if !f.kill && !full {
				n, stride = i, len(errnos)
			}
			for ; c.breakSharing(n, f); n += stride {
				c.shareOut(nil)
				c.auditBacklog()
				total.Add(1)
				reset()
			}
			if n <= stride {
				t.Error("the tracer saw no step")
			}
		})
	}
	pool.Wait()
	t.Logf("%d steps broken", total.Load())
}

// breakSharing gives a fate to the nth step that concerns a worker's mail, if there is one.
func (c *crew) breakSharing(n int, f fate) (broken bool) {
	c.shareOut(func(s step) fate {
		concerns := strings.Contains(s.path, "/inbox/") || strings.Contains(s.path, "/roles/") || isHandoff(s.path)
		if !concerns || s.kind == looks || s.kind == syncs && f.kill {
			return fate{}
		}
		n--
		if n != 0 {
			return fate{}
		}
		broken = true
		c.doing = fmt.Sprintf("after %v at %v", f, s)
		return f
	})
	return broken
}

func TestWorkersSyncOrder(t *testing.T) {
	c, _ := newBacklog(t)
	var checker syncChecker
	c.shareOut(checker.watch)
	checker.report(&trial{swarm: c.swarm})
	c.auditBacklog()
	if checker.syncs == 0 || c.holders()["job-1"][0] == coder {
		t.Error("the tracer saw no sync, or the answer did not move")
	}
}

// The model is a set of open jobs, and the one that each worker has been given. Which
// worker gets a job is the daemon's choice; that it gets to one, once, is not.
func TestWorkersModel(t *testing.T) {
	seeds, length := 2, 150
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
		w.await(w.running, w.sharedOut)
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
		w.await(w.running, w.sharedOut)
		for _, worker := range workers[:w.active] {
			w.take(worker)
		}
	}
	w.stop(w.running)
	if left := w.holders(); len(w.open)+len(left) > 0 {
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
