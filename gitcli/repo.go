// Package gitcli makes typed calls to the system's git. It knows objects,
// branches and worktrees, and nothing of handoffs. Package checkout moves their files.
package gitcli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Repo is the repository that git finds from Dir.
type Repo struct {
	Dir string

	options []string // for git itself, before the command
	// Index, if set, is used in place of the checkout's own.
	Index string
	// Env is added to the environment of each git.
	Env []string
	// Held is a lock that each git inherits. Such a git has a session of its own, so
	// it finishes its step when we are killed, and whoever comes next waits for it.
	Held *os.File
}

// WithoutHooks returns a Repo whose calls run none of the repository's hooks.
func (r Repo) WithoutHooks() Repo {
	r = r.With("-c", "core.hooksPath="+os.DevNull, "-c", "core.fsmonitor=false")
	// Newer gits also run hooks that the settings name. These are the events that we cause.
	for _, event := range []string{"reference-transaction", "post-index-change", "post-checkout"} {
		r = r.With("-c", "hook."+event+".enabled=false")
	}
	return r
}

// With returns a Repo whose calls give git itself some more options.
func (r Repo) With(options ...string) Repo {
	r.options = slices.Concat(r.options, options)
	return r
}

// Command returns a git that has yet to be started.
func (r Repo) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("git", slices.Concat(r.options, args)...)
	cmd.Dir = r.Dir
	// Some of its messages are read, and `git status` must refresh an index that we go on to use.
	cmd.Env = append(Environ(), "LC_ALL=C", "GIT_OPTIONAL_LOCKS=1")
	// An agent may be able to add a file to a main checkout's .git, and with a
	// `commondir` git would take its settings and refs from elsewhere. The variable
	// holds the settings in place even if the file comes after our look.
	if own := filepath.Join(r.Dir, ".git"); filepath.IsAbs(own) && exists(own+"/HEAD") {
		cmd.Env = append(cmd.Env, "GIT_COMMON_DIR="+own)
		if exists(own + "/commondir") {
			cmd.Err = fmt.Errorf("%s/commondir would turn git to another repository; delete that file", own)
		}
	}
	cmd.Env = append(cmd.Env, r.Env...)
	if r.Index != "" {
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+r.Index)
	}
	if r.Held != nil {
		cmd.ExtraFiles = []*os.File{r.Held}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	return cmd
}

// An Error is a git command that ran and failed.
type Error struct {
	Command string
	Code    int
	Output  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("git %s: %s", e.Command, cmp.Or(e.Output, fmt.Sprint("exit status ", e.Code)))
}

// LockTimeout is how long a command is tried again while another git holds a
// lock that it needs, as an editor's `git status` does for a moment.
const LockTimeout = 5 * time.Second

// A LockedError means that a lock file stayed in place for all of LockTimeout.
type LockedError struct{ File string }

func (e *LockedError) Error() string { return "another git holds the lock " + e.File }

// Run returns what git prints, without the final newline. git takes its locks
// before it changes anything, so a command that met one can be run again.
func (r Repo) Run(stdin string, args ...string) (string, error) {
	deadline := time.Now().Add(LockTimeout)
	for {
		var input io.Reader
		if stdin != "" {
			input = strings.NewReader(stdin)
		}
		out, err := r.Feed(input, args...)
		lock := HeldLock(err)
		if lock == "" {
			return out, err
		}
		if time.Now().After(deadline) {
			return "", &LockedError{lock}
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Feed is Run for input that can be read only once, so it makes only one try.
func (r Repo) Feed(stdin io.Reader, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := r.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		for strings.HasPrefix(args[0], "-") && len(args) > 1 || strings.Contains(args[0], "=") {
			args = args[1:]
		}
		err = &Error{args[0], exit.ExitCode(), strings.TrimSpace(cmp.Or(stderr.String(), stdout.String()))}
	}
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// HeldLock returns the lock file that made a command fail, or "".
func HeldLock(err error) string {
	failed, ok := errors.AsType[*Error](err)
	if !ok {
		return ""
	}
	_, rest, _ := strings.Cut(failed.Output, "Unable to create '")
	file, _, held := strings.Cut(rest, ".lock': File exists")
	if !held {
		return ""
	}
	return file + ".lock"
}

// List runs a command that prints names with -z.
func (r Repo) List(args ...string) ([]string, error) {
	out, err := r.Run("", args...)
	return splitNUL(out), err
}

// Do is Run for a command whose output is of no use.
func (r Repo) Do(args ...string) error {
	_, err := r.Run("", args...)
	return err
}

// Test runs a command that answers no by exiting 1.
func (r Repo) Test(args ...string) (bool, error) {
	err := r.Do(args...)
	return err == nil, unlessNo(err)
}

// Exited reports whether err is a git that ran and ended with that status.
func Exited(err error, code int) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.Code == code
}

// exitFatal is the status of a git that has given up by itself.
const exitFatal = 128

// GaveUp reports whether a git refused its input, as opposed to being killed or let down by the disk.
func GaveUp(err error) bool {
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	return Exited(err, exitFatal) && !says("No space left") && !says("quota exceeded") && !says("Input/output error")
}

// unlessNo drops the error of a command that says "no" or "none" by exiting 1.
func unlessNo(err error) error {
	if Exited(err, 1) {
		return nil
	}
	return err
}

// Version returns git's version, such as "2.39.5".
func Version() (string, error) {
	out, err := Repo{}.Run("", "version")
	return strings.TrimPrefix(out, "git version "), err
}

func splitNUL(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// JoinNUL writes names for a command that reads them with -z.
func JoinNUL(names []string) string { return strings.Join(names, "\x00") + "\x00" }

// LocalVariables are those that git sets for its hooks and aliases, or that tie
// a command to one repository. Inherited, they would turn a command on another
// checkout than the one it is run in. The person's identity and the settings in
// GIT_CONFIG_COUNT are not among them.
func LocalVariables() []string {
	return []string{
		"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX",
		"GIT_INTERNAL_SUPER_PREFIX", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
		"GIT_CONFIG", "GIT_CONFIG_PARAMETERS", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NO_REPLACE_OBJECTS",
		"GIT_REPLACE_REF_BASE", "GIT_NAMESPACE", "GIT_ATTR_SOURCE", "GIT_REFLOG_ACTION",
		"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS",
	}
}

// Environ returns this process's environment without the LocalVariables.
func Environ() []string {
	local := LocalVariables()
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(local, name)
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
