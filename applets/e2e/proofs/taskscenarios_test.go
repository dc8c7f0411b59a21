package proofs

import (
	"os"
	"slices"
)

// The task that the scenarios are about, and the one that comes after it.
const (
	firstTask  = "job-1"
	secondTask = "job-2"
)

func shortChain(more ...string) []string { return append(more, "chain coder cleaner") }

var taskScenarios = slices.Concat(roleScenarios, personScenarios, daemonScenarios)

var roleScenarios = []scenario{
	{name: "pass", settings: shortChain(),
		course:  &course{then: "working cleaner", steps: "start pass pass"},
		prepare: func(s *swarm) call { return s.withCoder("--pass") }},
	{name: "pass for approval", settings: shortChain("approve coder"),
		course:  &course{then: "held coder", steps: "start pass approve pass", news: "held"},
		prepare: func(s *swarm) call { return s.withCoder("--pass") }},
	{name: "send back", settings: shortChain(),
		course:  &course{then: "working coder", steps: "start pass back pass pass"},
		prepare: func(s *swarm) call { return s.withCleaner("--back") }},
	{name: "ask", settings: shortChain(),
		course:  &course{then: "held coder", steps: "start ask answer pass pass", news: "held"},
		prepare: func(s *swarm) call { return s.withCoder("--ask") }},
	{name: "accept an answer", settings: shortChain(),
		course: &course{then: "working coder", steps: "start ask answer pass pass"},
		prepare: func(s *swarm) call {
			s.hop(s.withCoder("--ask"))
			s.hop(operator("answer", firstTask, "yes"))
			return ready(coder)
		}},
}

var personScenarios = []scenario{
	{name: "start a task", settings: shortChain(),
		course:  &course{then: "working coder", steps: "start pass pass"},
		prepare: func(*swarm) call { return start(firstTask) }},
	{name: "start a failed task anew", settings: shortChain(),
		course: &course{then: "working coder", steps: "start pass pass", earlierRun: true},
		prepare: func(s *swarm) call {
			s.hop(s.withCoder("--fail"))
			return start(firstTask)
		}},
	{name: "answer", settings: shortChain(),
		course: &course{then: "working coder", steps: "start ask answer pass pass"},
		prepare: func(s *swarm) call {
			s.hop(s.withCoder("--ask"))
			return operator("answer", firstTask, "yes")
		}},
	{name: "approve", settings: shortChain("approve coder"),
		course: &course{then: "working cleaner", steps: "start pass approve pass"},
		prepare: func(s *swarm) call {
			s.hop(s.withCoder("--pass"))
			return operator("approve", firstTask)
		}},
	{name: "retry a task", settings: shortChain(),
		course: &course{then: "working cleaner", steps: "start pass pass"},
		prepare: func(s *swarm) call {
			s.hop(s.withCleaner("--fail"))
			return operator("retry", firstTask)
		}},
	{name: "retry a task whose mail has vanished", settings: shortChain(),
		course: &course{then: "working coder", steps: "start retry pass pass", lost: "start"},
		prepare: func(s *swarm) call {
			s.hop(start(firstTask))
			check(s.t, os.Remove(s.filesIn(s.queue(coder, "inbox/new"))[0].path))
			return operator("retry", firstTask)
		}},
	{name: "cancel a task in process", settings: shortChain(),
		course: &course{then: "cancelled", steps: "start pass"},
		prepare: func(s *swarm) call {
			s.withCleaner("--pass")
			return operator("cancel", firstTask)
		}},
	{name: "cancel a task in an outbox", settings: shortChain(),
		course: &course{then: "cancelled", steps: "start pass", lost: "pass"},
		prepare: func(s *swarm) call {
			s.must(s.withCoder("--pass"))
			return operator("cancel", firstTask)
		}},
	{name: "cancel a held task", settings: shortChain(),
		course: &course{then: "cancelled", steps: "start ask"},
		prepare: func(s *swarm) call {
			s.hop(s.withCoder("--ask"))
			return operator("cancel", firstTask)
		}},
}

var daemonScenarios = []scenario{
	{name: "route a pass", warm: true, settings: shortChain(),
		course: &course{then: "working cleaner", steps: "start pass pass"},
		prepare: func(s *swarm) call {
			s.must(s.withCoder("--pass"))
			return handoffd()
		}},
	{name: "hold for rounds", warm: true, settings: shortChain("rounds 1"),
		course: &course{then: "held cleaner", steps: "start pass back pass back approve pass pass", news: "held"},
		prepare: func(s *swarm) call {
			s.hop(s.withCleaner("--back"))
			s.hop(s.taking(coder, "--pass"))
			s.must(s.taking(cleaner, "--back"))
			return handoffd()
		}},
	{name: "store a failure", warm: true, settings: shortChain(),
		course: &course{then: "failed coder", steps: "start pass pass", news: "failed", stored: true},
		prepare: func(s *swarm) call {
			s.must(s.withCoder("--fail"))
			return handoffd()
		}},
	{name: "seal a task and release the next", warm: true, settings: shortChain(),
		course: &course{then: "finished", steps: "start pass pass", stored: true, second: "start release pass pass"},
		prepare: func(s *swarm) call {
			last := s.withCleaner("--pass")
			s.must(start(secondTask, "--after", firstTask))
			s.hop(last)
			s.must(s.taking(coder, "--pass"))
			return handoffd()
		}},
	{name: "adopt tasks that have no record", settings: shortChain(), warm: true,
		course: &course{then: "failed cleaner", steps: "start pass pass", stored: true, second: "start pass pass"},
		prepare: func(s *swarm) call {
			s.hop(s.withCleaner("--fail"))
			s.hop(start(secondTask))
			for _, role := range []string{coder, cleaner, coder} {
				s.hop(s.taking(role, "--pass"))
			}
			check(s.t, os.RemoveAll(s.queue(lead, "tasks")))
			return handoffd()
		}},
}

func start(task string, more ...string) call {
	return operator(append([]string{"send", "--task", task, "--message", "Do " + task}, more...)...)
}

// hop makes a call, and delivers what it sent.
func (s *swarm) hop(c call) {
	s.must(c)
	s.deliver()
}

// taking has a role accept its work, and returns the call that ends it in some way.
func (s *swarm) taking(role, way string) call {
	s.must(ready(role))
	return done(role, way, "some words")
}

// withCoder is taking, for the first task at the start of the chain.
func (s *swarm) withCoder(way string) call {
	s.hop(start(firstTask))
	return s.taking(coder, way)
}

// withCleaner is the same, one hop later.
func (s *swarm) withCleaner(way string) call {
	s.hop(s.withCoder("--pass"))
	return s.taking(cleaner, way)
}
