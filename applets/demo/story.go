package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/launcher"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

const timeout = time.Minute

func (d *demo) team(ctx context.Context) error {
	d.env.Sayf("1. A team, as in SwarmForge. Scripted agents live in tmux panes: planner -> builder -> reviewer.\n" +
		"Each is woken by its mail, merges the commit into its own git worktree, and hands its work on.\n")
	_, err := d.play(ctx, [][]string{
		{"init", launcher.DemoPack, "--shared"},
		{"up"},
		{"send", "--task", "login", "--message", "Add a login."},
	})
	return err
}

func (d *demo) night(ctx context.Context) error {
	d.env.Sayf("2. A night. The same agents work through a backlog, with no panes, each task in a clone of its own.\n" +
		"A task lands on the branch once the check has passed. Here the check is that no TODO is left.\n")
	// The words in brackets tell the scripted agents how to go wrong.
	tasks, err := d.play(ctx, [][]string{
		{"init", launcher.DemoPack},
		{"up"},
		{"send", "--task", "login", "--message", "Add a login."},
		{"send", "--task", "search", "--message", "Add a search (sloppy)."},
		{"send", "--task", "rewrite", "--message", "Rewrite it all (hopeless)."},
		{"send", "--task", "export", "--message", "Add an export (unclear)."},
	})
	if err != nil {
		return err
	}
	if err := d.verify(tasks); err != nil {
		return err
	}
	page, err := d.swarmbox("tasks")
	d.env.Sayf("%s", page)
	return err
}

// play runs some commands. Then it tells what happens to the tasks, and answers questions, until all have ended.
func (d *demo) play(ctx context.Context, commands [][]string) ([]task.Status, error) {
	for _, command := range commands {
		if _, err := d.swarmbox(command...); err != nil || ctx.Err() != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
	}
	proj, err := project.Load(d.root)
	if err != nil {
		return nil, err
	}
	told := map[string]int{}
	for deadline := time.Now().Add(timeout); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		board, err := task.Read(proj, task.All)
		if err != nil {
			return nil, err
		}
		for _, s := range board.Tasks {
			for events := eventsOf(s); told[s.Name] < len(events); told[s.Name]++ {
				d.env.Sayf("%6s  %-7s  %s", cli.Age(time.Since(d.began)), s.Name, events[told[s.Name]])
			}
			if s.State == task.Held {
				if _, err := d.swarmbox("answer", s.Name, "As CSV."); err != nil {
					return nil, err
				}
			}
		}
		if !slices.ContainsFunc(board.Tasks, func(s task.Status) bool { return !s.State.Ended() }) {
			return board.Tasks, nil
		}
		if time.Now().After(deadline) {
			_, stalls := d.swarmbox("status")
			return nil, errors.Join(fmt.Errorf("the swarm has not finished after %v", timeout), stalls)
		}
	}
	return nil, ctx.Err()
}

func eventsOf(s task.Status) (events []string) {
	for _, step := range s.Steps {
		// The last line of a failed check's note is the check's own.
		note := step.Note[strings.LastIndex(step.Note, "\n")+1:]
		if step.Action != protocol.Start {
			events = append(events, step.Summary()+": "+note)
		}
	}
	switch s.State {
	case task.Finished:
		return append(events, "FINISHED as "+protocol.Short(s.Commit))
	case task.Failed:
		return append(events, "FAILED: "+s.Cause)
	}
	return events
}

// verify asks git, and not the swarm, what is on the branch.
func (d *demo) verify(tasks []task.Status) error {
	repo := gitcli.Repo{Dir: d.root}
	for _, s := range tasks {
		landed, err := repo.Contains("HEAD", s.Commit)
		files, errFiles := repo.Tracked(s.Name + ".txt")
		if err := cmp.Or(err, errFiles); err != nil {
			return err
		}
		if wanted := s.Name != "rewrite"; landed != wanted || (len(files) > 0) != wanted {
			return fmt.Errorf("task %s is %s, and the branch is not as it should be", s.Name, s.State)
		}
	}
	d.env.Sayf("\nChecked with git: the branch has login, search and export, and nothing of rewrite.\n")
	return nil
}
