package landing

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "home") // for the checks' clones
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	os.Setenv("HOME", home)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Unsetenv("XDG_CONFIG_HOME")
	os.Unsetenv("XDG_STATE_HOME")
	m.Run()
}

// A rig is a repository on main, a lander, and a desk that only remembers.
type rig struct {
	*Lander
	t        *testing.T
	root     string
	waiting  []task.Change
	outcomes map[string]task.Outcome
}

// green fails if any tracked file holds the word "bad". It counts its runs.
const green = `echo >>$ROOT/.git/runs; ! git grep bad`

// newRig puts the root's path for $ROOT in the check, which runs far from there.
func newRig(t *testing.T, settings config.Settings) *rig {
	t.Parallel()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, root: root, outcomes: map[string]task.Outcome{}}
	r.sh(`git init -q -b main; git config user.name t; git config user.email t@t
		printf '%s\n' '*.secret' .worktrees .swarmforge >.git/info/exclude
		seq 20 >a; echo b >b; git add .; git commit -qm first`)
	settings.Land, settings.Unconfined = "main", true
	settings.Check = strings.ReplaceAll(settings.Check, "$ROOT", config.ShellWord(root))
	r.Lander = New(&project.Project{Root: root}, settings, r)
	return r
}

// sh runs a script in the root. In it, `put FILE TEXT` commits a file.
func (r *rig) sh(script string) string {
	r.t.Helper()
	const put = `put() { mkdir -p "$(dirname "$1")"; echo "$2" >"$1"
		git add -f "$1"; git commit -qm "Put $1"; }` + "\n"
	cmd := exec.Command("sh", "-ec", put+script)
	cmd.Dir, cmd.Env = r.root, gitcli.Environ()
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimRight(string(out), "\n")
}

func (r *rig) want(script, want string) {
	r.t.Helper()
	if got := r.sh(script); got != want {
		r.t.Fatalf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

// task plays a role that starts from the tip. A worktree stands for its folder, so its commits are in the root.
func (r *rig) task(name, script string) {
	r.t.Helper()
	r.rework(task.Change{Name: name, Run: "run-" + name, Base: r.sh("git rev-parse main"), Head: "main"}, script)
}

func (r *rig) rework(change task.Change, script string) {
	r.t.Helper()
	change.Head = r.sh(fmt.Sprintf(`[ -d .worktrees/coder ] || git worktree add -q --detach .worktrees/coder
		cd .worktrees/coder; git checkout -q --detach %s; { %s; } >/dev/null; git rev-parse HEAD`, change.Head, script))
	r.waiting = append(r.waiting, change)
}

func (r *rig) Report([]task.Stall) {}

func (r *rig) Conclude(outcomes []task.Outcome, move func() error) error {
	if move != nil {
		if err := move(); err != nil {
			return err
		}
	}
	for _, outcome := range outcomes {
		r.outcomes[outcome.Name] = outcome
		r.waiting = slices.DeleteFunc(r.waiting, func(change task.Change) bool { return change == outcome.Change })
	}
	return nil
}

func (r *rig) land() {
	for r.Work(r.t.Context(), slices.Clone(r.waiting)) && len(r.waiting) > 0 {
	}
}

func (r *rig) ends(name string, verdict task.Verdict) task.Outcome {
	r.t.Helper()
	r.land()
	outcome, ok := r.outcomes[name]
	if !ok || outcome.Verdict != verdict {
		r.t.Fatalf("%s: got %+v (%v), want verdict %s; stalls: %s", name, outcome, ok, verdict, r.causes())
	}
	delete(r.outcomes, name)
	return outcome
}

func (r *rig) causes() (all string) {
	for _, stall := range r.stalls {
		cause, _ := r.explain(stall.tip, stall.err)
		all += cause + "\n"
	}
	return all
}

func (r *rig) stallsOn(words string) {
	r.t.Helper()
	r.land()
	if len(r.waiting) == 0 || !strings.Contains(r.causes(), words) {
		r.t.Fatalf("want a stall on %q; got %q and %+v", words, r.causes(), r.outcomes)
	}
}

func (r *rig) checksRun(n int) {
	r.t.Helper()
	r.want("touch .git/runs; grep -c '' .git/runs || :", fmt.Sprint(n))
}

// checkoutState describes the root's HEAD, index and files.
const checkoutState = `git rev-parse HEAD; git ls-files --stage; find .git -name '*.lock'
	find . -name '.?*' -prune -o -type f -print | sort | xargs cksum`
