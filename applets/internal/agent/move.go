package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
)

// A move puts a role's worktree at the commit of a hop. It saves what is there, records that
// it is leaving, changes the files, and records that it has arrived. If it is killed halfway,
// the files are a mixture of two hops. The next move backs that up too, but brings it back for
// neither.
type move struct {
	*Agent
	q       *queue.Queue
	to      hop
	sent    string // a commit that has been handed on
	strayed bool   // the agent has been at work on the hop already, in the wrong place

	tree *checkout.Worktree
	from placement
}

// putDown is a hop's unfinished work.
type putDown struct {
	checkout.Snapshot
	Start string `json:"start"`
}

func (h hop) memo() string { return rolestate.PutDownMemo(h.Task, h.Run, h.Head, h.Base) }

func (m *move) memos() rolestate.Files { return rolestate.Of(m.q, m.Role.Name) }

// tryOrWarn makes the move. If git fails, it warns and notes where the worktree was left, so
// that the queue can go on; handing on is then refused.
func (m *move) tryOrWarn() error {
	failure := m.run()
	if failure == nil {
		return nil
	}
	if m.to == (hop{}) {
		m.Env.Warnf("the worktree cannot go to the tip of %s: %v", m.Settings.Land, m.ExplainGit(failure))
	} else {
		m.Env.Warnf("the worktree is not ready for this task, so nothing can be handed on: %v\n%s",
			m.ExplainGit(failure), placeAdvice)
	}
	p, err := m.placement(m.q)
	if err != nil || m.strayed {
		return err
	}
	p.Sent = cmp.Or(m.sent, p.Sent)
	p.Strays = ""
	p.Missed = m.whereLeft()
	return m.memos().Remember(placementMemo, p)
}

// whereLeft returns HEAD. It works without git too, since a detached HEAD is a file that holds
// the id.
func (m *move) whereLeft() string {
	data, _ := project.ReadConfig(filepath.Join(project.GitLink(m.Role.Path), "HEAD"))
	if head := strings.TrimSpace(string(data)); protocol.IsCommitID(head) {
		return head
	}
	head, _ := m.head() // or else it is not known
	return head
}

func (m *move) run() (err error) {
	if m.from, err = m.placement(m.q); err != nil || m.from.holds(m.to) {
		return err
	}
	if err := m.Project.CheckLink(m.Role.Path); err != nil {
		return err
	}
	// Above all, this must never be the person's checkout.
	gitDir := project.GitLink(m.Role.Path)
	if gitDir == "" || m.Role.Path == m.Project.Root {
		return fmt.Errorf("%s is not a git worktree of the role's own", m.Role.Path)
	}
	if m.tree, err = checkout.OpenWorktree(m.repo(), gitDir); err != nil {
		return err
	}
	defer m.tree.Close()
	return m.steps()
}

// steps makes the move, once no other process can.
func (m *move) steps() (err error) {
	if m.from, err = m.placement(m.q); err != nil || m.from.holds(m.to) {
		return err
	}
	target, err := m.target()
	if err != nil {
		return err
	}
	contents, err := m.tree.Look()
	if err != nil {
		return err
	}
	leaving := cmp.Or(m.from.Leaving, &m.from.hop)
	if err := m.leave(contents, target, *leaving); err != nil {
		return err
	}
	if err := m.repo().WithoutHooks().UpdateSubmodules(); err != nil {
		m.Env.Warnf("a submodule cannot follow, so do not commit its pin: %v", err)
	}
	// What only the last task ignored must not end up in this one's commits.
	isOurs := func(file string) bool { return project.Inside(m.inTree(file), m.inTree(project.RuntimeDir)) }
	if !contents.Clean() || m.from.Leaving != nil || len(slices.DeleteFunc(contents.Ignored, isOurs)) > 0 ||
		project.Exists(filepath.Join(project.GitLink(m.Role.Path), "modules")) {
		strays, err := m.tree.Untracked()
		if err := cmp.Or(err, m.shelve(*leaving, slices.DeleteFunc(strays, isOurs))); err != nil {
			return err
		}
	}
	if err := cmp.Or(m.unshelve(), m.tree.Reopen(target.Snapshot)); err != nil {
		return err
	}
	if m.from.Strays != "" && m.strayed {
		m.Env.Notef("The worktree has only now been made ready. This brings back what you did in it meanwhile:\n"+
			"  git diff-tree -p --binary %s | git apply --3way", m.from.Strays)
	}
	if err := m.tree.Done(); err != nil {
		return err
	}
	if err := m.memos().Remember(placementMemo, placement{hop: m.to, Start: target.Start}); err != nil {
		return err
	}
	return m.memos().Remember(m.to.memo(), nil)
}

// target returns the hop's unfinished work, if that was put down, or else the commit where the
// hop begins.
func (m *move) target() (t putDown, err error) {
	if err := m.memos().Recall(m.to.memo(), &t); err != nil {
		return t, err
	}
	if _, err := m.repo().Commit(t.Commit()); !errors.Is(err, gitcli.ErrMissing) {
		return t, err
	}
	start := cmp.Or(m.to.Head, "refs/heads/"+m.Settings.Land)
	commit, err := m.repo().Commit(start)
	if err != nil {
		return t, fmt.Errorf("cannot find %s: %w", protocol.Printable(start), err)
	}
	return putDown{checkout.Snapshot{Head: commit}, commit}, nil
}

// leave saves the worktree's contents, and replaces them with the target's.
func (m *move) leave(contents checkout.Contents, target putDown, leaving hop) (err error) {
	saved := checkout.Snapshot{Head: contents.Head}
	if !contents.Clean() {
		if saved, err = m.tree.Save(contents, target.Commit()); err != nil {
			return err
		}
	}
	if err := m.putDown(saved); err != nil {
		return err
	}
	if contents.IsAt(target.Snapshot) && contents.Nested == nil {
		return nil
	}
	onItsWay := m.from
	onItsWay.hop = m.to
	onItsWay.Leaving = &leaving
	onItsWay.Sent = saved.Head // which is safe by now
	if err := m.memos().Remember(placementMemo, onItsWay); err != nil {
		return err
	}
	if err := m.shelve(leaving, contents.Nested); err != nil {
		return err
	}
	if contents.Clean() {
		err := m.tree.Switch(target.Commit())
		if _, inTheWay := errors.AsType[*gitcli.Error](err); !inTheWay {
			return err
		}
		if saved, err = m.tree.Save(contents, target.Commit()); err != nil {
			return err
		}
		if err := m.backUp(saved.Commit()); err != nil {
			return err
		}
	}
	return m.tree.Force(contents, target.Snapshot)
}

// putDown backs up a snapshot unless its commit is safe already, and remembers unfinished
// work for when its hop comes back.
func (m *move) putDown(saved checkout.Snapshot) error {
	from, commit := m.from, saved.Commit()
	sent := cmp.Or(m.sent, from.Sent)
	safe := commit == "" || commit == from.Start || commit == sent
	if !safe && saved.Files == "" && from.Start == "" {
		safe, _ = m.repo().Contains("refs/heads/"+m.Settings.Land, commit) // a new worktree
	}
	if !safe {
		if err := m.backUp(commit); err != nil {
			return err
		}
		if m.strayed && (from.Leaving == nil || from.Missed != "") {
			since := cmp.Or(from.Missed, sent, from.Start, saved.Head)
			m.from.Strays = protocol.Short(since) + " " + protocol.Short(commit)
		}
	}
	switch {
	case from.hop == (hop{}) || from.Leaving != nil:
		return nil
	case safe || sent != "":
		return m.memos().Remember(from.memo(), nil)
	case from.Missed != "" && from.Missed != saved.Head && m.strayed:
		saved = checkout.Snapshot{Head: from.Missed} // the rest is another task's
	}
	return m.memos().Remember(from.memo(), putDown{saved, from.Start})
}

func (m *move) backUp(commit string) error {
	if err := m.syncCommit(commit); err != nil {
		return err
	}
	ref := m.Role.BackupRef(commit)
	shared, err := m.tree.Keep(ref, commit)
	if err == nil && !shared {
		err = cmp.Or(m.q.Dir.Touch(path.Join(rolestate.BackupsDir, commit)), m.q.Dir.Sync(rolestate.BackupsDir))
	}
	if err == nil {
		m.Env.Notef("What the worktree held is saved as %s.", ref)
	}
	return err
}

// syncCommit makes work survive a power cut, before the worktree's files give way to another task's.
func (a *Agent) syncCommit(commit string) error {
	common := filepath.Dir(filepath.Dir(project.GitLink(a.Role.Path)))
	return checkout.SyncObjects(a.repo(), common, commit, "refs/heads/"+a.Settings.Land)
}
