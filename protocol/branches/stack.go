package branches

import (
	"errors"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A stack is the tip of `land`'s branch, with finished tasks' commits put on it.
type stack struct {
	project       *project.Project
	repo          gitcli.Repo
	top           gitcli.Tip
	skipConflicts bool
}

// A taskCommit is one that the lander has made.
type taskCommit struct{ id, tree, parent, message string }

// add puts on a task's commit and those of the tasks below it, as far as the stack lacks them.
func (s *stack) add(head string) error {
	// One that git has collected was on a branch that the person deleted.
	entries, err := s.repo.List("rev-list", "--ignore-missing", "--reverse", "--first-parent", "--no-commit-header",
		"--encoding=UTF-8", "--grep=^Run: ", "--format=%x00%H %T %P%n%B", head, "^"+s.top.Commit, "--")
	var commits []taskCommit
	for _, entry := range entries {
		first, message, _ := strings.Cut(entry, "\n")
		if ids := strings.Fields(first); len(ids) == 3 {
			commits = append(commits, taskCommit{ids[0], ids[1], ids[2], strings.TrimSpace(message)})
		}
	}
	if len(commits) == 0 || err != nil {
		return err
	}
	last := commits[len(commits)-1]
	if commits[0].parent == s.top.Commit {
		s.top = gitcli.Tip{Commit: last.id, Tree: last.tree} // so a pull request shows them only once
		return nil
	}
	// A squash merge may have taken several at once, and a later one may have rewritten an earlier's lines.
	whole := gitcli.Change{Base: commits[0].parent, Head: head}
	if s.has(whole) {
		return nil
	}
	merged, err := s.repo.Run("", "rev-list", "--format=%B", s.top.Commit, "^"+whole.Base, "--")
	for _, c := range commits {
		if err == nil && !strings.Contains(merged, "Run: "+c.trailer("Run")) {
			err = s.pick(c)
		}
	}
	return err
}

// has reports whether applying a change changes nothing or, if its lines have been edited since, did
// so at one of the latest commits that touch them.
func (s *stack) has(c gitcli.Change) bool {
	tree, err := s.repo.Apply(c, s.top.Commit)
	conflict, conflicts := errors.AsType[*gitcli.ConflictError](err)
	if !conflicts {
		return tree == s.top.Tree
	}
	// A failure counts as no, and picking the commits then reports it.
	out, _ := s.repo.Run("", "--literal-pathspecs", "rev-list", "--max-count=100", "--no-commit-header", "--format=%H,%T",
		s.top.Commit, "^"+c.Base, "--", conflict.Files[0])
	return slices.ContainsFunc(strings.Fields(out), func(ids string) bool {
		commit, was, _ := strings.Cut(ids, ",")
		tree, _ := s.repo.Apply(c, commit)
		return tree == was
	})
}

// trailer returns the value of one of ours, which a squash merge often keeps.
func (c taskCommit) trailer(key string) string {
	line, _, _ := strings.Cut(c.message[strings.LastIndex(c.message, "\n"+key+": ")+1:], "\n")
	return strings.TrimPrefix(line, key+": ")
}

// wasMerged reports whether a commit's task has been merged, together with any follow-ups that rewrote it.
func (s *stack) wasMerged(c taskCommit) bool {
	r, _ := task.RecordOf(s.project, c.trailer("Task")) // without it, the conflict stands
	for ; r != nil; r = r.Followed() {
		if r.HasLanded() && s.has(gitcli.Change{Base: c.parent, Head: r.End.Commit}) {
			return true
		}
	}
	return false
}

func (s *stack) pick(c taskCommit) error {
	tree, err := s.repo.Apply(gitcli.Change{Base: c.parent, Head: c.id}, s.top.Commit)
	if _, conflicts := errors.AsType[*gitcli.ConflictError](err); conflicts && (s.skipConflicts || s.wasMerged(c)) {
		return nil
	}
	if err != nil || tree == s.top.Tree {
		return err
	}
	// It has not been checked in this place.
	isChecked := func(line string) bool { return strings.HasPrefix(line, "Checked: ") }
	message := strings.Join(slices.DeleteFunc(strings.Split(c.message, "\n"), isChecked), "\n")
	commit, err := s.repo.CommitTree(tree, message, s.top.Commit)
	s.top = gitcli.Tip{Commit: commit, Tree: tree}
	return err
}
