package main

import (
	"encoding/json"
	"fmt"
	"time"

	"swarmbox/applets/e2e/rig"
)

// flakyCheck fails at random. One that failed at every fifth run would always pass a second try.
const flakyCheck = `[ $(( $(od -An -N2 -tu2 /dev/urandom) % 5 )) != 0 ]`

// printFlakyChain lands a chain of sound tasks, each after the one before, under a check that fails
// one time in five. So each return of a task is a needless run, and each hold would stop the night.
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
			needless += t.Returns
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
	Returns            int
}

func (s *swarm) tasks() []listed {
	var list struct{ Tasks []listed }
	check(json.Unmarshal(must(command(s.root, "swarmbox", "tasks", "--json").Output()), &list))
	return list.Tasks
}
