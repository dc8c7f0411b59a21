package setup

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

func TestACommandIsConfinedOnlyIfAnAgentIs(t *testing.T) {
	for _, c := range []struct {
		agent    string
		settings config.Settings
	}{{"cat", config.Settings{}}, {"gemini", config.Settings{}}, {"claude", config.Settings{Unconfined: true}}} {
		args, err := Confine(&project.Project{Roles: config.Roles{{Agent: c.agent}}}, c.settings, "/w", "make")
		if err != nil || !slices.Equal(args, []string{"make"}) {
			t.Errorf("%+v: %q, %v", c, args, err)
		}
	}
}

func TestWhatAConfinedCommandReaches(t *testing.T) {
	if err := checkSandbox([]string{"bwrap"}); err != nil {
		t.Skip(err)
	}
	// Outside /tmp, which the sandbox replaces.
	home, err := os.MkdirTemp("/var/tmp", "confine")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("TMUX_TMPDIR", home)
	proj := &project.Project{Root: home + "/the project", Roles: config.Roles{{Agent: "cat"}, {Agent: "codex"}}}
	worktree, socket := proj.Root+"/.worktrees/landing", project.OwnSocket(proj.Root)
	cache, _ := os.UserCacheDir()
	t.Setenv("PATH", os.Getenv("PATH")+":"+cache+"/tools/bin")
	for _, file := range []string{worktree + "/.git", proj.Root + "/README", socket} {
		if os.MkdirAll(filepath.Dir(file), 0o777) != nil || touch(file) != nil {
			t.Fatal("cannot make", file)
		}
	}
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Addr().String())
	connect := "echo >/dev/tcp/127.0.0.1/" + port

	for _, c := range []struct {
		script            string
		network, succeeds bool
	}{
		{script: "touch built && cat ../../README", succeeds: true},
		{script: "mktemp && touch " + cache + "/built", succeeds: true},
		{script: "echo >../../README"},
		{script: "echo >.git"},
		{script: "rm .git"},
		{script: "touch ~/outside"},
		{script: "touch " + cache + "/copilot/program"},
		{script: "mkdir -p " + cache + "/tools/bin"},
		{script: "rm " + socket},
		// A Mac's sandbox can hide no file, and has no loopback of its own.
		{script: "test -e " + socket, succeeds: runtime.GOOS == "darwin"},
		{script: connect, succeeds: runtime.GOOS == "darwin"},
		{script: connect, network: true, succeeds: true},
	} {
		args, err := Confine(proj, config.Settings{OpenNetwork: c.network}, worktree, "bash", "-c", c.script)
		if err != nil {
			t.Fatal(err)
		}
		if !filepath.IsAbs(args[0]) {
			t.Fatalf("a shell could find %s among the agents' files", args[0])
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = worktree
		if out, err := cmd.CombinedOutput(); (err == nil) != c.succeeds {
			t.Errorf("%+v: %v: %s", c, err, out)
		}
	}
}

func TestCachesAreNotOnTheAgentsPath(t *testing.T) {
	cache, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GOCACHE", cache)
	t.Setenv("PATH", cache+"/bin:/usr/bin")
	if safe, _ := splitPath(); !slices.Equal(safe, []string{"/usr/bin"}) {
		t.Errorf("PATH keeps %q", safe)
	}
}
