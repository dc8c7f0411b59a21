package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func landingBenchmarks() []benchmark {
	return []benchmark{
		{"last pass to branch moved, 1,600 files", 31, times(2, "plain git"), landing(1600)},
		{"last pass to branch moved, 16,000 files", 7, times(2, "plain git"), landing(16_000)},
		{"a task's folder, 16,000 files", 5, times(1.3, "git clone --shared"), taskFolder(16_000)},
	}
}

// taskFolder compares the call that accepts a new task, and so makes its folder, with a plain clone.
// No folder is deleted meanwhile, since ext4 is slow to make files just after that.
func taskFolder(files int) func() row {
	return func() row {
		s := newLandingSwarm(files)
		s.daemon()
		s.landOne() // so that the daemon's first check of the tip is over
		return row{ours: func() time.Duration {
			s.sendTask()
			settle()
			defer timed(s.helper(0, "done_with_current.sh", "--fail", "A failed task keeps its folder."))
			return s.ready(0)
		}, usual: func() time.Duration {
			settle()
			return s.run("git", "clone", "--quiet", "--shared", ".", must(os.MkdirTemp(scratch, "clone")))
		}}
	}
}

// landing compares a pass with the git commands that a person would type for it, among them
// the fresh clone in which the check is to run.
func landing(files int) func() row {
	return func() row {
		s := newLandingSwarm(files)
		s.daemon()
		s.landOne()

		plain := newLandingSwarm(files)
		work, lander := plain.root+"/.worktrees/work", plain.root+"/.worktrees/lander"
		plain.run("git", "worktree", "add", "--quiet", "--detach", work)
		plain.run("git", "worktree", "add", "--quiet", "--detach", lander)
		return row{ours: s.landOne, usual: func() time.Duration {
			git(work, "checkout", "--quiet", "--detach", "main")
			plain.diverge(work)
			git(lander, "checkout", "--quiet", "--detach", "main")
			clone := must(os.MkdirTemp(scratch, "clone"))
			defer os.RemoveAll(clone)
			began := time.Now()
			git(work, "status", "--porcelain")
			change := git(work, "commit-tree", "-p", "HEAD^", "-m", "Work", "HEAD^{tree}")
			git(lander, "cherry-pick", "--no-commit", change)
			git(lander, "commit", "--quiet", "-m", "Work")
			git(lander, "clone", "--quiet", "--shared", ".", clone)
			git(plain.root, "merge", "--quiet", "--ff-only", "worktrees/lander/HEAD")
			return time.Since(began)
		}}
	}
}

// sendTask returns once a new task waits for the role.
func (s *swarm) sendTask() {
	s.planted++
	s.run("swarmbox", "send", "--task", fmt.Sprint("t", s.planted), "--message", "Work.")
	until(func() bool { return count(s.folder(0, "inbox/new/*")) > 0 })
}

// landOne plays the agent of a new task, and returns the time from its pass to the branch's move.
func (s *swarm) landOne() time.Duration {
	s.sendTask()
	s.diverge(folderOf(string(must(s.helper(0, "ready_for_next.sh").Output()))))
	// The deletion of its folders would slow down whichever trial is next.
	store := filepath.Join(scratch, ".local/state/swarmbox/projects", filepath.Base(s.root)+"-*")
	defer until(func() bool { return count(store+"/folders/*")+count(store+"/trash/*") == 0 })
	moves := watch(unix.IN_MOVED_TO, s.root+"/.git/refs/heads")
	return moves.after(s.helper(0, "done_with_current.sh", "--pass", "Done."), 1)
}

// folderOf finds the task's folder in what ready has printed.
func folderOf(printed string) string {
	_, rest, found := strings.Cut(printed, "\nFOLDER: ")
	if !found {
		panic("no folder in: " + printed)
	}
	folder, _, _ := strings.Cut(rest, "\n")
	return folder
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

// diverge makes a commit where the agent works, and another on the branch.
func (s *swarm) diverge(work string) {
	for n, dir := range []string{work, s.root} {
		s.planted++
		write(fmt.Sprintf("%s/src/0/%d.txt", dir, n), fmt.Sprintln(s.planted))
		git(dir, "commit", "--quiet", "--all", "-m", "Change a file")
	}
}
