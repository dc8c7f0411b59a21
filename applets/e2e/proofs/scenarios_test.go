package proofs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A scenario is a call to break at each of its steps, and the state that it is made in.
type scenario struct {
	name     string
	settings []string
	prepare  func(*swarm) call
	warm     bool // steps count from the first handoff on; another scenario has the start
	// before and after check what only this scenario promises, around the next call.
	before, after func(*swarm)
}

var scenarios = []scenario{
	{name: "first delivery", prepare: func(s *swarm) call {
		s.send(s.note(coder, 50, cleaner))
		return handoffd()
	}},
	{name: "deliver a broadcast", warm: true, prepare: func(s *swarm) call {
		s.deliver()
		s.send(s.note(coder, 50, lead, scribe, cleaner))
		return handoffd()
	}},
	{name: "deliver a repeat and a retry", warm: true, prepare: func(s *swarm) call {
		s.post(s.note(coder, 50, cleaner))
		sent := s.filesIn(s.queue(coder, "sent"))[0].path
		check(s.t, os.Link(sent, s.queue(coder, "outbox", filepath.Base(sent))))
		s.must(operator("retry", s.failedDelivery()))
		return handoffd()
	}},
	{name: "first send", prepare: func(s *swarm) call { return s.note(coder, 50, cleaner) }},
	{name: "send", prepare: func(s *swarm) call {
		s.post(s.note(lead, 50, coder))
		return s.note(lead, 50, scribe, cleaner)
	}},
	{name: "send for audit", settings: []string{"audit on"}, prepare: func(s *swarm) call {
		s.deliver()
		return s.commitFor(coder, 50, cleaner)
	}, before: func(s *swarm) {
		if !s.outboxesEmpty() {
			s.fatalf("queued without an audit")
		}
	}},
	{name: "send after audit", settings: []string{"audit on"}, prepare: func(s *swarm) call {
		s.deliver()
		c := s.commitFor(coder, 50, cleaner)
		s.must(c)
		return c
	}},
	{name: "forward", settings: []string{"chain coder cleaner"}, prepare: func(s *swarm) call {
		s.post(s.commitFor(coder, 50, cleaner))
		s.must(ready(cleaner))
		return s.commitFor(cleaner, 50, coder)
	}, before: func(s *swarm) {
		if queued, p := !s.outboxesEmpty(), s.must(done(cleaner), "FORWARD_REQUIRED"); p.ok() != queued {
			s.fatalf("the forward is queued: %t, but %v", queued, p)
		}
	}},
	{name: "ready for a task", prepare: func(s *swarm) call { return s.waiting(coder, 50, 50) }},
	{name: "ready for a batch", prepare: func(s *swarm) call { return s.waiting(cleaner, 50, 50, 50, 60) }},
	{name: "ready for all in a shared worktree", settings: []string{"batch all"}, prepare: func(s *swarm) call {
		s.send(s.note(coder, 10, lead, scribe))
		return s.waiting(scribe, 60)
	}},
	{name: "ready with a stale task", settings: []string{"stale 1ns"}, prepare: func(s *swarm) call {
		s.must(s.waiting(coder, 50))
		return s.waiting(coder, 10)
	}},
	{name: "ready with a stale forwarded batch", settings: []string{"stale 1ns", "chain coder cleaner"}, prepare: func(s *swarm) call {
		s.post(s.commitFor(coder, 50, cleaner), s.commitFor(coder, 50, cleaner))
		s.must(ready(cleaner))
		s.post(s.commitFor(cleaner, 50, coder))
		return ready(cleaner)
	}},
	{name: "done with a task", prepare: func(s *swarm) call { return s.working(coder, 50, 50) }},
	{name: "done with a batch", prepare: func(s *swarm) call { return s.working(cleaner, 50, 50, 60, 60) }},
	{name: "done and report", settings: []string{"done report"}, prepare: func(s *swarm) call { return s.working(lead, 50, 50) }},
	{name: "done by id", prepare: func(s *swarm) call {
		s.working(coder, 50)
		return done(coder, s.firstID(coder, "inbox/in_process"))
	}},
	{name: "give up", prepare: func(s *swarm) call {
		s.working(cleaner, 50, 50)
		return done(cleaner, "--fail", "cannot")
	}, after: func(s *swarm) { s.must(operator("retry", s.firstID(cleaner, "inbox/completed"))) }},
	{name: "retry work", prepare: func(s *swarm) call { return operator("retry", s.givenUp(cleaner)) }, after: leavesOpen(cleaner, 1)},
	{name: "retry a delivery", prepare: func(s *swarm) call { return operator("retry", s.failedDelivery()) }},
	{name: "cancel a broadcast", prepare: func(s *swarm) call {
		s.post(s.note(lead, 50, coder, cleaner))
		s.must(ready(cleaner))
		return operator("cancel", s.firstID(lead, "sent"))
	}, after: leavesOpen(cleaner, 0)},
	{name: "cancel given-up work", prepare: func(s *swarm) call { return operator("cancel", s.givenUp(coder)) }},
	{name: "prune", prepare: func(s *swarm) call {
		s.must(s.working(cleaner, 50, 50, 60))
		return operator("prune", "--older-than", "1ns")
	}},
}

// waiting delivers a note of each priority to a role, and returns its ready.
func (s *swarm) waiting(role string, priorities ...int) call {
	for _, priority := range priorities {
		s.send(s.note(lead, priority, role))
	}
	s.deliver()
	return ready(role)
}

// working is waiting, with the first work taken, and returns the role's done.
func (s *swarm) working(role string, priorities ...int) call {
	s.must(s.waiting(role, priorities...))
	return done(role)
}

func (s *swarm) firstID(role, place string) string {
	return s.filesIn(s.queue(role, place))[0].headers["id"]
}

// givenUp returns the id of work that a role has completed as failed.
func (s *swarm) givenUp(role string) string {
	s.working(role, 50)
	s.must(done(role, "--fail", "cannot"))
	return s.firstID(role, "inbox/completed")
}

// failedDelivery returns the id of a handoff whose recipient was away.
func (s *swarm) failedDelivery() string {
	s.send(s.note(coder, 50, scribe))
	table, err := os.ReadFile(filepath.Join(s.runtime(lead), "roles.tsv"))
	check(s.t, err)
	rows := slices.DeleteFunc(slices.Collect(strings.Lines(string(table))), func(row string) bool { return strings.HasPrefix(row, scribe) })
	s.write(".swarmforge/roles.tsv", strings.Join(rows, ""))
	s.deliver()
	s.write(".swarmforge/roles.tsv", string(table))
	s.deliver()
	return s.firstID(coder, "failed")
}

func leavesOpen(role string, want int) func(*swarm) {
	return func(s *swarm) {
		if got := s.open(role); got != want {
			s.fatalf("%s has %d handoffs open, want %d", role, got, want)
		}
	}
}

// A trial is a scenario made ready, to be broken again and again.
type trial struct {
	*swarm
	scenario
	call  call
	saved string // a copy of the runtime folders
	draft []byte
	start ledger
}

func (sc scenario) trial(s *swarm) *trial {
	tr := &trial{swarm: s, scenario: sc, call: sc.prepare(s), saved: s.t.TempDir()}
	tr.start = s.clone()
	for _, role := range hosts {
		if exists(s.runtime(role)) {
			check(s.t, os.CopyFS(filepath.Join(tr.saved, role), os.DirFS(s.runtime(role))))
		}
	}
	if tr.sends() {
		tr.draft, _ = os.ReadFile(tr.call.args[1])
	}
	return tr
}

func (tr *trial) sends() bool { return tr.call.args[0] == "swarm_handoff.sh" }

func (tr *trial) delivers() bool { return tr.call.args[0] == "handoffd" }

func (tr *trial) reset() {
	tr.ledger = tr.start.clone()
	tr.promised = nil
	for _, role := range hosts {
		check(tr.t, os.RemoveAll(tr.runtime(role)))
		if saved := filepath.Join(tr.saved, role); exists(saved) {
			check(tr.t, os.CopyFS(tr.runtime(role), os.DirFS(saved)))
		}
	}
	if tr.sends() {
		tr.write(tr.call.args[1], string(tr.draft))
	}
}

// run makes the call under the tracer. A daemon runs until the mail is out.
func (tr *trial) run(decide func(step) fate) *process {
	if !tr.delivers() {
		return tr.finish(tr.call.role, tr.swarm.start(tr.call, decide))
	}
	daemon := tr.daemon(decide)
	tr.await(daemon, tr.outboxesEmpty)
	daemon.signal(syscall.SIGTERM)
	return tr.finish("", daemon)
}

// breakAt runs the call with a fate for the nth step that counts, and reports
// whether there was such a step.
func (tr *trial) breakAt(n int, counts func(step) bool, f fate) (p *process, broken bool) {
	var hit step
	seen, begun := 0, !tr.warm
	p = tr.run(func(s step) fate {
		if begun = begun || isHandoff(s.path); begun && counts(s) {
			if seen++; seen == n {
				hit = s
				return f
			}
		}
		return fate{}
	})
	tr.doing = fmt.Sprintf("after %v at step %d, %v, of %v", f, n, hit, p)
	if broken = seen >= n; !broken && !p.ok() || broken && f.kill != p.killed() {
		tr.fatalf("it did not end as the tracer meant it to")
	}
	return p, broken
}

// next makes the call that comes naturally after the broken one. Of two that
// would, it makes the more dangerous.
func (tr *trial) next(broken *process) {
	if tr.before != nil {
		tr.before(tr.swarm)
	}
	switch name := tr.call.args[0]; {
	case tr.sends() && broken.ok() && broken.says("HANDOFF QUEUED"):
	case tr.sends():
		tr.send(tr.call)
	case tr.delivers():
		tr.drain() // so that the next daemon does not find the copies where they were put
	case name == "ready_for_next.sh":
		tr.must(done(tr.call.role), "NO_CURRENT_")
	default:
		tr.must(tr.call, "NO_CURRENT_", "Nothing was changed")
	}
	if tr.after != nil {
		tr.after(tr.swarm)
	}
}

// settle lets the swarm finish its work in the ordinary way, and audits it.
func (tr *trial) settle() {
	if tr.sends() {
		tr.send(tr.note(tr.call.role, 50, tr.call.role)) // what a send leaves, the next one clears
	}
	if tr.delivers() || !tr.outboxesEmpty() {
		tr.deliver()
	}
	tr.drain()
	for _, role := range roles {
		if role == tr.call.role || tr.call.args[0] == "swarmbox" && takesBatches(role) {
			tr.must(ready(role)) // which clears what is left in an inbox
		}
	}
	tr.audit()
}
