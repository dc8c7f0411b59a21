package main

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func landingBenchmarks() []benchmark {
	return []benchmark{
		{"last pass to branch moved, 1,600 files", 31, times(2, "plain git"), landing(1600)},
		{"last pass to branch moved, 16,000 files", 7, times(2, "plain git"), landing(16_000)},
	}
}

// landing compares a pass with the git commands that a person would type for it.
func landing(files int) func() row {
	return func() row {
		s := newLandingSwarm(files)
		s.daemon()
		moves := watch(unix.IN_MOVED_TO, s.root+"/.git/refs/heads")
		tasks := 0
		ours := func() time.Duration {
			tasks++
			s.run("swarmbox", "send", "--task", fmt.Sprint("t", tasks), "--message", "Work.")
			timed(s.helper(0, "ready_for_next.sh", "--wait"))
			s.diverge()
			moves.await(1) // the person's commit
			defer until(func() bool { return count(s.root+"/.swarmforge/handoffs/tasks/ended/*") == tasks })
			return moves.after(s.helper(0, "done_with_current.sh", "--pass", "Done."), 1)
		}
		ours() // which waits for the lander's worktree

		plain := newLandingSwarm(files)
		lander := plain.root + "/.worktrees/lander"
		plain.run("git", "worktree", "add", "--quiet", "--detach", lander)
		return row{ours: ours, usual: func() time.Duration {
			plain.diverge()
			git(lander, "checkout", "--quiet", "--detach", "main")
			began := time.Now()
			git(plain.worktree(0), "status", "--porcelain")
			change := git(plain.worktree(0), "commit-tree", "-p", "HEAD^", "-m", "Work", "HEAD^{tree}")
			git(lander, "cherry-pick", "--no-commit", change)
			git(lander, "commit", "--quiet", "-m", "Work")
			git(plain.root, "merge", "--quiet", "--ff-only", "worktrees/lander/HEAD")
			return time.Since(began)
		}}
	}
}

func newLandingSwarm(files int) *swarm {
	s := newSwarm(layout{bare: true, settings: "chain r0\nland main\ncheck true\n" + quiet})
	for n := range files {
		write(fmt.Sprintf("%s/src/%d/%d.txt", s.root, n/20, n), strings.Repeat(fmt.Sprintln("line", n), 100))
	}
	s.run("git", "config", "gc.auto", "0") // it would run beside the trials
	s.run("git", "add", "--all")
	s.run("git", "commit", "--quiet", "-m", "Files")
	s.run("git", "gc", "--quiet")
	s.run("swarmbox", "prepare")
	return s
}

// diverge makes a commit in the role's worktree, and another on the branch.
func (s *swarm) diverge() {
	git(s.worktree(0), "checkout", "--quiet", "--detach", "main")
	for n, dir := range []string{s.worktree(0), s.root} {
		s.planted++
		write(fmt.Sprintf("%s/src/0/%d.txt", dir, n), fmt.Sprintln(s.planted))
		git(dir, "commit", "--quiet", "--all", "-m", "Change a file")
	}
}
