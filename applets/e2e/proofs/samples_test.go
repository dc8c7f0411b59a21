package proofs

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/rig"
	"swarmbox/applets/e2e/upgrade"
)

// A sample is the runtime folders of a project that was left in the middle of its
// tasks. To store one for a new format, with SWARMBOX_BINARY if not by this build:
//
//	SWARMBOX_SAMPLE=format2-tasks go test ./applets/e2e/proofs -run FreshSample
//
// Never make a stored one anew: users have projects like it.

var sampleSettings = []string{"chain lead coder cleaner", "done report"}

// sampleTasks is how the tasks of a sample stand.
func sampleTasks(format1 bool) map[string]string {
	tasks := map[string]string{
		"job-1":  "finished",
		"job-2":  "failed coder",
		"job-3":  "cancelled",
		"job-4":  "working coder",   // sent back
		"job-5":  "working lead",    // final, and waiting
		"job-6":  "working cleaner", // in a batch, whose forward is in the outbox
		"job-7":  "working cleaner", // covered by that forward
		"job-8":  "working cleaner", // forwarded, and still in process at the coder
		"job-9":  "working lead",    // in process
		"job-10": "working lead",    // waiting
	}
	if !format1 {
		tasks["job-9"] = "held lead"
		tasks["job-11"] = "blocked lead"
	}
	return tasks
}

func TestStoredSamples(t *testing.T) {
	samples, _ := filepath.Glob(filepath.Join(rig.Checkout(), "testdata/format*-tasks"))
	if len(samples) == 0 {
		t.Fatal("no sample is stored")
	}
	for _, sample := range samples {
		t.Run(filepath.Base(sample), func(t *testing.T) {
			s := newSwarm(t, tempDir(t), sampleSettings...)
			s.unpackSample(sample)
			s.finishSample(sampleTasks(strings.HasSuffix(sample, "format1-tasks")))
		})
	}
}

func TestFreshSample(t *testing.T) {
	name := os.Getenv("SWARMBOX_SAMPLE")
	s := newSwarm(t, tempDir(t), sampleSettings...)
	s.leaveTasks(name == "format1-tasks")
	if name == "" {
		s.finishSample(sampleTasks(false))
		return
	}
	s.storeSample(filepath.Join(rig.Checkout(), "testdata", name))
}

// leaveTasks hands on by drafts, which every version takes.
func (s *swarm) leaveTasks(format1 bool) {
	forward := func(from, to, task string, priority int) {
		const draft = "type: git_handoff\nto: %s\npriority: %d\ntask: %s\ncommit: %s\n"
		path := s.write(filepath.Join(s.worktree(from), task), fmt.Sprintf(draft, to, priority, task, s.commit))
		s.must(call{from, []string{"swarm_handoff.sh", path}})
	}
	// travel sends a task from role to role. It waits with the last, at some priority.
	travel := func(task string, priority int, path ...string) {
		s.hop(start(task))
		for i, role := range path[:len(path)-1] {
			s.must(ready(role))
			if i == len(path)-2 {
				forward(role, path[i+1], task, priority)
			} else {
				forward(role, path[i+1], task, 50)
			}
			s.hop(done(role))
		}
	}
	travel("job-1", 50, lead, coder, cleaner, lead)
	s.must(ready(lead))
	s.must(done(lead))
	travel("job-2", 50, lead, coder)
	s.must(s.taking(coder, "--fail"))
	travel("job-3", 50, lead)
	s.must(operator("cancel", s.firstID(lead, "inbox/new")))
	travel("job-4", 90, lead, coder, cleaner, coder)
	travel("job-5", 90, lead, coder, cleaner, lead)
	travel("job-6", 50, lead, coder, cleaner)
	travel("job-7", 50, lead, coder, cleaner)
	s.must(ready(cleaner))
	travel("job-8", 50, lead, coder)
	s.must(ready(coder))
	forward(coder, cleaner, "job-8", 50)
	travel("job-9", 50, lead)
	s.must(ready(lead))
	if !format1 {
		s.must(done(lead, "--ask", "a question"))
		s.must(start("job-11", "--after", "job-9"))
	}
	travel("job-10", 50, lead)
	forward(cleaner, lead, "job-6", 50)
}

// finishSample checks how the tasks stand, and takes them all to their end.
func (s *swarm) finishSample(want map[string]string) {
	expect := func(when string) {
		got := map[string]string{}
		for name, task := range s.standings() {
			got[name] = task.String()
		}
		if !maps.Equal(got, want) {
			s.fatalf("%s, the tasks are\n%v, want\n%v\n%s", when, got, want, s.log())
		}
	}
	expect("as they were left")
	s.hop(operator("prune", "--older-than", "1ns"))
	want["job-6"], want["job-7"] = "working lead", "working lead"
	expect("once pruned and delivered")

	daemon := s.daemon(nil)
	s.must(operator("retry", "job-2"))
	s.playOut(daemon)
	s.must(operator("status")) // nothing is stuck, or left as a failure
	s.stop(daemon)
	for name := range want {
		if name != "job-3" {
			want[name] = "finished"
		}
	}
	expect("at the end")
}

var sampleFolders = map[string]string{"root": lead, coder: coder, cleaner: cleaner}

func (s *swarm) hostInJSON() string {
	host, err := os.Hostname()
	check(s.t, err)
	return `"` + host + `"`
}

// storeSample takes out the project's path and the machine's name.
func (s *swarm) storeSample(sample string) {
	if exists(sample) {
		s.fatalf("%s is stored already", sample)
	}
	anywhere := strings.NewReplacer(s.root, "/PROJECT", s.hostInJSON(), `"HOST"`)
	for name, role := range sampleFolders {
		s.copyFiles(s.runtime(role), filepath.Join(sample, name), anywhere)
	}
}

func (s *swarm) unpackSample(sample string) {
	here := strings.NewReplacer("/PROJECT", s.root, `"HOST"`, s.hostInJSON())
	for name, role := range sampleFolders {
		s.copyFiles(filepath.Join(sample, name), s.runtime(role), here)
	}
}

// copyFiles leaves out the files that hide a runtime folder from git.
func (s *swarm) copyFiles(from, to string, change *strings.Replacer) {
	s.walk(from, func(path string, entry fs.DirEntry) {
		if within := path[len(from):]; entry.Type().IsRegular() && !strings.Contains(within, "/.git") {
			data, err := os.ReadFile(path)
			check(s.t, err)
			s.write(to+within, change.Replace(string(data)))
		}
	})
}

// A carryTrial has the landing project of format 2, to be carried over to format 3 again and again.
type carryTrial struct {
	*swarm
	upgrade.Project
}

// carriedOver lists all that the next swarm goes by.
const carriedOver = `git for-each-ref; git status --porcelain; git worktree list --porcelain
	ls -A . .worktrees 2>/dev/null || true
	find .swarmforge -type f ! -name '*.tmp' | sort | xargs cksum`

// atCall breaks the nth system call that changes something in the project, and says which that was.
func (tr carryTrial) atCall(n int, f fate) (hit string) {
	tr.finish("", tr.start(operator("prepare"), func(s step) fate {
		// A path that is not absolute is within a folder that is open.
		if s.kind != changes || filepath.IsAbs(s.path) && !strings.HasPrefix(s.path, tr.root) {
			return fate{}
		}
		if n--; n != 0 {
			return fate{}
		}
		hit = s.String()
		return f
	}))
	return hit
}

// atGit runs some commands in place of the nth git, and says which that was.
func (tr carryTrial) atGit(n int, instead string) (hit string) {
	git, err := exec.LookPath("git")
	check(tr.t, err)
	tr.Write("../bin/git", fmt.Sprintf(`#!/bin/sh
		git=%s; echo >>~/calls
		if [ $(wc -l <~/calls) = %d ]; then echo "$*" >~/hit; %s; fi
		exec $git "$@"`, git, n, instead))
	return tr.Run("PATH=~/bin:$PATH swarmbox prepare >/dev/null 2>&1 || true; touch ~/hit; cat ~/hit; rm ~/hit ~/calls")
}

// However `prepare` ends, the tasks read as before, and another leaves what an unbroken one does.
func TestCarryOverBrokenAtEachStep(t *testing.T) {
	noRoom := fate{skip: true, errno: syscall.ENOSPC}
	ways := map[string]func(carryTrial, int) string{
		"kill":           func(tr carryTrial, n int) string { return tr.atCall(n, fate{kill: true}) },
		"full disk":      func(tr carryTrial, n int) string { return tr.atCall(n, noRoom) },
		"kill after git": func(tr carryTrial, n int) string { return tr.atGit(n, `$git "$@"; kill -KILL $PPID; exit`) },
		"git fails":      func(tr carryTrial, n int) string { return tr.atGit(n, "echo broken >&2; exit 128") },
	}
	for how, way := range ways {
		stride := 199
		if full {
			stride = 1
		} else if strings.Contains(how, "git") {
			stride = 31
		}
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			p := upgrade.Unpack(t, "format2-land")
			// So that a backup has the same id each time.
			p.Shell = p.With("GIT_AUTHOR_DATE=@1800000000 +0000", "GIT_COMMITTER_DATE=@1800000000 +0000")
			tr := carryTrial{&swarm{t: t, root: p.Dir, env: p.Env, ledger: newLedger()}, p}
			const states = `swarmbox tasks --json | grep -E '"(task|state|commit|cause|hold)"'`
			before := p.Run("cp -a . ~/saved; " + states)
			want := strings.Split(p.Run("swarmbox prepare >/dev/null; "+carriedOver), "\n")
			broken := 0
			for n := stride; ; n += stride {
				p.Run(`cd; rm -rf project .local; cp -a saved project`)
				hit := way(tr, n)
				if hit == "" {
					break
				}
				broken++
				if now := p.Run(states); now != before {
					t.Fatalf("after step %d, %s, the tasks are\n%s\nand were\n%s", n, hit, now, before)
				}
				got := strings.Split(p.Run("swarmbox prepare >/dev/null; "+carriedOver), "\n")
				for _, line := range slices.Concat(want, got) {
					// A step that fails may leave a backup too many, or some of a worktree that is spare.
					isLitter := !strings.HasPrefix(how, "kill") && !slices.Contains(want, line) &&
						!strings.Contains(line, ".swarmforge/") && !strings.Contains(line, "/tasks/")
					if slices.Contains(want, line) != slices.Contains(got, line) && !isLitter {
						t.Fatalf("after step %d, %s, this differs: %s", n, hit, line)
					}
				}
			}
			t.Logf("%d steps were broken", broken)
			if broken == 0 {
				t.Error("no step was broken")
			}
		})
	}
}
