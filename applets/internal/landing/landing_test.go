package landing

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/task"
)

func TestATaskIsOneCommitAndNoHookRuns(t *testing.T) {
	r := newRig(t, config.Settings{Check: "test -e c"})
	r.task("cave", "put c 1; put d 2")
	r.sh(`put e mine
		for hook in post-checkout reference-transaction post-index-change post-merge pre-commit monitor; do
		printf '#!/bin/sh\necho $0 >>%s/.git/hooked\n' "$PWD" >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
		git config core.fsmonitor "$PWD/.git/hooks/monitor"`)
	landed := r.ends("cave", task.Landed)
	r.want("test ! -e .git/hooked || cat .git/hooked; git rev-parse main", landed.Commit)
	r.want("git log -1 --format=%B", "Put c\n\n- Put d\n\nTask: cave\nRun: run-cave\nChecked: test -e c")
	r.want("git log --format=%s; cat c d e; git -c core.fsmonitor=false status -s",
		"Put c\nPut e\nfirst\n1\n2\nmine")
	r.want("git log -g -1 --format=%gs HEAD", "swarmbox: land")
}

func TestWithoutACheckThereIsNoTrailer(t *testing.T) {
	r := newRig(t, config.Settings{})
	r.task("cave", "put c bad")
	r.ends("cave", task.Landed)
	r.want("git log -1 --format='%(trailers:keyonly)'", "Task\nRun")
}

func TestOnlyTheTasksOwnChangeLands(t *testing.T) {
	for name, c := range map[string]struct{ role, person, files string }{
		"the person dropped a commit": {":", "git reset -q --hard HEAD^", "a b c"},
		"the person amended":          {":", "git mv old new; git commit -q --amend -m x", "a b c new"},
		"the person began anew": {":", "git checkout -q --orphan x; git rm -qf old; put x x; git branch -M main",
			"a b c x"},
		"the role merged the branch": {"(cd ../..; put old 2); git merge -q --no-edit main", "put old 3",
			"a b c old"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config.Settings{})
			r.sh("put old 1")
			r.task("cave", "put c 1; "+c.role)
			r.sh(c.person)
			r.ends("cave", task.Landed)
			r.want("echo $(git ls-tree --name-only main)", c.files)
		})
	}
}

func TestAConflictIsMendedByOneMerge(t *testing.T) {
	r := newRig(t, config.Settings{Check: green})
	r.sh("put dropped 1")
	r.task("cave", "put b ours")
	r.sh("git reset -q --hard HEAD^; put b theirs")
	conflict := r.ends("cave", task.Conflicts)
	if !slices.Equal(conflict.Files, []string{"b"}) {
		t.Fatal(conflict.Files)
	}
	change := conflict.Change
	change.Base = conflict.Commit
	r.rework(change, ":")
	r.ends("cave", task.Conflicts) // it was not merged
	r.rework(change, "! git merge "+conflict.Commit+"; put b both")
	r.sh("put later 1")
	r.ends("cave", task.Landed)
	r.want("cat b; echo $(ls); git log -1 --format=%s; git rev-list --count main", "both\na b later\nPut b\n4")
}

func TestWhatIsHeld(t *testing.T) {
	for script, verdict := range map[string]task.Verdict{
		"put x_test.go 2":                            task.NeedsReview,
		"git mv x_test.go x; git commit -qm x":       task.NeedsReview,
		"chmod +x ci/run; git commit -qam x":         task.NeedsReview,
		"put swarmforge/new 1":                       task.NeedsReview,
		"put SwarmForge/new 1":                       task.NeedsReview,
		"put .swarmforge/handoffs/outbox/x 1":        task.NeedsReview,
		"put new_test.go 1; put ci/new 1":            task.Landed,
		"put ci/notes.md 2; put swarmforge.md 1":     task.Landed,
		"put x_test.go 2; put x_test.go 1; put c 1":  task.Landed,
		"put c 1; git rm -q c; git commit -qm again": task.ChangesNothing,
	} {
		t.Run(script, func(t *testing.T) {
			r := newRig(t, config.Settings{Protect: []string{"*_test.go", "ci/", ":!*.md", ":!*new"}})
			r.sh("put x_test.go 1; put ci/run 1; put ci/notes.md 1")
			r.task("cave", script)
			outcome := r.ends("cave", verdict)
			if verdict != task.Landed {
				r.waiting = []task.Change{approved(outcome)}
				if commit := r.ends("cave", task.Landed).Commit; (commit == "") != (verdict == task.ChangesNothing) {
					t.Fatalf("approved, it landed as %q", commit)
				}
			}
		})
	}
}

func TestARedGroupIsHalved(t *testing.T) {
	r := newRig(t, config.Settings{Check: green + " && git rev-parse HEAD^{tree} >>$ROOT/.git/passed"})
	for i := range 8 {
		r.task(fmt.Sprint("t", i), fmt.Sprintf("put f%d %s", i, map[bool]string{true: "bad", false: "ok"}[i == 5]))
	}
	r.task("twin", "put f0 other")
	red := r.ends("t5", task.FailsCheck)
	if red.Check.Tail != "f5:bad" || red.Check.Failure != "exited 1" {
		t.Fatalf("%+v", red.Check)
	}
	r.ends("twin", task.Conflicts)
	r.want("echo $(git log --reverse --format='%(trailers:key=Task,valueonly)')", "t0 t1 t2 t3 t4 t6 t7")
	r.checksRun(6) // 0-7, 0-3, 4-5, 4, 5 and 6-7; the tree of 4-5 has then failed twice
	r.want("git log -g --format=%T --grep-reflog=land main", r.sh("sed '1!G;h;$!d' .git/passed"))
	r.want("git log --format=%T --grep=^Checked: main", r.sh("sed '1!G;h;$!d' .git/passed"))
}

func TestALongRowLandsInGroups(t *testing.T) {
	r := newRig(t, config.Settings{Check: green})
	for i := range maxGroup + 2 {
		r.task(fmt.Sprint("t", i), fmt.Sprintf("put f%d ok", i))
	}
	r.ends(fmt.Sprint("t", maxGroup+1), task.Landed)
	r.checksRun(2)
}

func TestACheckThatFailsOnTheTipBlamesNobody(t *testing.T) {
	r := newRig(t, config.Settings{Check: green + " && test ! -e $ROOT/.git/outage"})
	r.land()
	r.sh("touch .git/outage") // after the tip has passed
	r.task("cave", "put c 1")
	r.stallsOn("fails on main itself")
	r.checksRun(4) // the trial, the task twice, and the tip
	r.stalls[0].retryAt = time.Now()
	r.stallsOn("fails on main itself")
	r.checksRun(5) // only the tip
	r.sh("rm .git/outage; put e 1")
	r.ends("cave", task.Landed)
}

func TestATaskMayMendARedTip(t *testing.T) {
	r := newRig(t, config.Settings{Check: green})
	r.sh("put b bad")
	if r.land(); !strings.Contains(r.causes(), "b:bad") {
		t.Fatal(r.causes())
	}
	r.task("cave", "put c 1")
	r.stallsOn("itself")
	r.task("mend", "put b good")
	r.ends("mend", task.Landed)
	r.ends("cave", task.Landed)
	if r.Stalled() {
		t.Fatal(r.causes())
	}
}

func TestThePersonsEditsStay(t *testing.T) {
	r := newRig(t, config.Settings{})
	r.task("cave", "put c 1; put a 2")
	r.sh("echo staged >b; echo new >n; git add b n; echo edited >b; echo u >u; touch a")
	r.ends("cave", task.Landed)
	r.want("git status --short; git show :b; cat b a c", "MM b\nA  n\n?? u\nstaged\nedited\n2\n1")
}

func TestWhatIsInTheWayStallsUntilItIsClear(t *testing.T) {
	const pause = "GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD"
	for _, c := range []struct{ block, words, clear string }{
		{"echo mine >b", "in the way: b", "git checkout b"},
		{"echo mine >b; git add b", "in the way: b", "git reset --hard"},
		{"rm b", "in the way: b", "git checkout b"},
		{"echo mine >c", "in the way: c", "rm c"},
		{"echo mine >d.secret", "overwritten: d.secret", "rm d.secret"},
		{pause, "git rebase", "git rebase --continue"},
		{"git switch -qc side; git worktree add -q .w main; cd .w; " + pause, "git rebase", "git -C .w rebase --abort"},
		{"git switch -qc side; put s s; git switch -q main; git merge --no-ff --no-commit side",
			"git merge", "git merge --abort"},
		{"git switch -qc side; put a s; git switch -q main; put a m; git cherry-pick side || git add a",
			"git cherry-pick", "git cherry-pick --abort"},
		{"echo s >a; git stash; put a m; git stash pop || :", "have conflicts: a", "git reset --hard"},
		{"touch .git/index.lock", "index.lock", "rm .git/index.lock"},
		{"touch .git/HEAD.lock", ".lock", "rm .git/HEAD.lock"},
		{"git branch -m main side", "is gone", "git branch main"},
	} {
		t.Run(c.block, func(t *testing.T) {
			if strings.Contains(c.block, "HEAD.lock") && usesReftable() {
				t.Skip("no such lock")
			}
			r := newRig(t, config.Settings{Check: green, Trust: []string{"*.secret"}})
			r.task("cave", "put b 1; put c 1; put d.secret 1")
			r.sh(c.block)
			before := r.sh(checkoutState)
			r.stallsOn(c.words)
			r.stallsOn(c.words)
			r.want(checkoutState, before)
			r.sh(c.clear)
			r.ends("cave", task.Landed)
			r.checksRun(1)
		})
	}
}

func usesReftable() bool { return os.Getenv("GIT_DEFAULT_REF_FORMAT") == "reftable" }

func TestAnEditHoldsUpOnlyTheTaskThatItConcerns(t *testing.T) {
	r := newRig(t, config.Settings{})
	r.task("cave", "put b 1")
	r.task("bats", "put c 1")
	r.sh("echo mine >b")
	r.ends("bats", task.Landed)
	r.stallsOn("in the way: b")
}

func TestTheCheckoutOfTheBranchFollowsWhereverItIs(t *testing.T) {
	r := newRig(t, config.Settings{})
	r.task("cave", "put c 1")
	r.sh("git switch -qc side; echo mine >c")
	before := r.sh(checkoutState)
	r.ends("cave", task.Landed)
	r.sh("git worktree add -q .worktrees/mine main")
	r.task("bats", "put d 1")
	r.ends("bats", task.Landed)
	r.want("cd .worktrees/mine; cat c d; git status --short", "1\n1")
	r.want(checkoutState, before)
}

func TestACommitDuringTheCheckIsCheckedToo(t *testing.T) {
	r := newRig(t, config.Settings{Check: green + ` && cd $ROOT &&
		{ [ -e e ] || { echo >e; git add e; git commit -qm e; }; }`})
	r.task("cave", "put c 1")
	r.ends("cave", task.Landed)
	r.want("git log --format=%s", "Put c\ne\nfirst")
	r.checksRun(2)
}

func TestALandedTaskIsFoundAgain(t *testing.T) {
	r := newRig(t, config.Settings{})
	r.task("cave", "put c 1")
	r.task("liar", "git commit --allow-empty -m 'Run: run-bats'; git commit --allow-empty -m 'Task: bats'; put l 1")
	r.task("bats", "put d 1")
	bats := r.waiting[2]
	r.waiting = r.waiting[:2]
	change := r.ends("cave", task.Landed).Change
	r.sh("git revert --no-edit HEAD^; git rebase -q --root --committer-date-is-author-date -f; put e 1")
	r.waiting = []task.Change{change, bats}
	found, err := r.mover.Find("main", change.Base, change.Trailers()...)
	if again := r.ends("cave", task.Landed); err != nil || again.Commit != found {
		t.Fatalf("%v; found %s and %s", err, found, again.Commit)
	}
	r.want("git log -1 --format=%s "+found+"; echo $(ls)", "Put c\na b d e l")
}

func TestCommitsAreSignedAsThePersonsAre(t *testing.T) {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip(err)
	}
	r := newRig(t, config.Settings{})
	r.task("cave", "put c 1")
	r.sh(`git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey "$PWD/.git/key"`)
	r.stallsOn("cannot sign")
	r.sh("ssh-keygen -q -t ed25519 -N '' -f .git/key")
	r.StartAfresh()
	r.ends("cave", task.Landed)
	r.want("git cat-file commit main | grep -c ^gpgsig", "1")
}

func TestARootThatIsReachedByALinkIsUnlocked(t *testing.T) {
	r := newRig(t, config.Settings{})
	r.repo.Dir = r.sh("ln -s $PWD ../link; cd ../link; pwd -L")
	r.task("cave", "put c 1")
	r.ends("cave", task.Landed)
	r.sh("put d 1")
}

// approved returns the change of a held task, once the person has approved it.
func approved(o task.Outcome) task.Change {
	step := task.Step{Commit: o.Head, Base: o.Base}
	hold, approval := step, step
	hold.Parked, hold.Reviewed = task.Protected, o.Reviewed
	if o.Verdict == task.ChangesNothing {
		hold.Parked = task.Unchanged
	}
	approval.Action = protocol.Approve
	return (&task.Record{Name: o.Name, Run: o.Run, Steps: []task.Step{step, hold, approval}}).Change()
}
