package main

import "time"

func helperBenchmarks() []benchmark {
	const runs = 300
	return []benchmark{
		{"send a note", runs, floors(1.6), alone(layout{}, sendNote)},
		{"send a git_handoff, with no chain", runs, floors(2.5), alone(layout{}, sendCommit)},
		{"ready", runs, floors(1.6), alone(layout{}, accept)},
		{"done, accepting the next", runs, floors(2.1), alone(layout{}, doneWith(1))},
		{"send to the copy in the inbox", runs, floors(2.1), alone(layout{settings: quiet}, toInbox)},
		{"send to the wake-up submitted", 5, nil, alone(layout{agent: standIn}, toWakeUp)},
		{"idle daemon, 6 roles: CPU in 10 s", 1, within(10 * time.Millisecond), alone(layout{roles: 6}, idle)},
	}
}

func sendNote(s *swarm) trial { return send(s, noteTo("r1")) }

func sendCommit(s *swarm) trial { return send(s, s.commitDraft("r1")) }

func send(s *swarm, draft string) trial {
	return func() time.Duration {
		defer empty(s.folder(0, "outbox"))
		return timed(s.sender(0, draft))
	}
}

func accept(s *swarm) trial {
	return func() time.Duration {
		s.plant(s.folder(1, "inbox/new"), 1, "")
		defer s.done(1)
		return s.ready(1)
	}
}

func doneWith(waiting int) func(*swarm) trial {
	return func(s *swarm) trial {
		s.plant(s.folder(1, "inbox/new"), waiting, "")
		s.ready(1)
		return func() time.Duration {
			s.plant(s.folder(1, "inbox/new"), 1, "")
			return s.done(1)
		}
	}
}
