package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/e2e/rig"
)

// printCounts prints the rows that are the same on any machine.
func printCounts() {
	if !only.MatchString("counts") {
		return
	}
	defer cleanUp()
	calls, size, turns := playSixPack()
	printCount("an agent's calls on protocol, in a hop", calls, 2)
	printCount("bytes that they print, beyond the task's own text", size, 1024)
	printCount("model turns for one six-pack task", turns, 6)
	printCount("syncs of a note's hop", syncsOfHop(), 10)
	s := newSwarm(layout{roles: 6, bare: true})
	timed(s.traced(command(s.root, "swarmbox", "prepare")))
	printCount("syncs of preparing six roles", s.syncs(), 109)
	printCount("bytes of the binary", int(must(os.Stat(filepath.Join(rig.Bin, "swarmbox"))).Size()), 4_500_000)
}

func printCount(name string, count, goal int) {
	printRow(name, fmt.Sprint(count), "", "-", fmt.Sprint(goal), met(count <= goal), "")
}

// playSixPack takes a task through the pack, as agents would that do what the helpers
// print. It returns the most that a hop took, and how often a role was given work.
func playSixPack() (calls, size, turns int) {
	const request, note = "Dig a cave.", "Done."
	s := newRepository()
	s.run("swarmbox", "init", "six-pack", "--agent", "cat", "--check", "true")
	s.run("swarmbox", "prepare")
	s.daemon()
	s.run("swarmbox", "send", "--task", "cave", "--message", request)
	until(func() bool {
		for _, mail := range must(filepath.Glob(s.root + "/.swarmforge/roles/*/.swarmforge/handoffs/inbox/new/*")) {
			role, _, _ := strings.Cut(strings.TrimPrefix(mail, s.root+"/.swarmforge/roles/"), "/")
			var printed []string
			call := func(helper string, args ...string) string {
				cmd := command(s.root, helper, args...)
				cmd.Env = append(cmd.Env, "SWARMFORGE_ROLE="+role)
				printed = append(printed, string(must(cmd.CombinedOutput())))
				return printed[len(printed)-1]
			}
			work := call("ready_for_next.sh")
			for line := range strings.Lines(work) {
				if strings.HasPrefix(line, "merge_and_process ") {
					call("merge_and_process", strings.Fields(line)[1:]...)
				}
			}
			folder := folderOf(work)
			write(folder+"/cave.txt", role)
			git(folder, "add", "cave.txt")
			git(folder, "commit", "--quiet", "-m", "Dig")
			for !strings.Contains(call("done_with_current.sh", "--pass", note), "COMPLETED") {
			}
			turns++
			calls = max(calls, len(printed))
			size = max(size, len(strings.NewReplacer(request, "", note, "").Replace(strings.Join(printed, ""))))
		}
		return count(s.root+"/.swarmforge/handoffs/tasks/ended/*") > 0
	})
	return calls, size, turns
}

// syncsOfHop counts those of a send, its delivery, ready and done, once the queues are in use.
func syncsOfHop() (syncs int) {
	s := newSwarm(layout{settings: quiet})
	background(s.traced(s.helper(0, "handoffd", s.root)))
	defer s.run("stop_handoff_daemon.sh")
	for range 2 {
		before := s.syncs()
		timed(s.traced(s.sender(0, noteTo("r1"))))
		s.awaitDelivery()
		timed(s.traced(s.helper(1, "ready_for_next.sh")))
		timed(s.traced(s.helper(1, "done_with_current.sh")))
		syncs = s.syncs() - before
	}
	return syncs
}

// traced has a command log its syncs, and those of all that it starts.
func (s *swarm) traced(cmd *exec.Cmd) *exec.Cmd {
	cmd.Args = slices.Concat([]string{"strace", "-fA", "-e", "fsync,fdatasync", "-o", s.root + ".syncs"}, cmd.Args)
	cmd.Path = must(exec.LookPath("strace"))
	return cmd
}

func (s *swarm) syncs() int {
	log, _ := os.ReadFile(s.root + ".syncs") // nothing may have run yet
	return bytes.Count(log, []byte("sync("))
}
