package launcher

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// willLand reports whether the settings that are about to be published have `land`.
func (l *launch) willLand() bool { return l.Parsed.Land != "" }

// checkShape refuses to add or drop `land` under work that began by the other rules.
func (l *launch) checkShape(earlier *project.Project) error {
	if earlier.Lands() == l.willLand() {
		return nil
	}
	change := "added to"
	if !l.willLand() {
		change = "taken out of"
	}
	board, err := task.Read(earlier, 0)
	if err != nil {
		return err
	}
	open := slices.ContainsFunc(board.Tasks, func(s task.Status) bool { return !s.State.Ended() })
	for _, role := range earlier.Roles {
		open = open || hasOpenMail(earlier, role)
	}
	if open {
		return cli.Failf("`land` has been %s %s, but there is open work from before.\n"+
			"Put the configuration back until that is done, or `swarmbox cancel` it; `swarmbox trace` shows it.",
			change, project.SettingsFile)
	}
	if l.hasLiveAgent() {
		return cli.Failf("`land` has been %s %s, and the running agents go by the old rules.\n"+
			"Run `swarmbox down` first.", change, project.SettingsFile)
	}
	return nil
}

// prepareLanding makes the branch that tasks land on, the folders for the roles' queues, and the
// history that the tasks' clones borrow from. What would keep each clone from being made fails here.
func (l *launch) prepareLanding() error {
	repo := gitcli.Repo{Dir: l.Root}
	if err := gitcli.CheckCanApply(); err != nil {
		return err
	}
	if err := l.findBranch(repo); err != nil {
		return err
	}
	included, err := workspace.Included(l.Root)
	if err != nil {
		return err
	}
	if err := workspace.CheckIncluded(included); err != nil {
		return err
	}
	store, err := workspace.Open(l.Root, l.Parsed)
	if err != nil {
		return err
	}
	if err := store.UpdateHistory(); err != nil {
		return err
	}
	if err := l.carryOver(); err != nil {
		return err
	}
	for _, role := range l.Roles {
		if err := os.MkdirAll(role.Path, 0o777); err != nil {
			return err
		}
	}
	return nil
}

// findBranch makes `land`'s branch if there is none. It never makes one that would hide a remote's.
func (l *launch) findBranch(repo gitcli.Repo) error {
	name := l.Parsed.Land
	ids, err := repo.IDs("refs/heads/"+name, "refs/remotes/"+name)
	switch {
	case err != nil || ids[0] != "" || ids[1] != "" && l.Parsed.Branches != "":
		return err
	case ids[1] != "":
		return cli.Failf("%s is a remote's branch, which swarmbox cannot move.\n"+
			"Add the line `branches swarm/`, or name a local branch.", name)
	case l.Parsed.Branches != "":
		return cli.Failf("There is no branch %s for tasks to start from.\nFetch it, or change `land`.", name)
	}
	if err = repo.CreateRef("refs/heads/"+name, "HEAD"); err == nil {
		l.env.Sayf("Made the branch %s from HEAD.", name)
	}
	return err
}

// nameChanges prints the settings that are about to change. They decide what
// reaches the branch, and a mere `git switch` in the root can change them.
func (l *launch) nameChanges() {
	published, err := project.ReadConfig(project.RuntimeFile(l.Root, project.SettingsFile))
	if err != nil || !l.willLand() && !l.Lands() {
		return
	}
	was, now := settingLines(published), settingLines(l.Settings)
	for _, line := range was {
		if !slices.Contains(now, line) {
			l.env.Sayf("Setting removed: %s", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(was, line) {
			l.env.Sayf("Setting added: %s", line)
		}
	}
}

func settingLines(settings []byte) (lines []string) {
	for _, line := range protocol.Lines(settings, new(protocol.Faults)) {
		if !strings.HasPrefix(line, "#") {
			lines = append(lines, protocol.Printable(line))
		}
	}
	return lines
}

// landingSummary says where finished work goes, and what it must pass.
func landingSummary(branch, prefix, check string) string {
	if prefix != "" {
		branch = fmt.Sprintf("branches of their own, %sNAME, from %s,", prefix, branch)
	}
	if check == "" {
		return fmt.Sprintf("Tasks land on %s unchecked: add a `check COMMAND` line to %s.",
			branch, setup.ConfigPath("", project.SettingsFile))
	}
	return fmt.Sprintf("Tasks land on %s once this passes: %s", branch, protocol.Printable(check))
}
