package checkout

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"swarmbox/gitcli"
)

// newRepo runs a script in a repository whose first commit has the files a and b.
// In it, `put FILE TEXT` commits a file. It is on main, and `theirs` is a branch.
func newRepo(t *testing.T, script string) gitcli.Repo {
	t.Helper()
	r := gitcli.Repo{Dir: t.TempDir()}
	sh(t, r, `git init -q; git symbolic-ref HEAD refs/heads/main; git config user.name t; git config user.email t@t
		put a "$(seq 20)"; put b b; git branch theirs; echo '*.secret' >.git/info/exclude
		`+script)
	return r
}

func sh(t *testing.T, r gitcli.Repo, script string) string {
	t.Helper()
	const put = `put() { mkdir -p "$(dirname "$1")"; echo "$2" >"$1"; git add -f "$1"; git commit -qm "$1"; }
		on() { git checkout -q "$1"; }
		`
	cmd := exec.Command("sh", "-ec", put+script)
	cmd.Dir, cmd.Env = r.Dir, gitcli.Environ()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestMain(m *testing.M) {
	os.Setenv("HOME", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Unsetenv("XDG_CONFIG_HOME")
	m.Run()
}

// state describes HEAD, the index and every file.
func state(t *testing.T, r gitcli.Repo) string {
	return sh(t, r, `git rev-parse HEAD; git ls-files --stage; ls .git | grep MERGE_ || true
		find . -name .git -prune -o -type f -print | sort | xargs cksum`)
}

func mergeTheirs(t *testing.T, r gitcli.Repo) error {
	return Merge(r, sh(t, r, "git rev-parse theirs"), "Merge")
}

// bothWays runs a test for a fast-forward and for a true merge.
func bothWays(t *testing.T, name, theirs, then string, test func(*testing.T, gitcli.Repo)) {
	for kind, ours := range map[string]string{"fast-forward": ":", "true merge": "put ours ours"} {
		t.Run(name+"/"+kind, func(t *testing.T) {
			t.Parallel()
			test(t, newRepo(t, "on theirs; "+theirs+"; on main; "+ours+"; "+then))
		})
	}
}

func TestNothingThatGitLacksIsOverwritten(t *testing.T) {
	for _, c := range []struct{ name, theirs, mine, file string }{
		{"ignored", "put x.secret theirs", "echo mine >x.secret", "x.secret"},
		{"ignored, in a folder that becomes a file", "put x theirs", "mkdir x; echo mine >x/y.secret", "x/y.secret"},
		{"ignored, where a folder goes", "put x.secret/y theirs", "echo mine >x.secret", "x.secret"},
		{"an ignored link", "put x.secret/y theirs", "ln -s . x.secret", "x.secret"},
		{"untracked", "put x theirs", "echo mine >x", "x"},
		{"edited", "put b theirs", "echo mine >b", "b"},
		{"edited and deleted", "git rm -q b; git commit -qm b", "echo mine >b", "b"},
		{"staged", "put b theirs", "echo mine >b; git add b", "b"},
	} {
		bothWays(t, c.name, c.theirs, c.mine, func(t *testing.T, r gitcli.Repo) {
			before := state(t, r)
			err := mergeTheirs(t, r)
			files, ok := errors.AsType[*InTheWayError](err)
			if !ok || !slices.Equal(slices.Concat(files.Ignored, files.Uncommitted), []string{c.file}) {
				t.Fatalf("want %s in the way, got: %v", c.file, err)
			}
			if strings.HasSuffix(c.file, ".secret") != (len(files.Ignored) == 1) || state(t, r) != before {
				t.Errorf("after %v:\n%s\nbecame\n%s", err, before, state(t, r))
			}
		})
	}
}

func TestAFailureLeavesAllAsItWas(t *testing.T) {
	for name, fault := range map[string]string{
		"a file cannot be written": `echo 'z filter=broken' >.git/info/attributes
			git config filter.broken.smudge false; git config filter.broken.required true`,
		"an edit is hidden from git": "echo mine >b; git update-index --assume-unchanged b",
		"the branch cannot move":     "touch .git/refs/heads/main.lock",
	} {
		bothWays(t, name, "put b theirs; put c theirs; put z theirs", fault, func(t *testing.T, r gitcli.Repo) {
			before := state(t, r)
			if err := mergeTheirs(t, r); err == nil || state(t, r) != before {
				t.Errorf("after %v:\n%s\nbecame\n%s", err, before, state(t, r))
			}
		})
	}
}

func TestFilesAndFoldersChangePlaces(t *testing.T) {
	const theirs = "git rm -q b; put b/c theirs; git mv a A; git commit -qm rename"
	bothWays(t, "tracked", theirs, "touch a b; echo mine >x.secret", func(t *testing.T, r gitcli.Repo) {
		if err := mergeTheirs(t, r); err != nil {
			t.Fatal(err)
		}
		sh(t, r, `test -f b/c -a -f A -a -f x.secret; test -z "$(git status --porcelain)"`)
	})
}

func TestAnEditToARenamedFileIsInTheWay(t *testing.T) {
	r := newRepo(t, `on theirs; put a "$(seq 21)"; on main; git mv a c; git commit -qm rename; echo mine >>c`)
	if files, ok := errors.AsType[*InTheWayError](mergeTheirs(t, r)); !ok || files.Uncommitted[0] != "c" {
		t.Errorf("got %v", files)
	}
}

func TestFastForwardKeepsOtherEdits(t *testing.T) {
	r := newRepo(t, "on theirs; put c c; on main; echo staged >a; git add a; echo more >>a; echo edited >b")
	if err := FastForward(r, "theirs"); err != nil {
		t.Fatal(err)
	}
	if got := sh(t, r, "git status --porcelain; cat c"); got != "MM a\n M b\nc" {
		t.Errorf("got %q", got)
	}
	if err := FastForward(r, "HEAD~"); !errors.Is(err, ErrDiverged) {
		t.Errorf("going back gave %v", err)
	}
}

func TestAttributesChooseHowAFileIsMerged(t *testing.T) {
	r := newRepo(t, "on theirs; put b theirs; on main; put b ours; put .gitattributes 'b merge=union'")
	if err := mergeTheirs(t, r); err != nil || sh(t, r, "cat b") != "ours\ntheirs" {
		t.Errorf("got %v", err)
	}
}

func TestALockThatStaysIsNamed(t *testing.T) {
	t.Parallel()
	r := newRepo(t, "on theirs; put c c; on main; put d d; touch .git/index.lock")
	before := state(t, r)
	locked, ok := errors.AsType[*gitcli.LockedError](mergeTheirs(t, r))
	if !ok || state(t, r) != before {
		t.Fatalf("got %v", locked)
	}
	if err := os.Remove(locked.File); err != nil || filepath.Base(locked.File) != "index.lock" {
		t.Fatal(locked, err)
	}
	if err := mergeTheirs(t, r); err != nil {
		t.Error(err)
	}
}
