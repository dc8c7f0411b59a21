package proofs

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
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

// landScenarios are the roles' work, for tasks that are named after how they must end.
var landScenarios = map[string][][2]string{
	"one task": {
		{"lands", "seq 9000 >changed; rm deleted swapped; mkdir swapped new; echo 1 >swapped/f; ln -s x new/link"}},
	"a group": {
		{"lands", "echo 1 >changed"}, {"check_failed", "echo bad >new"}, {"conflict", "echo 2 >later"},
		{"hold", "mkdir -p swarmforge; echo >swarmforge/x; git add -f swarmforge/x"}},
}

func newLandTrial(t *testing.T, tasks [][2]string) *landTrial {
	tr := &landTrial{landSwarm: newLandSwarm(t), want: map[string]string{}}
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

// A landBreak runs a daemon whose nth step goes wrong, and says whether there was one.
type landBreak func(tr *landTrial, n int) (broken, unlocked bool)

// breakAt breaks one step and audits the end. After a crash the person may also cancel,
// which must find the landing or take it back, so then it does both.
func (tr *landTrial) breakAt(name string, way landBreak, n int) (broken, unlocked bool) {
	for _, cancel := range []bool{false, true} {
		tr.reset()
		tr.doing = fmt.Sprintf("%s at step %d; cancel: %t", name, n, cancel)
		broken, unlocked = way(tr, n)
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
func breakLanding(t *testing.T, scenario string, stride int, ways map[string]landBreak) int64 {
	var points, locks atomic.Int64
	pool := newPool(t, 6)
	lanes := 1
	if full {
		lanes, stride = 3, 3
	}
	for i, name := range slices.Sorted(maps.Keys(ways)) {
		for lane := range lanes {
			pool.run(fmt.Sprint(scenario, "/", name, "/", lane), func(t *testing.T) {
				tr := newLandTrial(t, landScenarios[scenario])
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

func atSystemCallOfDaemon(f fate) landBreak {
	return func(tr *landTrial, n int) (broken, unlocked bool) {
		seen, begun := 0, false
		_, unlocked = tr.run(func(s step) fate {
			begun = begun || strings.Contains(s.path, "swarmbox-landing")
			if !begun || s.kind == looks || s.kind == syncs && f.kill || !strings.HasPrefix(s.path, tr.root) {
				return fate{}
			}
			if seen++; seen != n {
				return fate{}
			}
			tr.doing += ", " + s.String()
			return f
		})
		return seen >= n, unlocked
	}
}

// withGit puts a script in git's place. In it, $git is the real one.
func (tr *landTrial) withGit(script string) {
	text := fmt.Sprintf("#!/bin/sh\ngit=%s home=%s\n%s\nexec $git \"$@\"\n", tr.git, tr.home, script)
	shim := tr.write(tr.home+"/shim/git", text)
	check(tr.t, os.Chmod(shim, 0o755))
	tr.env = append(slices.Clip(tr.plain), "PATH="+tr.home+"/shim:"+os.Getenv("PATH"))
}

func atCallOfGit(instead string) landBreak {
	return func(tr *landTrial, n int) (broken, unlocked bool) {
		tr.withGit(fmt.Sprintf(`case "$*" in *hooksPath*) echo >>$home/calls
			if [ $(wc -l <$home/calls) = %d ]; then echo "$*" >$home/hit; %s; fi; esac`, n, instead))
		_, unlocked = tr.run(nil)
		hit, err := os.ReadFile(tr.home + "/hit")
		tr.doing += ", git " + string(hit)
		return err == nil, unlocked
	}
}

func TestLanderBrokenAtEachStep(t *testing.T) {
	for scenario, stride := range map[string]int{"one task": 13, "a group": 97} {
		locks := breakLanding(t, scenario, stride, map[string]landBreak{
			"kill":                atSystemCallOfDaemon(fate{kill: true}),
			"full disk":           atSystemCallOfDaemon(fate{skip: true, errno: syscall.ENOSPC}),
			"kill as git starts":  atCallOfGit("kill -KILL $PPID"),
			"git fails":           atCallOfGit("echo broken >&2; exit 128"),
			"git dies at its end": atCallOfGit(`$git "$@"; kill -KILL $$`),
		})
		if locks > 0 {
			t.Error("locks were left")
		}
	}
}

// gitFateVariable makes the test binary a git that has a fate: "STEP FATE HIT-FILE".
const gitFateVariable = "PROOF_GIT_FATE"

func init() {
	words := strings.Fields(os.Getenv(gitFateVariable))
	if len(words) == 0 {
		return
	}
	os.Unsetenv(gitFateVariable)
	n, _ := strconv.Atoi(words[0])
	p := newProcess(exec.Command(os.Args[1], os.Args[2:]...))
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := p.trace(func(s step) fate {
		if s.kind != changes || words[1] == "full" && s.action != creates && s.action != writes {
			return fate{}
		}
		if n--; n != 0 {
			return fate{}
		}
		_ = os.WriteFile(words[2], []byte(s.String()), 0o666) // or else the proof finds no step
		if words[1] == "full" {
			return fate{skip: true, errno: syscall.ENOSPC}
		}
		if words[1] == "both" {
			_ = syscall.Kill(os.Getppid(), syscall.SIGKILL)
		}
		return fate{kill: true}
	})
	if err != nil {
		panic(err)
	}
	<-p.ended
	if p.killed() {
		os.Exit(128 + int(syscall.SIGKILL))
	}
	os.Exit(p.status.ExitStatus())
}

func withinGit(command, how string) landBreak {
	return func(tr *landTrial, n int) (broken, unlocked bool) {
		self, err := os.Executable()
		check(tr.t, err)
		tr.withGit(fmt.Sprintf(`case "$*" in *"%s"*)
			if mkdir $home/calls 2>/dev/null; then %s="%d %s $home/hit" exec %s $git "$@"; fi; esac`,
			command, gitFateVariable, n, how, self))
		_, unlocked = tr.run(nil)
		hit, err := os.ReadFile(tr.home + "/hit")
		tr.doing += ", " + string(hit)
		return err == nil, unlocked
	}
}

func withinGitWays(commands ...string) map[string]landBreak {
	ways := map[string]landBreak{}
	for _, command := range commands {
		ways[command+" is killed"] = withinGit(command, "kill")
		ways[command+" is killed with the lander"] = withinGit(command, "both")
		ways[command+" finds the disk full"] = withinGit(command, "full")
	}
	return ways
}

func TestGitBrokenAtEachStep(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it traces git's system calls")
	}
	commands := []string{"read-tree"}
	if full {
		commands = append(commands, "status --porcelain -z", "unpack-objects", "checkout --quiet")
		// Until update-ref says that it has the ref's locks, nothing proves whose they are.
		breakLanding(t, "one task", 1, withinGitWays("swarmbox: land"))
	}
	if breakLanding(t, "one task", 7, withinGitWays(commands...)) > 0 {
		t.Error("locks were left")
	}
}
