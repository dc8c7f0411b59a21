package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"swarmbox/applets/e2e/rig"
)

// scripted is the agent of both programs. It sleeps for as long as its task says, and commits a file.
const scripted = `#!/bin/sh
[ "$1" = --version ] && exec echo 2.0.0
set -- $(grep -o 'Write [0-9]*.txt in [0-9.]* s')
sleep "$4"
echo "$2" >"$2"
git add "$2" && git commit --quiet --no-verify --allow-empty -m "Write $2" || exit
[ -z "$SWARMFORGE_ROLE" ] || exec done_with_current.sh --pass Written.
echo '<promise>COMPLETE</promise>'
`

// A backlog is the work that both programs are given.
type backlog struct {
	tasks, workers int
	seconds        []float64 // that the tasks take, over and over
	check          string
	afterUp        bool // the time of `up` itself is left out
}

func backlogBenchmarks() []benchmark {
	// Without the peer, the goals are those that its times of 6.2 s and 13.5 s give.
	ahead := func(m medians) (time.Duration, string) {
		if m.peer == 0 {
			return 6200 * time.Millisecond, ""
		}
		return m.peer, "the peer's time"
	}
	halfTime := func(m medians) (time.Duration, string) {
		if m.peer == 0 {
			return 6750 * time.Millisecond, ""
		}
		return m.peer / 2, "half the peer's time"
	}
	even := []float64{1}
	return []benchmark{
		{"backlog: 20 tasks of 1 s, 4 workers", 3, ahead,
			backlog{tasks: 20, workers: 4, seconds: even, check: "true"}.besidePeer},
		{"backlog: every fourth 2.5 s, the rest 0.5 s", 3, halfTime,
			backlog{tasks: 20, workers: 4, seconds: []float64{2.5, 0.5, 0.5, 0.5}, check: "true"}.besidePeer},
		{"backlog: 40 tasks, 8 workers, check of 1 s, after up", 3, within(8 * time.Second), func() row {
			return row{ours: backlog{tasks: 40, workers: 8, seconds: even, check: "sleep 1", afterUp: true}.ours}
		}},
		{"backlog: 500 tasks of no time, 4 workers", 1, nil, func() row {
			return row{ours: backlog{tasks: 500, workers: 4, seconds: []float64{0}, check: "true"}.ours}
		}},
		{"backlog: a link in a chain of 2,000", 1, times(1.5, "in one of 100"), func() row {
			return row{ours: linkIn(2000), usual: linkIn(100)}
		}},
	}
}

// linkIn times 40 tasks of no time near the start of a chain, and gives the mean.
func linkIn(length int) trial {
	const first, links = 10, 40
	return func() time.Duration {
		s := newSwarm(layout{
			roles: 1, agent: installAgent(rig.Bin, "scripted"), bare: true, settings: "chain r0\nland main\ncheck true\n",
		})
		items := []map[string]any{{"id": "t0", "title": "Write 0.txt in 0 s"}}
		for i := 1; i < length; i++ {
			items = append(items, map[string]any{"id": fmt.Sprint("t", i), "title": fmt.Sprintf("Write %d.txt in 0 s", i),
				"after": []string{fmt.Sprint("t", i-1)}})
		}
		file := filepath.Join(scratch, "chain.json")
		write(file, string(must(json.Marshal(items))))
		s.run("swarmbox", "prepare")
		s.run("swarmbox", "send", "--each", file)
		s.run("swarmbox", "up")
		defer s.run("swarmbox", "down")
		landed := func(n int) time.Time {
			for strings.Count(string(must(os.ReadFile(s.root+"/.git/logs/refs/heads/main"))), "swarmbox") < n {
				time.Sleep(5 * time.Millisecond)
			}
			return time.Now()
		}
		began := landed(first)
		return landed(first+links).Sub(began) / links
	}
}

func (b backlog) besidePeer() row {
	if os.Getenv("RALPH_TUI") == "" {
		return row{ours: b.ours}
	}
	return row{ours: b.ours, peer: b.peer}
}

func (b backlog) request(i int) string {
	return fmt.Sprintf("Write %d.txt in %v s", i, b.seconds[i%len(b.seconds)])
}

func installAgent(dir, name string) string {
	file := filepath.Join(dir, name)
	check(os.WriteFile(file, []byte(scripted), 0o777))
	return file
}

// ours starts from a project that has not been prepared, as the peer does. The sandbox is on.
func (b backlog) ours() time.Duration {
	s := newSwarm(layout{
		roles: 1, agent: installAgent(rig.Bin, "scripted"), bare: true,
		settings: fmt.Sprintf("chain r0\nland main\ncheck %s\nworkers r0 %d\n", b.check, b.workers),
	})
	send := s.taskFiles(b.tasks, b.request)
	defer s.run("swarmbox", "down")
	if b.afterUp {
		s.run("swarmbox", "up")
	}
	return b.untilLanded(s, func() {
		if !b.afterUp {
			s.run("swarmbox", "up")
		}
		s.run("swarmbox", send...)
		s.run("swarmbox", "wait", "--timeout", "5m")
	})
}

// peer runs ralph-tui with no network, with the script in place of Claude Code.
func (b backlog) peer() time.Duration {
	s := newRepository()
	var stories []map[string]any
	for i := range b.tasks {
		stories = append(stories,
			map[string]any{"id": fmt.Sprintf("T-%03d", i), "title": b.request(i), "priority": 1, "passes": false})
	}
	write(s.root+"/prd.json", string(must(json.Marshal(map[string]any{"name": "backlog", "userStories": stories}))))
	// Without its version, the peer would first upgrade this, and try to install skills.
	write(s.root+"/.ralph-tui/config.toml",
		"configVersion = '2.1'\nagent = 'claude'\nautoCommit = true\niterationDelay = 0\nmaxIterations = 100\n")
	write(s.root+"/.gitignore", ".ralph-tui/\n")
	s.run("git", "add", "--all")
	s.run("git", "commit", "--quiet", "-m", "Tasks")
	bin := must(os.MkdirTemp(scratch, "peer"))
	installAgent(bin, "claude")
	cmd := command(s.root, "unshare", "--map-root-user", "--net", os.Getenv("RALPH_TUI"), "run", "--prd", "prd.json",
		"--headless", "--no-setup", "--no-notify", "--parallel", fmt.Sprint(b.workers), "--direct-merge")
	cmd.Env = append(cmd.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return b.untilLanded(s, func() { timed(cmd) })
}

// untilLanded returns the time to the branch's last move, which must leave every task's file on it.
func (b backlog) untilLanded(s *swarm, run func()) time.Duration {
	settle()
	began := time.Now()
	run()
	if landed := strings.Count(git(s.root, "ls-tree", "--name-only", "main"), ".txt"); landed != b.tasks {
		panic(fmt.Sprintf("%d of %d tasks have landed", landed, b.tasks))
	}
	return must(os.Stat(s.root + "/.git/logs/refs/heads/main")).ModTime().Sub(began)
}
