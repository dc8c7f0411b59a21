package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// InClone runs the project's own commands in a task's folder, or in the check's.
type InClone struct {
	Project  *project.Project
	Settings config.Settings
	Folder   *workspace.Folder
	Mark     string // a process.CommandMark
	Output   io.Writer
}

// Setup runs the setting `setup`. If that fails, failure says how. An error means no verdict.
func (c InClone) Setup(ctx context.Context) (failure string, err error) {
	return c.run(ctx, c.Settings.Setup)
}

// Check is Setup for the setting `check`.
func (c InClone) Check(ctx context.Context) (failure string, err error) {
	return c.run(ctx, c.Settings.Check)
}

func (c InClone) run(ctx context.Context, command string) (failure string, err error) {
	policy, err := c.Policy()
	if err != nil {
		return "", err
	}
	lifeline, ours, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer ours.Close()
	defer lifeline.Close()
	cmd := exec.Command("/bin/sh", "-c", tether, "sh", "sh", "-c", command)
	cmd.Dir, cmd.Env = c.Folder.Dir, []string{"PWD=" + c.Folder.Dir}
	if policy == nil {
		cmd.Env = append(Unmarked(gitcli.Environ()), cmd.Env...)
	}
	cmd.Stdout, cmd.Stderr = c.Output, c.Output
	cmd.ExtraFiles = []*os.File{lifeline}

	limited, cancel := process.Limit(ctx, c.Settings.Timeout)
	defer cancel()
	var status syscall.WaitStatus
	_, err = policy.Run(cmd, func() (err error) {
		status, err = process.RunMarked(limited, cmd, c.Mark)
		return err
	})
	switch {
	case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("was ended after %v, the timeout", c.Settings.Timeout.Round(time.Millisecond)), nil
	case err != nil:
		return "", err
	case status.Signaled():
		return fmt.Sprintf("was ended by a signal (%v)", status.Signal()), nil
	case status.ExitStatus() != 0:
		return fmt.Sprint("exited ", status.ExitStatus()), nil
	}
	return "", nil
}

// tether runs its arguments, and kills its process group if the pipe on descriptor 3
// closes. A command that outlived its killed caller would write into the next one's files.
const tether = `{ read -r _ <&3; kill -KILL 0; } & "$@" 3<&-; status=$?; exec 2>&-; kill $!; wait $!; exit $status`

// Secrets returns the keys in our environment, and the values that `allow env` names.
func Secrets(settings config.Settings) (secrets protocol.Secrets) {
	names := append([]string{"*_API_KEY", "*_TOKEN", "*_TOKEN_BEDROCK"}, settings.Allow.Env...)
	for _, variable := range sandbox.Matching(os.Environ(), names...) {
		if _, value, _ := strings.Cut(variable, "="); len(value) >= protocol.ShortestSecret && settings.Land != "" {
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// Unmarked drops a worker's mark from the variables of its command. `down` then ends the worker
// first, which does not take the end of its command for a failure.
func Unmarked(variables []string) []string {
	return slices.DeleteFunc(variables, func(v string) bool { return strings.HasPrefix(v, process.WorkerVariable+"=") })
}
