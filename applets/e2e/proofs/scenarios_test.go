package proofs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A scenario is a call to break at each of its steps, and the state that it is made in.
type scenario struct {
	name     string
	settings []string
	prepare  func(*swarm) call
	warm     bool // steps count from the first handoff on; another scenario has the start
	// before and after check what only this scenario promises, around the next call.
	before, after func(*swarm)
	// finally runs once, after recovery and before the audit.
	finally       func(*swarm)
	storesNothing bool    // and so makes no sync
	course        *course // for a task's transition, in place of the ledger
}

var scenarios = append(mailScenarios, taskScenarios...)

var mailScenarios = []scenario{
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
	{name: "reject a handoff", warm: true, prepare: func(s *swarm) call {
		s.deliver()
		s.write(s.queue(coder, "outbox/00_forged.handoff"), forged(coder, "nobody", "text"))
		return handoffd()
	}, finally: func(s *swarm) {
		s.deliver()
		cause, _ := os.ReadFile(s.queue(coder, "failed/00_forged.handoff.error"))
		if !strings.Contains(string(cause), "nobody") {
			s.fatalf("the cause of the failure is %q", cause)
		}
		s.must(operator("cancel", "forged"))
	}},
	{name: "first send", prepare: func(s *swarm) call { return s.note(coder, 50, cleaner) }},
	{name: "send", prepare: func(s *swarm) call {
		s.post(s.note(lead, 50, coder))
		return s.note(lead, 50, scribe, cleaner)
	}},
	{name: "send for audit", storesNothing: true, settings: []string{"audit on"}, prepare: func(s *swarm) call {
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
	{name: "ready with a stale forwarded batch", settings: []string{"stale 1ns", "chain coder cleaner"},
		prepare: func(s *swarm) call {
			s.post(s.commitFor(coder, 50, cleaner), s.commitFor(coder, 50, cleaner))
			s.must(ready(cleaner))
			s.post(s.commitFor(cleaner, 50, coder))
			return ready(cleaner)
		}},
	{name: "done with a task", prepare: func(s *swarm) call { return s.working(coder, 50, 50) }},
	{name: "done with a batch", prepare: func(s *swarm) call { return s.working(cleaner, 50, 50, 60, 60) }},
	{name: "done and report", settings: []string{"done report"}, prepare: func(s *swarm) call {
		return s.working(lead, 50, 50)
	}},
	{name: "done by id", prepare: func(s *swarm) call {
		s.working(coder, 50)
		return done(coder, s.firstID(coder, "inbox/in_process"))
	}},
	{name: "give up", prepare: func(s *swarm) call {
		s.working(cleaner, 50, 50)
		return done(cleaner, "--fail", "cannot")
	}, after: func(s *swarm) { s.must(operator("retry", s.firstID(cleaner, "inbox/completed"))) }},
	{name: "retry work", prepare: func(s *swarm) call {
		return operator("retry", s.givenUp(cleaner))
	}, after: leavesOpen(cleaner, 1)},
	{name: "retry a delivery", prepare: func(s *swarm) call { return operator("retry", s.failedDelivery()) }},
	{name: "cancel a broadcast", prepare: func(s *swarm) call {
		s.post(s.note(lead, 50, coder, cleaner))
		s.must(ready(cleaner))
		return operator("cancel", s.firstID(lead, "sent"))
	}, after: leavesOpen(cleaner, 0)},
	{name: "cancel given-up work", prepare: func(s *swarm) call { return operator("cancel", s.givenUp(coder)) }},
	{name: "cancel a failed delivery", prepare: func(s *swarm) call {
		id := s.failedDelivery()
		s.neverDeliver(s.filesIn(s.queue(coder, "failed"))[0].share().job, scribe)
		return operator("cancel", id)
	}, finally: dismissedOnce},
	{name: "cancel mail stuck in an outbox", prepare: func(s *swarm) call {
		return operator("cancel", s.stuckBroadcast())
	}, after: leavesOpen(scribe, 0), finally: dismissedOnce},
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
	rows := slices.Collect(strings.Lines(string(table)))
	rows = slices.DeleteFunc(rows, func(row string) bool { return strings.HasPrefix(row, scribe) })
	s.write(".swarmforge/roles.tsv", strings.Join(rows, ""))
	s.deliver()
	s.write(".swarmforge/roles.tsv", string(table))
	s.deliver()
	return s.firstID(coder, "failed")
}

// stuckBroadcast returns the id of a handoff in the coder's outbox that has reached
// the scribe and not the cleaner. The daemon is down, and the obstacle is gone.
func (s *swarm) stuckBroadcast() string {
	s.deliver()
	obstacle := s.queue(cleaner, "inbox/staged")
	check(s.t, os.RemoveAll(obstacle))
	s.write(obstacle, "in the way")
	s.send(s.note(coder, 50, scribe, cleaner))
	daemon := s.daemon(nil)
	s.await(daemon, func() bool { return s.open(scribe) == 1 })
	s.stop(daemon)
	check(s.t, os.Remove(obstacle))
	original := s.filesIn(s.queue(coder, "outbox"))[0]
	s.neverDeliver(original.share().job, cleaner)
	return original.headers["id"]
}

// dismissedOnce checks that the coder's cancelled original is kept, and gives a
// daemon its chance to deliver it by mistake.
func dismissedOnce(s *swarm) {
	s.deliver()
	if kept := s.filesIn(s.queue(coder, "failed")); len(kept) != 1 || kept[0].place != "failed/dismissed" {
		s.fatalf("want one dismissed file, and found %v", kept)
	}
}

func leavesOpen(role string, want int) func(*swarm) {
	return func(s *swarm) {
		if got := s.open(role); got != want {
			s.fatalf("%s has %d handoffs open, want %d", role, got, want)
		}
	}
}
