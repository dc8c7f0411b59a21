package proofs

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// A landTrial has tasks whose last pass is in the outbox, and a person with edits.
type landTrial struct {
	*landSwarm
	want   map[string]string // the action that must follow each task's pass; "" if it lands
	person string            // what they would see of their own work
}

const personsView = "git status --short; git diff; git diff --cached"

// aBranch is the scenario that has the setting `branches`.
const aBranch = "a branch"

// landScenarios are the roles' work, for tasks that are named after how they must end.
var landScenarios = map[string][][2]string{
	"one task": {
		{"lands", "seq 9000 >changed; rm deleted swapped; mkdir swapped new; echo 1 >swapped/f; ln -s x new/link"}},
	aBranch: {{"lands", "echo 1 >changed"}},
	"a group": {
		{"lands", "echo 1 >changed"}, {"check_failed", "echo bad >new"}, {"conflict", "echo 2 >later"},
		{"hold", "mkdir -p swarmforge; echo >swarmforge/x; git add -f swarmforge/x"}},
}

func newLandTrial(t *testing.T, scenario string) *landTrial {
	tasks := landScenarios[scenario]
	tr := &landTrial{landSwarm: newLandSwarm(t), want: map[string]string{}}
	if scenario == aBranch {
		tr.sh("echo branches swarm/ >>swarmforge/handoff.conf; swarmbox prepare")
	}
	for _, task := range tasks {
		tr.sh("swarmbox send --message Work. --task " + task[0])
		tr.want[task[0]] = strings.TrimPrefix(task[0], "lands")
	}
	tr.deliver()
	for _, task := range tasks {
		tr.pass(task[1])
	}
	tr.sh(`echo >later; git add later; git commit -qm later
		echo one >staged; git add staged; echo two >staged; echo three >edited; echo >untracked`)
	tr.save()
	tr.person = tr.sh(personsView)
	return tr
}

// run has a daemon work until the tasks are dealt with, or it is killed. It reports
// whether it had to delete a lock, as a stall told it to.
func (tr *landTrial) run(decide func(step) fate) (daemon *process, unlocked bool) {
	daemon = tr.daemon(decide)
	tr.await(daemon, func() bool {
		stalls, _ := os.ReadFile(tr.queue(lead, "tasks/stalls.json")) // mostly there are none
		if _, rest, ok := strings.Cut(string(stalls), "if no git is running, delete "); ok {
			lock, _, _ := strings.Cut(rest, ";")
			unlocked = os.Remove(lock) == nil || unlocked
		}
		return tr.concluded(len(tr.want))
	})
	daemon.signal(syscall.SIGTERM)
	return tr.finish("", daemon), unlocked
}

// settle goes on in the ordinary way, or else by cancelling, and audits the end.
func (tr *landTrial) settle(cancel bool) (unlocked bool) {
	tr.env = tr.plain
	if cancel {
		tr.must(operator("cancel", "lands"), "has finished")
	}
	if !tr.concluded(len(tr.want)) {
		_, unlocked = tr.run(nil)
	}
	for name, r := range tr.records() {
		want := strings.Fields("start pass " + tr.want[name])
		if !cancel && (!slices.Equal(r.actions(), want) || (r.End.State == "finished") != (name == "lands")) {
			tr.fatalf("%s ended as %+v\n%s", name, r, tr.log())
		}
	}
	if now := tr.sh(personsView); now != tr.person {
		tr.fatalf("the person's checkout has changed:\n%.400s\n%s", now, tr.log())
	}
	tr.auditBranch()
	return unlocked
}

// breakAt breaks one step and audits the end. After a crash the person may also cancel,
// which must find the landing or take it back, so then it does both.
func (tr *landTrial) breakAt(name string, way mishap, n int) (broken, unlocked bool) {
	for _, cancel := range []bool{false, true} {
		tr.reset()
		tr.doing = fmt.Sprintf("%s at step %d; cancel: %t", name, n, cancel)
		_, unlocked = tr.run(way(tr.landSwarm, n))
		broken = tr.hit()
		crashed := !tr.concluded(len(tr.want))
		unlocked = tr.settle(cancel) || unlocked
		if !crashed || unlocked || len(tr.want) > 1 {
			break
		}
	}
	return broken, unlocked
}

// breakLanding tries every step in the full proof, and otherwise every stride-th. It
// returns how often a lock was left to the person.
func breakLanding(t *testing.T, scenario string, stride int, ways map[string]mishap) int64 {
	var points, locks atomic.Int64
	pool := newPool(t, 6)
	lanes := 1
	if full {
		lanes, stride = 3, 3
	}
	for i, name := range slices.Sorted(maps.Keys(ways)) {
		for lane := range lanes {
			pool.run(fmt.Sprint(scenario, "/", name, "/", lane), func(t *testing.T) {
				tr := newLandTrial(t, scenario)
				for n := (5*i+lane)%stride + 1; ; n += stride {
					broken, unlocked := tr.breakAt(name, ways[name], n)
					if !broken {
						return
					}
					points.Add(1)
					if unlocked {
						locks.Add(1)
					}
				}
			})
		}
	}
	pool.Wait()
	t.Logf("%s: %d points, of which %d left a lock to the person", scenario, points.Load(), locks.Load())
	if points.Load() == 0 {
		t.Error("no step was broken")
	}
	return locks.Load()
}

func TestLanderBrokenAtEachStep(t *testing.T) {
	for scenario, stride := range map[string]int{"one task": 19, aBranch: 29, "a group": 149} {
		locks := breakLanding(t, scenario, stride, map[string]mishap{
			"kill":                atStep("swarmbox-landing", inProject, fate{kill: true}),
			"full disk":           atStep("swarmbox-landing", inProject, fate{skip: true, errno: syscall.ENOSPC}),
			"kill as git starts":  atCallOfGit("hooksPath", "kill -KILL $PPID"),
			"git fails":           atCallOfGit("hooksPath", "echo broken >&2; exit 128"),
			"git dies at its end": atCallOfGit("hooksPath", `$git "$@"; kill -KILL $$`),
		})
		if locks > 0 {
			t.Error("locks were left")
		}
	}
}

func TestGitBrokenAtEachStep(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it traces git's system calls")
	}
	commands := []string{"read-tree"}
	if full {
		commands = append(commands, "status --porcelain -z", "unpack-objects", "checkout --quiet")
		// Until update-ref says that it has the ref's locks, nothing proves whose they are.
		breakLanding(t, "one task", 1, withinGits("swarmbox: land"))
		breakLanding(t, aBranch, 1, withinGits("swarmbox: land"))
	}
	if breakLanding(t, "one task", 7, withinGits(commands...)) > 0 {
		t.Error("locks were left")
	}
}
