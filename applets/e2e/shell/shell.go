// Package shell lets a test type commands as a user would: as some user, in some
// container or on some host, and from the recipes in the manual.
package shell

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"swarmbox/applets/e2e/rig"
)

// Patience bounds every wait. Only a test that fails ever uses it up.
const Patience = 3 * time.Minute

// A Shell runs scripts with `sh -e`.
type Shell struct {
	T     testing.TB
	Dir   string // entered last, so it may lie on a mount that only Enter reaches
	Env   []string
	Enter []string // the command that changes user or namespaces
}

// New returns a shell in a temporary folder that other users can enter. It skips
// the test without root or one of the programs.
func New(t testing.TB, programs ...string) Shell {
	t.Helper()
	if runtime.GOOS != "linux" || os.Getuid() != 0 {
		t.Skip("needs root on Linux, to change user and to make namespaces")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
	// Not t.TempDir, which is private, and too long for a tmux socket.
	dir, err := os.MkdirTemp("", "swarmbox-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return Shell{T: t, Dir: dir, Env: rig.Environ(dir)}
}

// Cd returns the shell in a folder below its own.
func (s Shell) Cd(dir string) Shell {
	s.Dir = filepath.Join(s.Dir, dir)
	return s
}

// With returns the shell with further variables.
func (s Shell) With(variables ...string) Shell {
	s.Env = slices.Concat(s.Env, variables)
	return s
}

func (s Shell) command(ctx context.Context, script string) *exec.Cmd {
	args := slices.Concat(s.Enter, []string{"sh", "-ec", "umask 002; cd \"$0\"\n" + script, s.Dir})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = s.Env, &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Try returns a script's output, stderr included, and its exit code.
func (s Shell) Try(script string) (output string, code int) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := s.command(ctx, script)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		return err.Error(), -1
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// Run is Exits for a script that succeeds.
func (s Shell) Run(script string, patterns ...string) string {
	s.T.Helper()
	return s.Exits(0, script, patterns...)
}

// Exits wants an exit code, and output that Matches the patterns.
func (s Shell) Exits(want int, script string, patterns ...string) string {
	s.T.Helper()
	output, code := s.Try(script)
	if code != want || !Matches(output, patterns...) {
		s.T.Fatalf("%s\nwant exit %d and %q; got exit %d and:\n%s", script, want, patterns, code, output)
	}
	return output
}

// Until repeats a script until it succeeds with output that Matches the patterns.
func (s Shell) Until(script string, patterns ...string) {
	s.T.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(25 * time.Millisecond) {
		if output, code := s.Try(script); code == 0 && Matches(output, patterns...) {
			return
		} else if time.Now().After(deadline) {
			s.T.Fatalf("%s\nnever gave %q; last exit %d and:\n%s", script, patterns, code, output)
		}
	}
}

// Matches reports whether text has a match for each regular expression, and none
// for those that start with "!".
func Matches(text string, patterns ...string) bool {
	return !slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern, banned := strings.CutPrefix(pattern, "!")
		return regexp.MustCompile("(?m)"+pattern).MatchString(text) == banned
	})
}

// Recipe returns the block that a page of the manual fences as "sh NAME", so that
// what the manual says to type is what is tested.
func Recipe(t testing.TB, page, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Checkout(), "docs", page))
	_, rest, found := strings.Cut(string(text), "```sh "+name+"\n")
	if !found {
		t.Fatal(errors.Join(err, errors.New(page+" has no recipe "+name)))
	}
	recipe, _, _ := strings.Cut(rest, "```")
	return recipe
}

// Write writes a script into the shell's folder, for anyone to run.
func (s Shell) Write(name, script string) {
	s.T.Helper()
	// By a child, since a file that a forking test holds open cannot be run.
	s.With("name="+name, "script="+script).Run(`mkdir -p "$(dirname "$name")"; printf %s "$script" >"$name"; chmod +x "$name"`)
}
