package proofs

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// The proofs here are of a task's folder: making it, with the history; handing it over; taking a
// result in; and deleting it.

// eachLeg runs a test for each leg, with an agent under `work` and with one from outside.
func eachLeg(p *pool, name string, test func(t *testing.T, l leg, outside bool)) {
	for _, l := range legs {
		for agent, outside := range map[string]bool{"under work": false, "from outside": true} {
			p.run(l.name+"/"+agent+"/"+name, func(t *testing.T) { test(t, l, outside) })
		}
	}
}

var ownMishaps = map[string]mishap{
	"kill":      atStep("", outsideTrash, fate{kill: true}),
	"full disk": atStep("", outsideTrash, fate{skip: true, errno: syscall.ENOSPC}),
	"I/O error": atStep("", outsideTrash, fate{skip: true, errno: syscall.EIO}),
}

var gitMishaps = map[string]mishap{
	"kill as git starts":  atCallOfGit("", "kill -KILL $PPID"),
	"git dies at its end": atCallOfGit("", `$git "$@"; kill -KILL $$`),
	"git meets an error":  atCallOfGit("", "echo 'fatal: Input/output error' >&2; exit 128"),
}

// breakAt breaks the leg's nth step of some kind, if there is one, and audits the end.
func (tr *folderTrial) breakAt(name string, way mishap, n int) (broken bool) {
	tr.begin(fmt.Sprint(name, " at step ", n), n)
	p := tr.run(way(tr.landSwarm, n))
	broken = tr.hit()
	tr.recover(p)
	return broken
}

// breakEach breaks every step in turn.
func (tr *folderTrial) breakEach(name string, way mishap) (points int64) {
	for tr.breakAt(name, way, int(points)+1) {
		points++
	}
	if points == 0 {
		tr.t.Error("no step was broken")
	}
	return points
}

// The short proof holds each leg against the rules of syncing, and so learns how many steps it has.
// Then it breaks one of them, and one call of git.
func TestFolderBrokenAtSomeSteps(t *testing.T) {
	pool := newPool(t, 6)
	eachLeg(pool, "sample", func(t *testing.T, l leg, outside bool) {
		tr := newFolderTrial(t, memoryDir(t), l, outside)
		steps, gits := tr.checkSyncs()
		random := rand.New(rand.NewPCG(uint64(len(t.Name())), 0))
		for _, c := range []struct {
			ways  map[string]mishap
			count int
		}{{ownMishaps, steps}, {gitMishaps, gits}} {
			name := slices.Sorted(maps.Keys(c.ways))[random.IntN(len(c.ways))]
			tr.breakAt(name, c.ways[name], 1+random.IntN(c.count))
		}
	})
	pool.Wait()
}

// checkSyncs adds a rule to those of syncs_test.go: the objects of an agent's commit, and the folders that
// name them, are synced before anything is queued or completed. It counts the changes and the gits.
func (tr *folderTrial) checkSyncs() (steps, gits int) {
	tr.begin("with nothing broken", 0)
	tr.withGit("echo >>$home/calls")
	var checker syncChecker
	synced, reported := map[string]bool{}, false
	p := tr.run(func(s step) fate {
		if s.kind == changes && strings.HasPrefix(s.path, tr.home) && outsideTrash(s.path) {
			steps++
		}
		reported = reported || isHandoff(s.target) && strings.HasPrefix(s.target, tr.root) &&
			(strings.Contains(s.target, "/outbox/") || strings.Contains(s.target, "/completed/"))
		synced[s.path] = synced[s.path] || s.kind == syncs && !reported
		return checker.watch(s)
	})
	checker.report(tr.swarm)
	if !reported || !p.ok() {
		tr.fatalf("the work was not ended: %v\n%s", p, tr.read("said"))
	}
	if tr.steps != "" {
		commit := strings.TrimSpace(tr.read("commits"))
		for id := range strings.FieldsSeq(tr.sh("git rev-parse " + commit + " " + commit + ": " + commit + ":worked")) {
			if folder := tr.root + "/.git/objects/" + id[:2]; !synced[folder] || !synced[folder+"/"+id[2:]] {
				tr.fatalf("the object %s was not synced in time", id)
			}
		}
	}
	return steps, strings.Count(tr.read("calls"), "\n")
}

func TestFolderBrokenAtEachStep(t *testing.T) {
	if !full {
		t.Skip("TestFolderBrokenAtSomeSteps is its short form")
	}
	var points atomic.Int64
	pool := newPool(t, 12)
	for _, ways := range []map[string]mishap{gitMishaps, ownMishaps} {
		for name, way := range ways {
			eachLeg(pool, name, func(t *testing.T, l leg, outside bool) {
				count := newFolderTrial(t, memoryDir(t), l, outside).breakEach(name, way)
				points.Add(count)
				t.Logf("%d steps", count)
			})
		}
	}
	pool.Wait()
	t.Logf("%d steps were broken", points.Load())
}

// These gits write the history, the clone, the person's objects and the task's refs.
func TestFolderBrokenWithinGit(t *testing.T) {
	if !full || runtime.GOOS != "linux" {
		t.Skip("it is long, and traces git's system calls")
	}
	commands := []string{"unpack-objects", "init --quiet", "checkout --quiet", "--strict", "update-ref"}
	ways := withinGits(commands...)
	for _, command := range commands {
		ways[command+" meets an I/O error"] = withinGit(command, "faulty")
	}
	var points atomic.Int64
	pool := newPool(t, 8)
	for name, way := range ways {
		pool.run(name, func(t *testing.T) {
			points.Add(newFolderTrial(t, memoryDir(t), legs[0], false).breakEach(name, way))
		})
	}
	pool.Wait()
	t.Logf("%d steps were broken", points.Load())
}

// Work that meets an outage three times is put behind the rest. Its result must go with it.
func TestAResultOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	tr := newFolderTrial(t, memoryDir(t), legs[0], false)
	tr.begin("with a disk that stays full for three tries", 0)
	tr.withGit(`case "$*" in *--strict*) echo >>$home/calls
		if [ $(wc -l <$home/calls) -le 3 ]; then echo 'fatal: No space left on device' >&2; exit 128; fi; esac`)
	p := tr.run(nil)
	if !p.says("will try again") {
		tr.fatalf("the work was never put behind: %v", p)
	}
	tr.recover(p)
}

// The daemon deletes the folder of a task that was cancelled, beside one that has uncommitted work.
func TestFolderDeletionBrokenAtEachStep(t *testing.T) {
	stride := 29
	if full {
		stride = 1
	}
	var points atomic.Int64
	pool := newPool(t, 3)
	for i, f := range []fate{{kill: true}, {skip: true, errno: syscall.ENOSPC}, {skip: true, errno: syscall.EIO}} {
		pool.run(f.String(), func(t *testing.T) {
			s := landSwarmIn(t, memoryDir(t), []string{coder}, "chain coder")
			s.sh("for task in kept unwanted; do swarmbox send --message Work. --task $task; done")
			s.deliver()
			for range 2 {
				s.sh(fmt.Sprintf(inFolder+"echo >loose; done_with_current.sh --ask Why?", coder))
			}
			s.deliver()
			s.must(operator("cancel", "unwanted"))
			s.save()
			for n := 10*i%stride + 1; s.breakDeletion(f, n); n += stride {
				points.Add(1)
			}
		})
	}
	pool.Wait()
	if t.Logf("%d steps were broken", points.Load()); points.Load() == 0 {
		t.Fail()
	}
}

func (s *landSwarm) breakDeletion(f fate, n int) (broken bool) {
	s.reset()
	s.doing = fmt.Sprint(f, " at step ", n)
	swept := func() bool { return len(s.folders()) <= 1 }
	daemon := s.daemon(atStep("", inStore, f)(s, n))
	s.await(daemon, func() bool { return swept() || exists(s.home+"/hit") })
	daemon.signal(syscall.SIGTERM)
	s.finish("", daemon)
	broken = s.hit()
	daemon = s.daemon(nil)
	s.await(daemon, swept)
	s.stop(daemon)
	left := s.folders()
	if len(left) != 1 || !strings.Contains(left[0], "/kept-") || !exists(left[0]+"/project/loose") {
		s.fatalf("these folders are left: %v", left)
	}
	return broken
}
