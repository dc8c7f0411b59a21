// Package gitcli makes typed calls to the system's git. It knows objects,
// branches and worktrees, and nothing of handoffs.
package gitcli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// A Repo is the repository that git finds from Dir.
type Repo struct{ Dir string }

// An Error is a git command that ran and failed.
type Error struct {
	Command string
	Code    int
	Output  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("git %s: %s", e.Command, cmp.Or(e.Output, fmt.Sprint("exit status ", e.Code)))
}

// run returns what git prints, without the final newline.
func (r Repo) run(stdin string, args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	var stdout, stderr bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.Dir, &stdout, &stderr
	if stdin != "" {
		cmd.Stdin = strings.NewReader(stdin)
	}
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		for strings.HasPrefix(args[0], "-") && len(args) > 1 || strings.Contains(args[0], "=") {
			args = args[1:]
		}
		err = &Error{args[0], exit.ExitCode(), strings.TrimSpace(cmp.Or(stderr.String(), stdout.String()))}
	}
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

func (r Repo) do(args ...string) error {
	_, err := r.run("", args...)
	return err
}

// test runs a command that answers no by exiting 1.
func (r Repo) test(args ...string) (bool, error) {
	err := r.do(args...)
	if failed, ok := errors.AsType[*Error](err); ok && failed.Code == 1 {
		return false, nil
	}
	return err == nil, err
}

// Version returns git's version, such as "2.39.5".
func Version() (string, error) {
	out, err := Repo{}.run("", "version")
	return strings.TrimPrefix(out, "git version "), err
}

func splitNUL(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
