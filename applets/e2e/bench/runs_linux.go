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

// appender adds its task's number to the end of one file. Given a conflict, it keeps both sides.
const appender = `#!/bin/sh -e
work=$(cat)
sleep 1
if merge=$(echo "$work" | grep '^merge_and_process '); then
	$merge || sed -i '/^[<=>]\{7\}/d' list.txt
else
	echo "$work" | sed -n 's/^  Append //p' >>list.txt
fi
git commit --quiet --all --allow-empty -m Append
exec done_with_current.sh --pass Appended.
`

// printStorm counts the runs for tasks that all change one file. If each but the first meets one
// conflict, they take 39.
func printStorm() {
	const name, tasks = "conflicts: runs for 20 tasks on one file, 8 workers", 20
	if !only.MatchString(name) {
		return
	}
	defer cleanUp()
	agent := filepath.Join(rig.Bin, "appender")
	check(os.WriteFile(agent, []byte(appender), 0o777))
	s := newSwarm(layout{roles: 1, agent: agent, bare: true, settings: "chain r0\nland main\ncheck true\nworkers r0 8\n"})
	write(s.root+"/list.txt", "")
	s.run("git", "add", "list.txt")
	s.run("git", "commit", "--quiet", "-m", "Start a list")
	s.run("swarmbox", "up")
	s.run("swarmbox", s.taskFiles(tasks, func(i int) string { return fmt.Sprintln("Append", i) })...)
	s.run("swarmbox", "wait", "--timeout", "10m")
	if list := git(s.root, "show", "main:list.txt"); len(strings.Fields(list)) != tasks {
		panic("the branch does not have each task's line once:\n" + list)
	}
	runs := 0
	for _, t := range s.tasks() {
		runs += t.Runs
	}
	printCount(name, runs, 40)
}

// flakyCheck fails at random. One that failed at every fifth run would always pass a second try.
const flakyCheck = `[ $(( $(od -An -N2 -tu2 /dev/urandom) % 5 )) != 0 ]`

// printFlakyChain lands a chain of sound tasks, each after the one before, under a check that fails
// one time in five. So any second run of a task is needless, and each hold would stop the night.
func printFlakyChain() {
	const name, length = "flaky check, a chain of 60", 60
	if !only.MatchString(name) {
		return
	}
	defer cleanUp()
	s := newSwarm(layout{
		roles: 1, agent: installAgent(rig.Bin, "scripted"), bare: true,
		settings: "chain r0\nland main\ncheck " + flakyCheck + "\n",
	})
	_ = command(s.root, "swarmbox", "up").Run() // it exits 1 if the check flakes, and the swarm is up all the same
	for i := range length {
		send := []string{"send", "--task", fmt.Sprint("t", i), "--message", fmt.Sprintf("Write %d.txt in 0 s", i)}
		if i > 0 {
			send = append(send, "--after", fmt.Sprint("t", i-1))
		}
		s.run("swarmbox", send...)
	}
	needless, stops, finished := 0, 0, 0
	for deadline := time.Now().Add(20 * time.Minute); finished < length; time.Sleep(time.Second) {
		needless, finished = 0, 0
		for _, t := range s.tasks() {
			needless += max(0, t.Runs-1)
			switch {
			case t.State == "finished":
				finished++
			case t.State == "held":
				stops++
				s.run("swarmbox", "approve", t.Task)
			case t.State == "failed", time.Now().After(deadline):
				panic(fmt.Sprintf("the chain has not landed: %+v", t))
			}
		}
	}
	printCount(name+": needless runs", needless, 3)
	printCount(name+": stops for a person", stops, 0)
}

// A listed is a task, as `tasks --json` gives it.
type listed struct {
	Task, State, Cause string
	Runs               int
}

func (s *swarm) tasks() []listed {
	var list struct{ Tasks []listed }
	check(json.Unmarshal(must(command(s.root, "swarmbox", "tasks", "--json").Output()), &list))
	return list.Tasks
}
