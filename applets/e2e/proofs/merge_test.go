package proofs

import (
	"fmt"
	"os/exec"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// busyMerges has the root take true merges while `git status` runs without a
// pause, as an editor's does, and takes the index's lock each time.
const busyMerges = `
git init -q; mkdir swarmforge
printf 'window lead cat master\nwindow coder cat coder\n' >swarmforge/swarmforge.conf
git add -A; git commit -qm first; swarmbox prepare
# Each round's commits, made before the lock is fought over.
for n in $(seq $ROUNDS); do
	git -C .worktrees/coder checkout -q --detach main
	echo $n >.worktrees/coder/task$n
	git -C .worktrees/coder add -A; git -C .worktrees/coder commit -qm task$n
	git -C .worktrees/coder rev-parse HEAD
done >.git/tasks
echo ours >ours; git add ours; git commit -qm ours
while test -e .git/tasks; do touch ours; git status >/dev/null 2>&1 || true; done &
trap 'rm .git/tasks; wait' EXIT
n=0
for commit in $(cat .git/tasks); do
	n=$((n + 1))
	SWARMFORGE_ROLE=lead merge_and_process coder $commit >/dev/null
	test "$(cat task$n) $(git show HEAD:task$n)" = "$n $n"
done
test "$(git rev-list --merges --count HEAD) $(git ls-tree HEAD | grep -c task)" = "$ROUNDS $ROUNDS"
test -z "$(git status --porcelain)"
`

func TestMergesBesideGitStatusLoseNothing(t *testing.T) {
	rounds := 30
	if full {
		rounds = 200
	}
	cmd := exec.Command("sh", "-ec", busyMerges)
	cmd.Dir = t.TempDir()
	cmd.Env = append(rig.Environ(t.TempDir()), fmt.Sprint("ROUNDS=", rounds))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
