package proofs

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// A placeTrial has a role that is deep in one task, and another task that waits.
// It gives the first up, does the other, and is given the first again.
type placeTrial struct {
	*landTrial
	left string // the worktree, as the role left it
}

const (
	inWorktree = "cd .worktrees/coder; export SWARMFORGE_ROLE=coder\n"
	agentsView = inWorktree + "git rev-parse HEAD; git rev-parse -q --verify MERGE_HEAD || true\n" + personsView +
		"; find . -path ./.swarmforge -prune -o -name .git -prune -o -name cache -prune -o -type f -print | sort | xargs cksum"
)

// placeScenarios are the states in which the role leaves the first task.
var placeScenarios = map[string]string{
	"committed": "echo mine >changed; git rm -q deleted; git commit -qam mine",
	"in a merge": `echo theirs >changed; git commit -qam theirs; theirs=$(git rev-parse HEAD); git checkout -q HEAD^
		echo mine >changed; echo cache >>.gitignore; git commit -qam mine; git merge $theirs >/dev/null || true
		echo one >staged; git add staged; echo two >staged; rm deleted; mkdir new cache; echo 1 >new/f; echo 2 >cache/f`,
}

func newPlaceTrial(t *testing.T, scenario string) *placeTrial {
	tr := &placeTrial{landTrial: &landTrial{landSwarm: newLandSwarm(t)}}
	tr.sh("for task in first second; do swarmbox send --message Work. --task $task; done")
	tr.deliver()
	tr.sh(inWorktree + "ready_for_next.sh\n" + scenario)
	tr.sh("echo >later; git add later; git commit -qm later; cp -a . ../saved")
	tr.left = tr.sh(agentsView)
	return tr
}

// play makes each call as given, and then again as an agent would if it went wrong.
func (tr *placeTrial) play(try func(call) *process) {
	mend := func(c call, refusals ...string) {
		p := try(c)
		tr.env = tr.plain
		if !p.ok() || p.says("Warning") {
			tr.must(c, refusals...)
		}
	}
	mend(done(coder, "--fail", "Stuck."), "NO_CURRENT_TASK")
	mend(ready(coder))
	if got := tr.sh(inWorktree + "git status --short; git rev-parse HEAD"); got != tr.sh("git rev-parse main") {
		tr.fatalf("the second task does not start clean:\n%s", got)
	}
	tr.sh(inWorktree + "echo >second; git add second; git commit -qm second; done_with_current.sh --fail No.")
	tr.sh("swarmbox retry first")
	mend(ready(coder))
	if now := tr.sh(agentsView); now != tr.left {
		tr.fatalf("the first task was left as\n%.2000s\nand came back as\n%.2000s", tr.left, now)
	}
	// No daemon runs, to share a backup that could only be made among the worktree's own refs.
	tr.sh(inWorktree + "git log --glob=refs/swarmbox/backup --glob=refs/worktree --format=%s | grep -x mine")
	// What only that task ignores comes back with it or, after a broken move, is in a backup.
	tr.sh(inWorktree + "! grep -x cache .gitignore || test -f cache/f || git log --all --name-only | grep -x cache/f")
}

// A placeBreak plays with the nth step going wrong, and says whether there was one.
type placeBreak func(tr *placeTrial, n int) bool

func atSystemCallOfHelper(f fate) placeBreak {
	return func(tr *placeTrial, n int) bool {
		seen := 0
		tr.play(func(c call) *process {
			return tr.finish("", tr.start(c, func(s step) fate {
				// With any other path it is the start of a git, which has a proof of its own.
				if s.kind == looks || s.kind == syncs && f.kill || !strings.HasPrefix(s.path, tr.root) {
					return fate{}
				}
				if seen++; seen != n {
					return fate{}
				}
				tr.doing += ", " + s.String()
				return f
			}))
		})
		return seen >= n
	}
}

func atGitOfHelper(instead string) placeBreak {
	return func(tr *placeTrial, n int) bool {
		tr.play(func(c call) *process {
			tr.withGit(fmt.Sprintf(`echo >>$home/calls
				if [ $(wc -l <$home/calls) = %d ]; then echo "$*" >$home/hit; %s; fi`, n, instead))
			p := tr.try(c)
			hit, _ := os.ReadFile(tr.home + "/hit") // there may be none yet
			tr.doing += " " + string(hit)
			return p
		})
		return exists(tr.home + "/hit")
	}
}

func TestWorktreeMoveBrokenAtEachStep(t *testing.T) {
	ways := map[string]placeBreak{
		"kill":                atSystemCallOfHelper(fate{kill: true}),
		"full disk":           atSystemCallOfHelper(fate{skip: true, errno: syscall.ENOSPC}),
		"kill as git starts":  atGitOfHelper("kill -KILL $PPID"),
		"git fails":           atGitOfHelper("echo broken >&2; exit 128"),
		"git dies at its end": atGitOfHelper(`$git "$@"; kill -KILL $$`),
	}
	stride := 17
	if full {
		stride = 1
	}
	var points atomic.Int64
	pool := newPool(t, 3)
	for name, scenario := range placeScenarios {
		for how, way := range ways {
			pool.run(name+"/"+how, func(t *testing.T) {
				tr := newPlaceTrial(t, scenario)
				for n := len(how)%stride + 1; ; n += stride {
					tr.reset()
					tr.doing = fmt.Sprint("step ", n)
					if !way(tr, n) {
						return
					}
					points.Add(1)
				}
			})
		}
	}
	pool.Wait()
	t.Logf("%d steps were broken", points.Load())
}

// The locks of a move that a power cut ended must not stop every later task.
func TestWorktreeMoveOutlastsItsOwnLock(t *testing.T) {
	t.Parallel()
	tr := newPlaceTrial(t, placeScenarios["in a merge"])
	tr.withGit(`case "$*" in *" status "*) touch $home/project/.git/worktrees/coder/index.lock; kill -KILL $PPID; esac`)
	tr.play(tr.try)
}

// Any other lock may be that of a git which still runs.
func TestWorktreeMoveLeavesAnothersLock(t *testing.T) {
	t.Parallel()
	tr := newPlaceTrial(t, placeScenarios["committed"])
	tr.sh("touch .git/worktrees/coder/index.lock")
	said := tr.sh(inWorktree + "done_with_current.sh --fail Stuck. 2>&1")
	_, advice, _ := strings.Cut(said, "if none runs, run: ")
	advice, _, _ = strings.Cut(advice, "\n")
	if now := tr.sh(agentsView); now != tr.left || advice == "" {
		tr.fatalf("after %s the worktree is\n%s", said, now)
	}
	tr.sh(inWorktree + advice + "; ready_for_next.sh; test $(git rev-parse HEAD) = $(git rev-parse main)")
}
