package landing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A checker runs the check in a worktree of its own.
type checker struct {
	config.Settings
	proj     *project.Project
	worktree checkout.Scratch
	tried    bool                  // a check has come to a verdict
	passed   map[string]task.Check // by tree
}

func newChecker(proj *project.Project, settings config.Settings, mover *checkout.Mover) checker {
	// Two projects may share a repository, and a copy of one must not use the original's.
	dir := filepath.Join(proj.Root, project.WorktreesDir, "landing-"+protocol.Digest(proj.Root)[:8])
	process.EndCommands(process.CheckMark(proj.Root)) // what a killed lander's check has left
	return checker{Settings: settings, proj: proj, worktree: mover.Scratch(dir), passed: map[string]task.Check{}}
}

// discard has the next check start in a new worktree.
func (c *checker) discard() {
	_ = c.worktree.Remove() // or else what is left of it serves
}

// run checks a commit on the tip. An error means that there is no verdict.
func (c *checker) run(ctx context.Context, tip, commit, tree string) (task.Check, error) {
	if passed, ok := c.passed[tree]; ok || c.Check == "" {
		return passed, nil
	}
	log, err := newLog(c.proj.Root)
	if err != nil {
		return task.Check{}, err
	}
	check := task.Check{Command: c.Check, Log: log.file.Name()}
	check.Failure, err = c.execute(ctx, tip, commit, log)
	if err := errors.Join(err, log.close()); err != nil {
		return check, err
	}
	c.tried = true
	if check.Failure != "" {
		check.Tail = log.tail()
		return check, nil
	}
	if len(c.passed) >= 100 {
		clear(c.passed)
	}
	c.passed[tree] = check
	return check, nil
}

func (c *checker) execute(ctx context.Context, tip, commit string, log *checkLog) (failure string, err error) {
	var args []string
	// A second failure, in a new worktree, is the commit's fault.
	for try := 1; ; try++ {
		if err := c.setUp(ctx, tip, log); err != nil {
			return "", fmt.Errorf("%w (see %s)", err, log.file.Name())
		}
		if args, err = setup.Confine(c.proj, c.Settings, c.worktree.Dir, "sh", "-c", c.Check); err != nil {
			return "", err
		}
		err := c.place(commit)
		if err == nil {
			break
		}
		c.discard()
		if try == 2 {
			fmt.Fprintln(log, err)
			return "could not be given its files", nil
		}
	}
	lifeline, ours, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer ours.Close()
	defer lifeline.Close()
	cmd := exec.Command("sh", append([]string{"-c", tether, "sh"}, args...)...)
	cmd.Dir = c.worktree.Dir
	cmd.Env = gitcli.Environ()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{lifeline}
	limited, cancel := process.Limit(ctx, c.Timeout)
	defer cancel()
	status, err := process.RunMarked(limited, cmd, process.CheckMark(c.proj.Root))
	switch {
	case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("was ended after %v, the timeout", c.Timeout.Round(time.Millisecond)), nil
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
// closes. A check that outlived a killed lander would write into the next one's files.
const tether = `{ read -r _ <&3; kill -KILL 0; } & "$@" 3<&-; status=$?; exec 2>&-; kill $!; wait $!; exit $status`

// setUp makes the worktree anew, at the tip, unless it is ready. So `setup`, which
// has no sandbox, meets nothing that a task or a check has left there.
func (c *checker) setUp(ctx context.Context, tip string, log io.Writer) error {
	if setup.IsReady(c.worktree.Dir, c.Setup) {
		return nil
	}
	if err := c.worktree.Create(tip); err != nil {
		return err
	}
	ctx, cancel := process.Limit(ctx, c.Timeout)
	defer cancel()
	return setup.ReadyWorktree(ctx, c.proj.Root, gitcli.Repo{Dir: c.worktree.Dir}.WithoutHooks(), c.Setup, log)
}

func (c *checker) place(commit string) error {
	sandbox, err := setup.ConfineGit(c.proj, c.Settings, c.worktree.Dir)
	if err != nil {
		return err
	}
	if err := c.worktree.Reset(commit, sandbox); err != nil {
		return err
	}
	return gitcli.Repo{Dir: c.worktree.Dir, Sandbox: sandbox}.WithoutHooks().UpdateSubmodules()
}
