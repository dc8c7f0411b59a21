// Package rig gives tests and benchmarks the real binary under its real names.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Bin is the folder that holds the binary and its links, once Main has run.
var Bin string

// Main is a TestMain that builds and installs the binary first. However the
// tests end, no process that was started with Environ outlives them.
func Main(m *testing.M) {
	if dir := os.Getenv(cleanerVariable); dir != "" {
		Bin = dir
		exitOn(runCleaner())
		os.Exit(0)
	}
	dir, err := os.MkdirTemp("", "swarmbox-bin-")
	exitOn(err)
	Bin, err = filepath.EvalSymlinks(dir)
	exitOn(err)
	cleanUp, err := startCleaner()
	exitOn(err)
	exitOn(os.Chmod(Bin, 0o755)) // tests run the binary as other users too
	exitOn(Install(Bin))
	m.Run()
	exitOn(cleanUp())
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Checkout returns the top of the source tree.
func Checkout() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "../../..")
}

// Install puts the binary and its links in dir. It builds it, with any further
// flags for go build, unless SWARMBOX_BINARY names one to test instead.
func Install(dir string, flags ...string) error {
	binary := filepath.Join(dir, "swarmbox")
	get := exec.Command("go", append(append([]string{"build", "-o", binary}, flags...), ".")...)
	get.Dir, get.Env = Checkout(), append(os.Environ(), "CGO_ENABLED=0")
	if given := os.Getenv("SWARMBOX_BINARY"); given != "" && len(flags) == 0 {
		get = exec.Command("cp", given, binary)
	}
	for _, cmd := range []*exec.Cmd{get, exec.Command(binary, "install", dir)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd.Args, err, out)
		}
	}
	return nil
}

// Environ returns an environment that owes nothing to the user's: the binary
// first on PATH, a git identity, and home for the tmux sockets and settings.
func Environ(home string) []string {
	return []string{
		"PATH=" + strings.Join([]string{Bin, os.Getenv("PATH")}, string(filepath.ListSeparator)),
		"HOME=" + home, "TMUX_TMPDIR=" + home, homeLabel(home),
		"LANG=C.UTF-8", "SHELL=/bin/sh", "SWARMFORGE_PREVENT_SLEEP=0", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.invalid",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.invalid",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main",
	}
}
