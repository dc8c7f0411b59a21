package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"swarmbox/applets/e2e/rig"
)

// TestScripts runs the stories in testdata/script, a folder for each topic. Those of two topics are
// told twice: of agents that `work` runs, and of agents that swarmbox did not start.
func TestScripts(t *testing.T) {
	topics, err := filepath.Glob("testdata/script/*")
	if err != nil || len(topics) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, dir := range topics {
		topic := filepath.Base(dir)
		t.Run(topic, func(t *testing.T) { tell(t, dir, false) })
		if topic == "folder" || topic == "chain" {
			t.Run(topic+"_outsider", func(t *testing.T) { tell(t, dir, true) })
		}
	}
}

func tell(t *testing.T, dir string, outsider bool) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		Setup:               setUp,
		Cmds:                commands(),
		RequireExplicitExec: true,
		Condition: func(name string) (bool, error) {
			if name == "outsider" {
				return outsider, nil
			}
			return condition(name)
		},
	})
}

// condition adds [root], [bubblewrap] and [git:2.N], for that version or a later, to testscript's own.
func condition(name string) (bool, error) {
	switch name {
	case "root":
		return os.Getuid() == 0, nil
	case "bubblewrap":
		return exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true").Run() == nil, nil
	}
	var least, major, minor int
	if _, err := fmt.Sscanf(name, "git:2.%d", &least); err != nil {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	version, _ := exec.Command("git", "version").Output() // or else there is nothing to scan
	_, err := fmt.Sscanf(string(version), "git version %d.%d", &major, &minor)
	return major > 2 || minor >= least, err
}

func setUp(env *testscript.Env) error {
	// Apart from $WORK, whose path is too long for a socket.
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		return err
	}
	for _, variable := range rig.Environ(home) {
		name, value, _ := strings.Cut(variable, "=")
		env.Setenv(name, value)
	}
	env.Setenv("ROOT", filepath.Join(env.WorkDir, "project"))
	// Patterns, for the words that take one: the project's store, and the tasks' folders in it.
	env.Setenv("STORE", home+"/.local/state/swarmbox/projects/*")
	env.Setenv("FOLDERS", home+"/.local/state/swarmbox/projects/*/folders")
	env.Setenv("BIN", rig.Bin)
	env.Setenv("CHECKOUT", rig.Checkout())
	timer := startStoryTimer(home)
	env.Values[timerKey{}] = timer
	env.Defer(func() {
		inTime := timer.limit.Stop()
		err := rig.KillAll(home)
		os.RemoveAll(home)
		if err != nil {
			env.T().Fatal(err)
		}
		if !inTime {
			env.T().Fatal("the story ran out of time, and its processes were killed; see `patience`")
		}
	})
	return nil
}
