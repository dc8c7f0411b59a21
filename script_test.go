package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"swarmbox/applets/e2e/rig"
)

// TestScripts runs the stories in testdata/script, a folder for each topic.
func TestScripts(t *testing.T) {
	topics, err := filepath.Glob("testdata/script/*")
	if err != nil || len(topics) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, topic := range topics {
		t.Run(filepath.Base(topic), func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{Dir: topic, Setup: setUp, Cmds: commands(), RequireExplicitExec: true})
		})
	}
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
	env.Setenv("BIN", rig.Bin)
	env.Setenv("CHECKOUT", rig.Checkout())
	env.Defer(func() {
		stopSwarms(env.WorkDir, home)
		os.RemoveAll(home)
	})
	return nil
}

// stopSwarms ends what a story left running: in its own projects, and on the
// sockets in its own home.
func stopSwarms(work, home string) {
	projects, _ := filepath.Glob(filepath.Join(work, "*", ".swarmforge"))
	for _, runtime := range projects {
		down := exec.Command(filepath.Join(rig.Bin, "swarmbox"), "down")
		down.Dir, down.Env = filepath.Dir(runtime), rig.Environ(home)
		_ = down.Run() // there may be nothing to stop
	}
	_ = filepath.WalkDir(home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeSocket {
			_ = exec.Command("tmux", "-S", path, "kill-server").Run()
		}
		return nil
	})
}
