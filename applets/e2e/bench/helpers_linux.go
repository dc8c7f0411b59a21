package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	many    = 300
	history = 100_000
)

func helperBenchmarks() []benchmark {
	all := []benchmark{
		{"send a note", many, goal{floors: 1.2}, func() row {
			return withAMQ(both(layout{}, sendNote), func(m mailbox) trial { return func() time.Duration { return timed(m.sender()) } })
		}},
		{"send a git_handoff", many, goal{floors: 1.9}, func() row { return both(layout{}, sendCommit) }},
		{"ready", many, goal{floors: 1.2}, func() row { return withAMQ(both(layout{}, accept), drainAMQ(0)) }},
		{"done, accepting the next", many, goal{floors: 1.6}, func() row { return both(layout{}, doneWith(1)) }},
		{"done with 10,000 waiting", 100, goal{floors: 3.4}, func() row { return withAMQ(both(layout{}, doneWith(10_000)), drainAMQ(10_000)) }},
		{"done with 100,000 waiting", 20, goal{}, func() row { return both(layout{}, doneWith(100_000)) }},
		{"send with 100,000 sent", many, goal{ofUsual: 1.15}, againstUsual(layout{}, sendNote)},
		{"ready with 100,000 completed", many, goal{ofUsual: 1.15}, againstUsual(layout{}, accept)},
		{"done with 100,000 completed", many, goal{ofUsual: 1.15}, againstUsual(layout{}, doneWith(1))},
		{"done's chain check with 100,000 sent", 100, goal{ofUsual: 1.15}, againstUsual(layout{settings: "chain r0 r1"}, doneForwarded)},
		{"audit gate, both calls", 100, goal{}, func() row {
			s := newSwarm(layout{settings: "audit on"})
			draft := s.commitDraft("r1")
			return row{ours: func() time.Duration { return timed(s.sender(0, draft)) + timed(s.sender(0, draft)) }}
		}},
		{"merge_and_process", 50, goal{}, func() row { return row{ours: merge(newSwarm(layout{}))} }},
	}
	for _, size := range []int{1, 100, 10_000} {
		all = append(all, benchmark{fmt.Sprint("ready and done, a batch of ", size), max(3, min(100, 2000/size)), goal{}, func() row {
			return both(layout{batch: true}, func(s *swarm) trial {
				return func() time.Duration {
					// The port cannot complete two batches within a second.
					check(os.Rename(s.folder(1, "inbox/completed"), fmt.Sprint(s.folder(1, "aside"), s.planted)))
					check(os.Mkdir(s.folder(1, "inbox/completed"), 0o777))
					s.plant(s.folder(1, "inbox/new"), size, "")
					return s.ready(1) + s.done(1)
				}
			})
		}})
	}
	return all
}

// againstUsual times the same trial with a long history and with none.
func againstUsual(l layout, setUp func(*swarm) trial) func() row {
	return func() row { return row{ours: setUp(newSwarm(l).withHistory(history)), usual: setUp(newSwarm(l))} }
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

func doneForwarded(s *swarm) trial {
	draft := s.commitDraft("r1")
	return func() time.Duration {
		s.plant(s.folder(0, "inbox/new"), 1, "task: cave\n")
		s.ready(0)
		timed(s.sender(0, draft))
		return s.done(0)
	}
}

func merge(s *swarm) trial {
	return func() time.Duration {
		s.planted++
		write(s.root+"/file", fmt.Sprint(s.planted))
		s.run("git", "add", "file")
		s.run("git", "commit", "--quiet", "-m", "Change")
		head := must(command(s.root, "git", "rev-parse", "HEAD").Output())
		return timed(s.helper(1, "merge_and_process", "r0", string(head[:10])))
	}
}

// drainAMQ times taking one message, with copies of another waiting behind it.
func drainAMQ(waiting int) func(mailbox) trial {
	return func(m mailbox) trial {
		if waiting > 0 {
			timed(m.sender())
			first := must(filepath.Glob(m.inbox() + "/*"))[0]
			id, text := strings.TrimSuffix(filepath.Base(first), ".md"), string(must(os.ReadFile(first)))
			for i := range waiting {
				other := fmt.Sprint(id, i)
				write(m.inbox()+"/"+other+".md", strings.ReplaceAll(text, id, other))
			}
		}
		return func() time.Duration {
			timed(m.sender())
			return m.drain()
		}
	}
}
