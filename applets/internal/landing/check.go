package landing

import (
	"context"
	"errors"
	"fmt"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A checker runs each check in a clone of its own.
type checker struct {
	config.Settings
	proj   *project.Project
	tried  bool                  // a check has come to a verdict
	passed map[string]task.Check // by tree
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
	err = c.execute(ctx, &check, workspace.Want{Run: log.file.Name(), Head: commit, Base: tip}, log)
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

// execute fills in a check's failure, and the command that failed.
func (c *checker) execute(ctx context.Context, check *task.Check, want workspace.Want, log *checkLog) error {
	store, err := workspace.Open(c.proj.Root, c.Settings)
	if err != nil {
		return err
	}
	mark := process.CheckMark(c.proj.Root)
	if !c.tried {
		process.EndCommands(mark) // what a killed lander's check has left
	}
	folder, err := store.Throwaway(ctx, "the check")
	if err != nil {
		return err
	}
	defer folder.Close()
	defer folder.Remove()           // or else the next check replaces it
	defer process.EndCommands(mark) // no later check may find a server that this one has left
	if err := folder.Ready(want); err != nil {
		return err
	}
	if folder.Trouble != nil {
		fmt.Fprintln(log, folder.Trouble)
		check.Failure = "could not be given its files"
		return nil
	}
	run := setup.InClone{Project: c.proj, Settings: c.Settings, Folder: folder, Mark: mark, Output: log}
	if c.Setup != "" {
		if check.Failure, err = run.Setup(ctx); check.Failure != "" || err != nil {
			check.Command = c.Setup
			return err
		}
	}
	if check.Failure, err = run.Check(ctx); check.Failure != "" || err != nil {
		return err
	}
	return folder.Keep()
}
