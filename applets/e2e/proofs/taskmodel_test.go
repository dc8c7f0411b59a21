package proofs

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var chain = []string{lead, coder, cleaner}

// A modelTask is one run of a task, without files.
type modelTask struct {
	name, state string
	role        string // who has it, or had it last
	accepted    bool
	cameBack    bool   // it is served before new work
	final       int    // the number of the final handoff that carries it, which others may share
	returns     int    // since the person last let it go on
	hold        string // the option that led to its hold
	goesTo      string // once the person approves
	blocks      string // the role that may take no other task meanwhile
	commits     []string
	verified    bool
}

func (t *modelTask) goTo(role string, cameBack bool) {
	t.state = "working"
	t.role = role
	t.accepted = false
	t.cameBack = cameBack
}

// A taskWalk makes seeded random calls under a chain, with real commits. Its agents
// are careless: they merge only when a refusal tells them to.
type taskWalk struct {
	*swarm
	random   *rand.Rand
	daemon   *process
	approval bool // of the coder's passes
	rounds   int
	tasks    []*modelTask
	serial   int
	finished int
}

func TestTaskModel(t *testing.T) {
	seeds, length := []uint64{0b001, 0b110}, 150
	if full {
		seeds, length = []uint64{0, 1, 2, 3, 4, 5, 6, 7}, 400
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newTaskWalk(t, seed)
			for n := range length {
				w.doing = fmt.Sprint("at operation ", n)
				w.step()
				w.compare()
			}
			if w.finished == 0 {
				t.Error("no task finished, so the walk proves little")
			}
			t.Logf("%d tasks finished", w.finished)
		})
	}
	t.Logf("%d operations", len(seeds)*length)
}

func newTaskWalk(t *testing.T, seed uint64) *taskWalk {
	w := &taskWalk{random: rand.New(rand.NewPCG(seed, 1)), approval: seed&2 > 0, rounds: 1 + int(seed&4)/2}
	settings := []string{"chain " + strings.Join(chain, " "), fmt.Sprint("rounds ", w.rounds), "done report"}
	if seed&1 > 0 {
		settings = append(settings, "audit on")
	}
	if w.approval {
		settings = append(settings, "approve coder")
	}
	w.swarm = newSwarm(t, memoryDir(t), settings...)
	w.daemon = w.swarm.daemon(nil)
	return w
}

// step makes one call or, while the daemon is dead, up to two.
func (w *taskWalk) step() {
	dead := w.random.IntN(6) == 0
	if dead {
		w.daemon.wait(0)
	}
	switch n := w.random.IntN(100); {
	case n < 12:
		w.send()
	case n < 75:
		w.work(chain[w.random.IntN(len(chain))])
	case n < 94:
		w.release()
	case n < 97:
		w.cancel()
	default:
		w.must(operator("prune", "--older-than", "1ns"))
	}
	if dead {
		if w.random.IntN(4) == 0 {
			w.cancel() // perhaps of mail in an outbox
			w.send()
		}
		w.daemon = w.swarm.daemon(nil)
	}
	w.await(w.daemon, w.outboxesEmpty)
}

func (w *taskWalk) where(wanted func(*modelTask) bool) []*modelTask {
	return slices.DeleteFunc(slices.Clone(w.tasks), func(t *modelTask) bool { return !wanted(t) })
}

// pick returns a task in one of some states, or nil.
func (w *taskWalk) pick(states ...string) *modelTask {
	found := w.where(func(t *modelTask) bool { return slices.Contains(states, t.state) })
	if len(found) == 0 {
		return nil
	}
	return found[w.random.IntN(len(found))]
}

// send starts a new task, or an ended one anew.
func (w *taskWalk) send() {
	t := w.pick("finished", "cancelled", "failed")
	if t == nil || t.final > 0 && t.state != "finished" || w.random.IntN(2) == 0 {
		t = &modelTask{name: fmt.Sprint("job-", len(w.tasks)+1)}
		w.tasks = append(w.tasks, t)
	}
	w.must(start(t.name))
	*t = modelTask{name: t.name, state: "working", role: lead}
}

func (w *taskWalk) cancel() {
	if t := w.pick("working", "held", "failed"); t != nil {
		w.must(operator("cancel", t.name))
		t.state = "cancelled"
		t.blocks = ""
	}
}

// release gives a held or failed task what it needs from the person.
func (w *taskWalk) release() {
	switch t := w.pick("held", "failed"); {
	case t == nil:
	case t.state == "failed":
		w.must(operator("retry", t.name))
		for _, other := range w.tasks {
			if other.state == "failed" && (other == t || t.final > 0 && other.final == t.final) {
				other.goTo(other.role, other.cameBack)
			}
		}
	case t.hold == "--ask", t.hold == "--pass" && w.random.IntN(3) == 0:
		w.must(operator("answer", t.name, "some words"))
		t.goTo(t.role, true)
	default:
		w.must(operator("approve", t.name))
		t.goTo(t.goesTo, t.hold == "--back")
		t.blocks = ""
	}
}

// work has a role take its work, and end it in some way.
func (w *taskWalk) work(role string) {
	current := w.accept(role)
	if len(current) == 0 {
		w.must(done(role), "NO_CURRENT_") // it may have mail whose tasks have all gone
		return
	}
	one := current[w.random.IntN(len(current))]
	switch n := w.random.IntN(20); {
	case n == 0:
		w.end(role, "--fail", "")
		for _, t := range current {
			t.state = "failed"
		}
	case n == 1:
	case one.final > 0:
		w.end(role, "--pass", "")
		for _, t := range current {
			t.state, t.role = "finished", ""
		}
	case n < 4:
		w.end(role, "--ask", one.name)
		w.hold(one, "--ask", "")
	case n < 9 && role != lead:
		w.commitTo(role, one)
		w.end(role, "--back", one.name)
		w.sendBack(one)
	default:
		w.commitTo(role, one)
		w.end(role, "--pass", "")
		w.pass(role, current)
	}
}

func (w *taskWalk) hold(t *modelTask, option, goesTo string) {
	t.state = "held"
	t.hold = option
	t.goesTo = goesTo
	t.blocks = t.role
}

func (w *taskWalk) sendBack(t *modelTask) {
	before := chain[slices.Index(chain, t.role)-1]
	t.returns++
	if t.returns <= w.rounds {
		t.goTo(before, true)
		return
	}
	t.returns = 0
	w.hold(t, "--back", before)
}

func (w *taskWalk) pass(role string, tasks []*modelTask) {
	next := chain[(slices.Index(chain, role)+1)%len(chain)]
	w.serial++
	for _, t := range tasks {
		switch {
		case role == coder && w.approval:
			w.hold(t, "--pass", next)
		case next == lead:
			t.final = w.serial
			fallthrough
		default:
			t.goTo(next, false)
		}
	}
}

// accept runs ready, holds what the role took against what it may take, and
// returns the tasks that it has to end.
func (w *taskWalk) accept(role string) []*modelTask {
	has := func(t *modelTask) bool { return t.state == "working" && t.role == role }
	current := func(t *modelTask) bool { return has(t) && t.accepted }
	blocked := len(w.where(func(t *modelTask) bool { return t.blocks == role })) > 0
	free := w.where(func(t *modelTask) bool {
		return has(t) && !t.accepted && (!blocked || t.blocks == role || t.final > 0)
	})
	busy := len(w.filesIn(w.queue(role, "inbox/in_process"))) > 0
	p := w.must(ready(role))
	if busy {
		return w.where(current)
	}
	var names []string
	for _, f := range w.filesIn(w.queue(role, "inbox/in_process")) {
		names = append(names, jobPattern.FindAllString(f.headers["task"]+" "+f.headers["covers"], -1)...)
	}
	taken := w.where(func(t *modelTask) bool { return t.state != "cancelled" && slices.Contains(names, t.name) })
	cameBack := func(t *modelTask) bool { return t.cameBack }
	switch {
	case slices.ContainsFunc(taken, func(t *modelTask) bool { return !slices.Contains(free, t) }):
		w.fatalf("%s took work that it may not: %v", role, p)
	case len(taken) == 0 && len(free) > 0, takesBatches(role) && len(taken) != len(free):
		w.fatalf("%s left work that it should take: %v", role, p)
	case slices.ContainsFunc(free, cameBack) && !slices.ContainsFunc(taken, cameBack):
		w.fatalf("%s took new work before rework: %v", role, p)
	}
	for _, t := range taken {
		t.accepted = true
		t.blocks = ""
	}
	return w.where(current)
}

func (w *taskWalk) commitTo(role string, t *modelTask) {
	w.serial++
	dir := w.worktree(role)
	file := w.write(filepath.Join(dir, fmt.Sprint("file-", w.serial)), t.name)
	w.tool("git", "-C", dir, "add", file)
	w.tool("git", "-C", dir, "commit", "-m", t.name)
	t.commits = append(t.commits, strings.TrimSpace(w.tool("git", "-C", dir, "rev-parse", "HEAD")))
}

var mergeLine = regexp.MustCompile(`(?m)^merge_and_process .*`)

// end makes a call, and follows each refusal's advice until it passes.
func (w *taskWalk) end(role, option, task string) {
	c := done(role, option, "some words")
	if task != "" {
		c = done(role, task, option, "some words")
	}
	for range 2*len(w.tasks) + 2 {
		p := w.must(c, "MERGE_REQUIRED")
		if !p.ok() {
			w.must(call{role, strings.Fields(mergeLine.FindString(p.stderr.String()))})
		} else if !p.says("AUDIT_REQUIRED") {
			return
		}
	}
	w.fatalf("%v never passes", c)
}

func (w *taskWalk) compare() {
	shown := w.standings()
	for _, t := range w.tasks {
		got := shown[t.name]
		if got.State != t.state || got.Role != t.role && t.state != "cancelled" {
			w.fatalf("want %+v, got %+v\n%s", *t, got, w.log())
		}
		if t.state == "finished" && !t.verified {
			if unmerged := w.tool("git", slices.Concat([]string{"rev-list", "^HEAD"}, t.commits)...); unmerged != "" {
				w.fatalf("%s is finished, and the branch lacks %s", t.name, unmerged)
			}
			t.verified = true
			w.finished++
		}
	}
}
