package setup

import (
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"swarmbox/applets/internal/clients"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
)

const commit = "git -c user.name=A -c user.email=a@example.com commit --allow-empty -m Work"

// newRepository has its history in a pack, and the worktrees coder and mine.
func newRepository(t *testing.T) (root string) {
	root = resolve(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	start := exec.Command("sh", "-ec",
		"git init; "+commit+"; git repack -d; git worktree add --detach coder; git worktree add --detach mine")
	start.Dir = root
	if out, err := start.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return root
}

func skipWithoutBubblewrap(t *testing.T) {
	if runtime.GOOS != "linux" || checkSandbox([]string{"bwrap"}, strings.Fields(outerBubblewrap)...) != nil {
		t.Skip("no bubblewrap here")
	}
}

func TestAnAgentCannotTouchThePackedHistory(t *testing.T) {
	skipWithoutBubblewrap(t)
	root := newRepository(t)
	box, err := agentSandbox(root, root+"/coder", config.Settings{Land: "main"})
	if err != nil {
		t.Fatal(err)
	}
	args := inSandbox(box, root+"/coder", []string{"sh", "-ec",
		"if rm -f ../.git/objects/pack/* || touch ../.git/objects/info/alternates; then exit 1; fi; " + commit})
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAMacGuardsWhatThePersonsGitObeys(t *testing.T) {
	root := newRepository(t)
	guarded := guardedByPath(gitcli.Layout{GitDir: root + "/.git/worktrees/coder", Common: root + "/.git"})
	for name, want := range map[string]bool{"commondir": true, "worktrees/mine": true, "worktrees/coder": false} {
		if slices.Contains(guarded, root+"/.git/"+name) != want {
			t.Errorf("%s, in %q", name, guarded)
		}
	}
}

func TestAClientWithGitClosedCanOnlyCommit(t *testing.T) {
	skipWithoutBubblewrap(t)
	root := newRepository(t)
	launch := clients.Launch{Worktree: root + "/coder", Dir: t.TempDir()}
	var err error
	launch.Sandbox, err = agentSandbox(root, launch.Worktree, config.Settings{Land: "main"})
	if err != nil {
		t.Fatal(err)
	}
	for script, want := range map[string]int{
		"touch new && git add new && " + commit: 0,
		"touch ../.git/commondir || exit 7":     7,
		"git config a.b c || exit 7":            7,
		"git branch other || exit 7":            7,
		"kill -TERM $$":                         143,
	} {
		args, err := withGitClosed(launch, []string{"sh", "-c", script})
		if err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = launch.Worktree
		if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("%s: %v: %s", script, err, out)
		}
	}
}
