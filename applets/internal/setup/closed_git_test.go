package setup

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"swarmbox/applets/internal/clients"
	"swarmbox/protocol/config"
)

func TestAClientWithGitClosedCanOnlyCommit(t *testing.T) {
	if runtime.GOOS != "linux" || checkSandbox([]string{"bwrap"}, strings.Fields(outerBubblewrap)...) != nil {
		t.Skip("no bubblewrap here")
	}
	root := t.TempDir()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	const commit = "git -c user.name=A -c user.email=a@example.com commit --allow-empty -m Work"
	start := exec.Command("sh", "-ec", "git init; "+commit+"; git worktree add --detach coder")
	start.Dir = root
	if out, err := start.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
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
