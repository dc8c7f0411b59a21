package gitcli

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// RefDates returns the refs in a folder of refs, with when each one's commit was made.
func (r Repo) RefDates(prefix string) (map[string]time.Time, error) {
	out, err := r.Run("", "for-each-ref", "--format=%(refname) %(committerdate:unix)", prefix)
	dates := map[string]time.Time{}
	for line := range strings.Lines(out) {
		ref, date, _ := strings.Cut(strings.TrimSpace(line), " ")
		seconds, _ := strconv.ParseInt(date, 10, 64) // what is no commit has none
		dates[ref] = time.Unix(seconds, 0)
	}
	return dates, err
}

// DeleteRefs deletes all of some refs, or none.
func (r Repo) DeleteRefs(refs []string) error {
	if len(refs) == 0 {
		return nil
	}
	_, err := r.Run("delete "+strings.Join(refs, "\ndelete ")+"\n", "update-ref", "--no-deref", "--stdin")
	return err
}

// A Tip is where a branch stands.
type Tip struct {
	Commit, Tree string
	Checkout     string // the worktree that has it out, or ""
}

// Tip takes a local branch or else a remote's, and fails with ErrMissing if there is neither.
func (r Repo) Tip(branch string) (Tip, error) {
	local, remote := "refs/heads/"+branch, "refs/remotes/"+branch
	const format = "--format=%(refname)%00%(objectname)%00%(tree)%00%(HEAD)%00%(worktreepath)"
	out, err := r.Run("", "for-each-ref", "--count=1", format, local, remote)
	if err != nil {
		return Tip{}, err
	}
	fields := strings.Split(out, "\x00")
	if fields[0] != local && fields[0] != remote {
		return Tip{}, ErrMissing
	}
	tip := Tip{Commit: fields[1], Tree: fields[2]}
	switch here, worktree := fields[3] == "*", fields[4]; {
	case here:
		tip.Checkout = r.Dir
	case worktree != "" && exists(filepath.Join(worktree, ".git")):
		tip.Checkout = worktree
	}
	return tip, nil
}

// Branch returns the current branch, or "" if HEAD is detached.
func (r Repo) Branch() (string, error) { return r.Run("", "branch", "--show-current") }

// Branches returns the commit of every local branch, by name.
func (r Repo) Branches() (map[string]string, error) {
	out, err := r.Run("", "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
	tips := map[string]string{}
	for line := range strings.Lines(out) {
		name, commit, _ := strings.Cut(strings.TrimSpace(line), " ")
		tips[name] = commit
	}
	return tips, err
}

// SetRef points a ref, given in full, at a commit. A power cut cannot leave it empty.
func (r Repo) SetRef(ref, commit string) error { return r.SetRefs(map[string]string{ref: commit}) }

// SetRefs is SetRef for several refs.
func (r Repo) SetRefs(commits map[string]string) error {
	updates := ""
	for ref, commit := range commits {
		updates += "update " + ref + " " + commit + "\n"
	}
	_, err := r.WithoutHooks().Run(updates, "-c", "core.fsync=reference", "update-ref", "--stdin")
	// Only we write these refs, so a lock that stays is that of a git which was killed.
	locked, ok := errors.AsType[*LockedError](err)
	if ok && strings.Contains(locked.File, "/refs/swarmbox/") && os.Remove(locked.File) == nil {
		return r.SetRefs(commits)
	}
	return err
}

// CreateRef is SetRef for a ref that must not exist yet.
func (r Repo) CreateRef(ref, revision string) error {
	return r.WithoutHooks().Do("update-ref", ref, revision, "")
}

// Stashed reports whether the latest stash took an untracked or ignored file.
func (r Repo) Stashed(path string) bool {
	_, err := r.Lookup("refs/stash^3:" + path)
	return err == nil
}
