package main

import (
	"fmt"
	"os/exec"
	"time"
)

func taskBenchmarks() []benchmark {
	ended := func(tasks int, args ...string) func() row {
		return func() row {
			s := newSwarm(layout{agent: standIn, settings: "chain r0 r1\n"}).withEndedTasks(tasks)
			s.withAgents()
			return row{ours: func() time.Duration { return s.run("swarmbox", args...) }}
		}
	}
	quick := goal{time: 100 * time.Millisecond}
	return []benchmark{
		{"tasks, 100 ended tasks", 20, quick, ended(100, "tasks")},
		{"tasks, 10,000 ended tasks", 20, quick, ended(10_000, "tasks")},
		{"tasks --json, 1,000 ended tasks", 10, goal{}, ended(1000, "tasks", "--json")},
		{"tasks --json, 10,000 ended tasks", 10, goal{}, ended(10_000, "tasks", "--json")},
		{"tasks TASK, 10,000 ended tasks", 20, quick, ended(10_000, "tasks", "task-3000")},
		{"status, 10,000 ended tasks", 20, quick, ended(10_000, "status")},
		{"wait, 10,000 ended tasks", 20, quick, ended(10_000, "wait")},
		{"wait TASK, 10,000 ended tasks", 20, quick, ended(10_000, "wait", "task-3000")},
		{"trace TASK, 10,000 ended tasks", 20, quick, ended(10_000, "trace", "task-3000")},
		{"wait --timeout 1s, 100,000 waiting", 3, goal{time: 1300 * time.Millisecond}, timeOutOnDeepInbox},
	}
}

// withEndedTasks plants the mail of finished tasks, from which the first use of the
// desk makes their records.
func (s *swarm) withEndedTasks(n int) *swarm {
	head := must(command(s.root, "git", "rev-parse", "HEAD").Output())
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

func timeOutOnDeepInbox() row {
	s := newSwarm(layout{})
	s.plant(s.folder(1, "inbox/new"), history, "")
	return row{ours: func() time.Duration {
		began := time.Now()
		err := command(s.root, "swarmbox", "wait", "--timeout", "1s").Run()
		if exit, ok := err.(*exec.ExitError); !ok || exit.ExitCode() != 5 {
			panic(fmt.Sprint("wait did not time out: ", err))
		}
		return time.Since(began)
	}}
}
