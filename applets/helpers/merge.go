package helpers

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// Merge is merge_and_process.
func Merge(env *cli.Env) error {
	operands, err := env.Flags().Operands(2, 2)
	if err != nil {
		return err
	}
	sender, commit := protocol.Printable(operands[0]), strings.ToLower(operands[1])
	if len(commit) < 4 || strings.Trim(commit, "0123456789abcdef") != "" {
		return cli.Usagef("%s is not a commit's id; copy the line from the PAYLOAD", protocol.Quote(operands[1]))
	}
	a, err := agent.Identify(env, "Unknown role")
	if err != nil {
		return err
	}
	if a.Settings.Land != "" && a.Dir == a.Project.Root {
		return cli.Failf("Nothing was merged: you have no folder to merge in.\nRun ready_for_next.sh.")
	}
	m := &merge{Agent: a, repo: gitcli.Repo{Dir: a.Dir}, sender: sender, commit: commit}
	if err := m.run(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "MERGED: %s %s\n", sender, commit)
	return err
}

// signature ends the message of our merges, and tells an open one from a person's.
const signature = "by merge_and_process."

// A merge brings a commit, given by the start of its id, into a role's worktree.
type merge struct {
	*agent.Agent
	repo           gitcli.Repo
	sender, commit string
}

func (m *merge) run() error {
	id, err := m.resolve()
	if err != nil {
		return err
	}
	branch, err := m.repo.Branch()
	if err != nil {
		return err
	}
	if named, known := setup.RecordedBranch(m.Dir); m.inRoot() && known && named != branch {
		// A rebase or a bisect detaches HEAD, and is then the true cause.
		if err := m.repo.CheckIdle(); err != nil && branch == "" {
			return m.explain(err)
		}
		return m.wrongBranch(named, branch)
	}
	// git's own subject, which the hooks that check messages let pass.
	subject := fmt.Sprintf("Merge commit '%s' into %s", m.commit, cmp.Or(branch, "HEAD"))
	before := ""
	if m.inRoot() {
		before, _ = m.repo.Commit("HEAD") // the merge fails without one
	}
	err = checkout.Merge(m.repo, id, subject+"\n\nFrom "+m.sender+", "+signature)
	// Also beside a conflict: `git add -A` would move the pin of one that stayed behind back.
	if _, open := errors.AsType[*gitcli.UnfinishedError](err); open || err == nil {
		if err := m.repo.UpdateSubmodulesSince(before); err != nil {
			return m.askPerson(fmt.Errorf("a submodule cannot follow the merge (%w)", err),
				"Mend that, and run `git submodule update --init --recursive` there")
		}
	}
	if err != nil {
		return m.explain(err)
	}
	m.report("")
	return nil
}

func (m *merge) inRoot() bool { return m.Dir == m.Project.Root }

// resolve returns the commit's full id.
func (m *merge) resolve() (string, error) {
	if err := m.Project.CheckLink(m.Dir); err != nil {
		return "", err
	}
	// git would walk up, and merge into the branch of whatever checkout is above.
	if !project.HasCheckout(m.Dir) {
		return "", cli.Failf("Cannot merge: %s is not a git worktree.\nSee `swarmbox doctor`.", m.Dir)
	}
	object, err := m.repo.ByPrefix(m.commit)
	switch {
	case gitcli.NamesNoObject(err):
		return "", cli.Failf("Cannot merge %s: it is %v.\n"+
			"Copy the line from the PAYLOAD. If you did, run: done_with_current.sh --fail 'unknown commit'",
			m.commit, err)
	case err != nil:
		return "", m.ExplainGit(err)
	case object.Type != "commit":
		return "", cli.Failf("Cannot merge %s: it is a %s, not a commit.\nCopy the line from the PAYLOAD.",
			m.commit, object.Type)
	}
	return object.ID, nil
}

// explain gives the step that mends a failed merge to whoever can take it. An
// agent answers for its own worktree, but what is in the root may be the person's.
func (m *merge) explain(err error) error {
	if open, ok := errors.AsType[*gitcli.UnfinishedError](err); ok {
		return m.explainUnfinished(open)
	}
	if files, ok := errors.AsType[*checkout.InTheWayError](err); ok {
		switch {
		case len(files.Ignored) > 0:
			return m.askPerson(err, "Move those files away")
		case m.inRoot():
			return m.askPerson(err, "Commit them, or put them aside with `"+stashCommand(files.Uncommitted)+"`")
		}
		return m.askAgent("Nothing was merged or discarded: %v.\n`git add` and `git commit` them, and %s.",
			err, m.again())
	}
	if locked, ok := errors.AsType[*gitcli.LockedError](err); ok {
		return m.askPerson(err, "Let that git end or, if none runs, remove "+locked.File)
	}
	if failed, ok := errors.AsType[*gitcli.CommitError](err); ok {
		if failed.Signing {
			return m.askPerson(err, "Mend the signing, or run `git config commit.gpgSign false`")
		}
		return m.askPerson(err, "Set both with `git config`")
	}
	switch {
	case errors.Is(err, checkout.ErrBadSignature):
		return m.askPerson(err, "If you trust it, run `git config merge.verifySignatures false`")
	case errors.Is(err, gitcli.ErrUnrelated):
		return m.askAgent("Cannot merge %s: %v.\nRun: done_with_current.sh --fail 'unrelated commit'", m.commit, err)
	}
	return m.askPerson(err, "Mend that")
}

// stashCommand names the files, since a bare `git stash -u` would also take a
// swarmforge/ folder that is not committed.
func stashCommand(files []string) string {
	command := "git stash push -u --"
	for _, file := range files[:min(len(files), 10)] {
		command += " " + config.ShellWord(file)
	}
	return command
}

func (m *merge) explainUnfinished(open *gitcli.UnfinishedError) error {
	ours := open.Command == "merge" && strings.Contains(open.Message, signature)
	switch {
	case !ours && m.inRoot():
		return m.askPerson(open, "Finish that, or run `"+open.Abort()+"`")
	case open.Command != "merge":
		return m.askAgent("Nothing was merged: in %s, %v.\nFinish that or run `%s`, and %s.",
			m.Dir, open, open.Abort(), m.again())
	case len(open.Conflicts) > 0:
		return m.askAgent("MERGE_CONFLICT: these files in %s have conflicts:\n- %s\n"+
			"The merge is left open. Mend each file, `git add` it, `git commit --no-edit`, and %s.",
			m.Dir, strings.Join(open.Conflicts, "\n- "), m.again())
	}
	// The agent may be back because it could not commit.
	if _, err := m.repo.CommitTree("HEAD^{tree}", "Try to commit"); err != nil {
		return m.explain(err)
	}
	return m.askAgent("A merge is still open in %s.\nFinish it with `git commit --no-edit`, and %s.",
		m.Dir, m.again())
}

func (m *merge) wrongBranch(named, current string) error {
	const detached = "a detached HEAD"
	cause := fmt.Errorf("the swarm was started on %s, and the checkout is now on %s",
		cmp.Or(named, detached), cmp.Or(current, detached))
	remedy := "Run `swarmbox up` or `swarmbox prepare` to merge there from now on"
	if named != "" {
		remedy += ", or go back with `git checkout " + config.ShellWord(named) + "`"
	}
	return m.askPerson(cause, remedy)
}

func (m *merge) again() string {
	return "run `merge_and_process " + m.sender + " " + m.commit + "` again"
}

// askAgent fails with a step for the agent, so that no person is needed any more.
func (m *merge) askAgent(format string, args ...any) error {
	m.report("")
	return cli.Failf(format, args...)
}

// askPerson shows the person a cause and its remedy, and tells the agent to wait.
func (m *merge) askPerson(cause error, remedy string) error {
	m.report(fmt.Sprintf("cannot merge %s in %s: %v. %s.", m.commit, m.Dir, cause, remedy))
	return cli.Failf("MERGE_BLOCKED: in %s, %v.\n"+
		"Nothing was discarded. Only a person may clear this, and `swarmbox status` tells them how.\n"+
		"Change nothing, and do not complete the work: stop and wait. When you are woken or told to go on, %s.",
		m.Dir, cause, m.again())
}

// report records what blocks the role, or for "" that nothing does.
func (m *merge) report(cause string) {
	if q, err := queue.Create(m.Project, m.Role.Path); err == nil {
		_ = q.ReportBlocked(m.Role.Name, cause) // the agent is told all the same
		q.Close()
	}
}
