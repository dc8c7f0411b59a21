package main

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

func taskBenchmarks() (all []benchmark) {
	// One project serves several rows, since it takes long to make.
	ended := sync.OnceValue(func() *swarm {
		return newSwarm(layout{agent: standIn, settings: "chain r0 r1\n"}).withEndedTasks(10_000)
	})
	for _, line := range []string{
		"tasks", "status", "wait", "tasks task-3000", "log task-3000", "wait task-3000", "tasks --json",
	} {
		goal := within(100 * time.Millisecond)
		if strings.HasSuffix(line, "--json") {
			goal = nil // it prints them all
		}
		all = append(all, benchmark{line + ", 10,000 ended tasks", 15, goal, func() row {
			s := ended()
			s.withAgents()
			cleanUps = append(cleanUps, func() { s.run("swarmbox", "down") })
			return row{ours: func() time.Duration { return s.run("swarmbox", strings.Fields(line)...) }}
		}})
	}
	for _, open := range []int{20, 2000} {
		backlog := sync.OnceValue(func() *swarm {
			s := newSwarm(oneRole)
			s.run("swarmbox", s.taskFiles(open, request)...)
			return s
		})
		add := func(name string, runs int, setUp func(*swarm) trial) {
			all = append(all, benchmark{fmt.Sprintf(name, open), runs, nil, func() row {
				s := backlog()
				s.daemon()
				until(func() bool { return count(s.folder(0, "inbox/new/*")) >= open })
				return row{ours: setUp(s)}
			}})
		}
		add("tasks, %d open tasks", 9, func(s *swarm) trial {
			return func() time.Duration { return s.run("swarmbox", "tasks") }
		})
		for _, verb := range []string{"answer", "approve", "retry", "cancel"} {
			add(verb+" TASK, %d open tasks", 5, steer(verb))
		}
		all = append(all, benchmark{fmt.Sprintf("send FILE..., %d files", open), 3, nil, func() row {
			return row{ours: func() time.Duration {
				s := newSwarm(oneRole)
				return s.run("swarmbox", s.taskFiles(open, request)...)
			}}
		}})
	}
	for _, form := range []string{"2,000 items", "a chain of 2,000 items"} {
		all = append(all, benchmark{"send --each, " + form, 3, nil, func() row {
			list := "- [ ] Dig cave 0\n"
			for i := 1; i < 2000; i++ {
				list += fmt.Sprintf("- [ ] Dig cave %d\n", i)
				if strings.Contains(form, "chain") {
					list += fmt.Sprintf("  after: Dig cave %d\n", i-1)
				}
			}
			file := scratch + "/TODO.md"
			write(file, list)
			return row{ours: func() time.Duration { return newSwarm(oneRole).run("swarmbox", "send", "--each", file) }}
		}})
	}
	return all
}

var oneRole = layout{settings: "chain r0\nland main\napprove r0\n" + quiet}

func request(int) string { return "Dig a cave.\n" }

// steer has the role end an urgent task in the way that calls for a command, and times that.
func steer(verb string) func(*swarm) trial {
	ending := map[string]string{"answer": "--ask", "approve": "--pass", "retry": "--fail", "cancel": "--fail"}[verb]
	return func(s *swarm) trial {
		return func() time.Duration {
			s.planted++
			args := []string{verb, fmt.Sprint("urgent-", s.planted)}
			s.run("swarmbox", "send", "--task", args[1], "--priority", "00", "--message", "Dig.")
			until(func() bool { return count(s.folder(0, "inbox/new/00_*")) > 0 })
			s.ready(0)
			timed(s.helper(0, "done_with_current.sh", ending, "Which shovel?"))
			if verb != "cancel" {
				defer s.run("swarmbox", "cancel", args[1])
			}
			if verb == "answer" {
				args = append(args, "The big one.")
			}
			return s.run("swarmbox", args...)
		}
	}
}

// withEndedTasks plants the mail of finished tasks, from which the first use of the
// desk makes their records.
func (s *swarm) withEndedTasks(n int) *swarm {
	head := git(s.root, "rev-parse", "HEAD")
	const mail = "id: %s\nfrom: %s\nto: %s\npriority: 50\ntype: git_handoff\ntask: task-%d\ncommit: %.10s\n" +
		"created_at: 2026-06-15T14:05:31Z\ndequeued_at: 2026-06-15T14:05:41Z\n" +
		"completed_at: 2026-06-15T14:06:31Z\n\nMerge.\n"
	for i := range n {
		for role := range 2 {
			from, to := fmt.Sprint("r", role), fmt.Sprint("r", 1-role)
			id := fmt.Sprintf("20260615T140531Z_%06d_from_%s", 2*i+role+1, from)
			write(fmt.Sprintf("%s/50_%s_to_%s.handoff", s.folder(1-role, "inbox/completed"), id, to),
				fmt.Sprintf(mail, id, from, to, i, head))
		}
	}
	s.run("swarmbox", "send", "--task", "last", "--message", "Dig a cave.")
	s.run("swarmbox", "cancel", "last")
	return s
}
