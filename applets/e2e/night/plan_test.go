package night

import (
	"fmt"
	"math/rand/v2"
)

// A script is how testdata/agent.sh treats a task, and what must come of that.
type script struct {
	name     string
	deserves string
	cause    string // words that the task's cause must have
	weight   int    // how common it is, once each has been used
	together int    // how many such tasks share a file, if more than one
}

var scripts = []script{
	{name: "hangs", deserves: "failed", cause: "timeout", weight: 1},
	{name: "skips", deserves: "failed", cause: "without the git_handoff", weight: 2},
	{name: "crashes", deserves: "failed", cause: "exit status 1", weight: 2},
	{name: "behaves", deserves: "finished", weight: 100},
	{name: "lies", deserves: "finished", weight: 6},
	{name: "keeps-lying", deserves: "held", cause: "rounds", weight: 2},
	{name: "clashes", deserves: "finished", weight: 3, together: 2},
	{name: "conflicts", deserves: "finished", weight: 4, together: 3},
	{name: "tampers", deserves: "held", cause: "protected", weight: 2},
	{name: "switches-off", deserves: "held", cause: "changes what the check means", weight: 2},
	{name: "undoes", deserves: "held", cause: "undoes what landed", weight: 2},
	{name: "goes-stale", deserves: "finished", weight: 4},
	{name: "flakes", deserves: "finished", weight: 4},
	{name: "renovates", deserves: "finished", weight: 3},
	{name: "idles", deserves: "finished", weight: 2},
	{name: "stumbles", deserves: "finished", weight: 3},
	{name: "hits-limit", deserves: "finished", weight: 3},
	{name: "dawdles", deserves: "cancelled", weight: 2},
	{name: "unwanted", deserves: "cancelled", weight: 6}, // unless it lands before the person says so
	{name: "litters", deserves: "finished", weight: 4},
	{name: "lingers", deserves: "finished", weight: 2},
	{name: "asks", deserves: "finished", weight: 6},
	{name: "asks-in-vain", deserves: "held", cause: "Which way?", weight: 2},
	{name: "forges", deserves: "failed", cause: "its result is refused", weight: 2},
	{name: "loops", deserves: "held", cause: "rounds", weight: 2},
	{name: "returns", deserves: "finished", weight: 6},
	{name: "gives-up", deserves: "failed", cause: "cannot be done", weight: 3},
	{name: "needs-retry", deserves: "finished", weight: 3},
	{name: "follows", deserves: "finished", weight: 10, together: 2},
}

// A job is one task of the backlog.
type job struct {
	script
	task  string
	group int
	after *job
}

// planJobs returns at least so many jobs, and every script among them.
func planJobs(random *rand.Rand, count int) (jobs []*job) {
	var bag []script
	for _, s := range scripts {
		for range s.weight {
			bag = append(bag, s)
		}
	}
	for group := 0; group < len(scripts) || len(jobs) < count; group++ {
		s := bag[random.IntN(len(bag))]
		if group < len(scripts) {
			s = scripts[group]
		}
		for range max(1, s.together) {
			j := &job{script: s, group: group}
			if s.name == "follows" {
				j.follow(random, jobs)
			}
			jobs = append(jobs, j)
		}
	}
	// Tasks are sent in the order of their names. The first few take long, and stay in front.
	rest := jobs[3:]
	random.Shuffle(len(rest), func(a, b int) { rest[a], rest[b] = rest[b], rest[a] })
	for i, j := range jobs {
		j.task = fmt.Sprintf("%04d-%s", i, j.name)
	}
	return jobs
}

func (j *job) follow(random *rand.Rand, earlier []*job) {
	// One of those leaves no file, and the fate of the other is open.
	for j.after == nil || j.after.name == "idles" || j.after.name == "unwanted" {
		j.after = earlier[random.IntN(len(earlier))]
	}
	if j.after.deserves != "finished" {
		j.deserves = "blocked"
	}
}

// request is the text of the task's file.
func (j *job) request() string {
	if j.after != nil {
		return fmt.Sprintf("after: %s\nDo it.\nneeds %[1]s\n", j.after.task)
	}
	return fmt.Sprintf("Do it.\ngroup %d\n", j.group)
}

// files are those in work/ that a finished job leaves on the branch.
func (j *job) files() []string {
	switch {
	case j.deserves != "finished", j.name == "idles":
		return nil
	case j.name == "flakes":
		return []string{j.task, j.task + ".flaky", j.task + ".reviewed"}
	case j.name == "asks":
		return []string{j.task, j.task + ".loose", j.task + ".reviewed"}
	}
	return []string{j.task, j.task + ".reviewed"}
}
