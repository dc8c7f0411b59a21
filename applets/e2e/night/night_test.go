// Package night runs a backlog through the real binary while all goes wrong that can:
// agents misbehave, processes are killed, and a person works in the same repository.
package night

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"swarmbox/applets/e2e/rig"
)

var (
	seed  = flag.Uint64("seed", 1, "picks the scripts, their order, and what is killed")
	tasks = flag.Int("tasks", 0, "the least number of tasks; every script is used at least once")
)

// standstill is how long a night may go without any task moving.
const standstill = 90 * time.Second

func TestMain(m *testing.M) { rig.Main(m) }

func TestBadNight(t *testing.T) { newNight(t, *tasks).run() }

// A night is one run, and what has been done in it.
type night struct {
	*project
	random *rand.Rand
	jobs   []*job
	person person
	counts map[string]int
}

func newNight(t *testing.T, count int) *night {
	random := rand.New(rand.NewPCG(*seed, 0))
	jobs := planJobs(random, count)
	return &night{project: newProject(t, jobs), random: random, jobs: jobs, counts: map[string]int{}}
}

// A standing is a task as `swarmbox tasks --json` gives it.
type standing struct {
	Task, State, Role, Commit, Cause, Hold string
	Worker, Returns                        int
}

func (n *night) board() map[string]standing {
	var page struct{ Tasks []standing }
	n.check(json.Unmarshal([]byte(n.must("swarmbox", "tasks", "--json")), &page))
	board := map[string]standing{}
	for _, s := range page.Tasks {
		board[s.Task] = s
	}
	return board
}

func (n *night) run() {
	began := time.Now()
	n.must("swarmbox", "up", "--headless")
	n.measure("at the start")
	n.must("swarmbox", append([]string{"send"}, n.requests...)...)
	n.measure("with all tasks sent")
	n.carryOn()
	n.measure("at the end")
	if out, err := n.try("swarmbox", "wait", "--timeout", "1m"); fmt.Sprint(err) != "exit status 4" {
		n.t.Errorf("wait must say that a person is needed: %v\n%s", err, out)
	}
	n.auditFolders()
	n.must("swarmbox", "down")
	n.audit()
	n.t.Logf("seed %d, %d tasks in %v: %v", *seed, len(n.jobs), time.Since(began).Round(time.Second), n.counts)
}

// carryOn plays the person and the killer until every task has come to rest.
func (n *night) carryOn() {
	var last map[string]standing
	moved := time.Now()
	for {
		began := time.Now()
		board := n.board()
		pause := 100*time.Millisecond + 4*time.Since(began)
		if !maps.Equal(board, last) {
			last, moved = board, time.Now()
		}
		open := n.undeserved(board)
		if len(open) == 0 {
			return
		}
		if time.Since(moved) > standstill {
			status, _ := n.try("swarmbox", "status")
			n.t.Fatalf("seed %d: nothing moves.\n%s\n%s\n%s", *seed, strings.Join(open, "\n"), status, n.log())
		}
		n.attend(board)
		mayMove := func(line string) bool { return !strings.Contains(line, "-hangs deserves") }
		if !n.person.impatient && !slices.ContainsFunc(open, mayMove) {
			n.losePatience()
		}
		// In step with the backlog, so that a slow machine has no worse a night.
		settled := len(n.jobs) - len(open)
		if n.person.commits <= settled/5 {
			n.edit()
		}
		if !n.person.impatient && n.counts["kills"] < min(4+settled, 15+settled/10) {
			n.killOne()
		}
		time.Sleep(pause)
	}
}

func (n *night) undeserved(board map[string]standing) (open []string) {
	for _, j := range n.jobs {
		if s := board[j.task]; s.State != j.deserves || !strings.Contains(s.Cause, j.cause) {
			open = append(open, fmt.Sprintf("%s deserves to be %s, and is %+v", j.task, j.deserves, s))
		}
	}
	return open
}
