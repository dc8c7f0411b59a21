package rig

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// A tmux server or a daemon leaves its parent and its process group, but keeps
// its environment. So Environ labels each process with the test run and the home
// that it belongs to. Both are temporary folders, whose names nobody else has.
func runLabel() string { return "RIG_OWNER=" + Bin + ":" }

func homeLabel(home string) string { return runLabel() + home + ":" }

// KillAll kills every process that was started with Environ(home), and those
// that they started in turn.
func KillAll(home string) error { return killLabelled(homeLabel(home)) }

func killLabelled(label string) error {
	killed := map[int]bool{}
	// A process may start another before it dies, so look until none is new.
	for before := -1; len(killed) > before; {
		before = len(killed)
		table, err := exec.Command("ps", "axeww", "-o", "pid=", "-o", "command=").Output()
		if err != nil {
			return fmt.Errorf("cannot list processes with ps: %w", err)
		}
		for line := range strings.Lines(string(table)) {
			number, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			pid, err := strconv.Atoi(number)
			if err == nil && pid > 1 && strings.Contains(rest, label) {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
				killed[pid] = true
			}
		}
	}
	return nil
}

// cleanerVariable makes a test binary the cleaner for the Bin that it names.
const cleanerVariable = "RIG_CLEAN_UP"

// startCleaner starts a second process that cleans up when this one ends. A
// deferred call would not do: a panic, go test's timeout or a signal skips it.
// The function that it returns has the cleaner work now, and waits for it.
func startCleaner() (cleanUp func() error, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cleaner := exec.Command(self)
	cleaner.Env = append(os.Environ(), cleanerVariable+"="+Bin)
	cleaner.Stderr = os.Stderr                                // go test waits until this is closed
	cleaner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	pipe, err := cleaner.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(pipe.Close(), cleaner.Wait()) }, cleaner.Start()
}

// runCleaner waits for the end of its input, which comes however the tests end.
func runCleaner() error {
	_, _ = io.Copy(io.Discard, os.Stdin)
	return errors.Join(killLabelled(runLabel()), os.RemoveAll(Bin))
}
