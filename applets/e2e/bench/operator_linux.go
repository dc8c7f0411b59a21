package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

func operatorBenchmarks() []benchmark {
	running := func(roles, completed int, args ...string) func() row {
		return func() row {
			s := newSwarm(layout{roles: roles, agent: standIn}).withHistory(completed)
			s.withAgents()
			return row{ours: func() time.Duration { return s.run("swarmbox", args...) }}
		}
	}
	all := []benchmark{
		{"status, 6 roles running", 100, goal{time: 20 * time.Millisecond}, running(6, 0, "status")},
		{"status, 6 roles, 100,000 completed", 100, goal{time: 20 * time.Millisecond}, running(6, history, "status")},
		{"status, 64 roles running", 30, goal{}, running(64, 0, "status")},
		{"trace TASK, 100 completed", 100, goal{}, running(6, 100, "trace", "task-30")},
		{"trace TASK, 10,000 completed", 20, goal{}, running(6, 10_000, "trace", "task-3000")},
		{"trace TASK, 100,000 completed", 7, goal{time: time.Second}, running(6, history, "trace", "task-30000")},
		{"trace, 100,000 completed", 7, goal{}, running(6, history, "trace")},
		{"wait for a finished task, 10,000 completed", 20, goal{}, running(6, 10_000, "wait", "task-3000")},
		{"doctor, 6 roles", 30, goal{}, running(6, 0, "doctor")},
		{"doctor, 64 roles", 10, goal{}, running(64, 0, "doctor")},
		{"swarmbox send, a message", 100, goal{}, sendFile(0)},
		{"swarmbox send, a file of 1 MB", 30, goal{}, sendFile(1_000_000)},
		{"retry, then cancel", 50, goal{}, func() row { return row{ours: cancelAndRetry(newSwarm(layout{}))} }},
		{"init and install", 30, goal{}, func() row {
			return row{ours: func() time.Duration {
				dir := must(os.MkdirTemp(scratch, "new"))
				return timed(command(dir, "swarmbox", "init", "six-pack", "--agent", "cat")) + timed(command(dir,
					"swarmbox", "install", "bin"))
			}}
		}},
	}
	all = append(all, taskBenchmarks()...)
	for _, files := range []int{1000, 10_000, history} {
		all = append(all,
			benchmark{fmt.Sprintf("prune, %d files", files), max(1, min(5, 30_000/files)), goal{}, func() row {
				s := newSwarm(layout{})
				return row{ours: func() time.Duration {
					return s.withHistory(files/2).run("swarmbox", "prune",
						"--older-than", "1d")
				}}
			}})
	}
	for _, roles := range []int{2, 64} {
		add := func(name string, runs int, measure func() time.Duration) {
			all = append(all, benchmark{fmt.Sprintf("%s, %d roles", name, roles), runs, goal{},
				func() row { return row{ours: measure} }})
		}
		add("first up", 3,
			func() time.Duration { return newSwarm(layout{roles: roles, bare: true}).run("swarmbox", "up") })
		add("up", 3, func() time.Duration { return newSwarm(layout{roles: roles}).run("swarmbox", "up") })
		add("down", 3, func() time.Duration {
			s := newSwarm(layout{roles: roles})
			s.run("swarmbox", "up")
			return s.run("swarmbox", "down")
		})
	}
	return all
}

func sendFile(size int) func() row {
	return func() row {
		s, content := newSwarm(layout{}), []string{"--message", "Dig a cave."}
		if size > 0 {
			write(s.root+"/task.md", strings.Repeat("Dig more.\n", size/10))
			content = []string{"--file", "task.md"}
		}
		return row{ours: func() time.Duration {
			return s.run("swarmbox",
				append([]string{"send", "--to", "r0"}, content...)...)
		}}
	}
}

func cancelAndRetry(s *swarm) trial {
	return func() time.Duration {
		id := s.plant(s.folder(1, "inbox/new"), 1, "")
		s.ready(1)
		timed(s.helper(1, "done_with_current.sh", "--fail", "no shovel"))
		return s.run("swarmbox", "retry", id) + s.run("swarmbox", "cancel", id)
	}
}
