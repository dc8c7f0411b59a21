// Package checkout changes the files of a checkout, whose top folder a Repo's Dir must be:
// by a merge, by putting one piece of work down for another, or by moving its branch.
//
// No call loses a file whose content git does not hold, and none runs a commit's or a
// merge's hooks. Merges are made of git's plumbing: `git merge` obeys settings that drop
// one side, overwrites ignored files, and recovers from a failure by a hard reset.
package checkout

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
)

// FastForward moves HEAD on to a commit that contains it. If it fails, as with an
// UnfinishedError, an InTheWayError or a LockedError, all is as it was.
func FastForward(r gitcli.Repo, commit string) error {
	head, err := idleHead(r)
	if err != nil {
		return err
	}
	ahead, err := r.Contains(commit, head)
	if err != nil {
		return err
	}
	if !ahead {
		return ErrDiverged
	}
	return fastForward(r, head, commit)
}

// ErrDiverged means that HEAD has commits that the target of a fast-forward lacks.
var ErrDiverged = errors.New("HEAD has commits that the other lacks")

func idleHead(r gitcli.Repo) (string, error) {
	if err := r.CheckIdle(); err != nil {
		return "", err
	}
	return r.Commit("HEAD")
}

func fastForward(r gitcli.Repo, head, commit string) error {
	u, err := planMove(r, head, commit)
	if err != nil {
		return err
	}
	if err := u.apply(readTree(head, commit)...); err != nil {
		return err
	}
	return moveHead(r, head, commit, "swarmbox: fast-forward")
}

// moveHead follows the files to a commit, unless HEAD has moved meanwhile. If it
// cannot, it takes the files back.
func moveHead(r gitcli.Repo, from, to, reason string) error {
	if err := r.Do("update-ref", "-m", reason, "HEAD", to, from); err != nil {
		return errors.Join(err, takeFilesBack(r, to))
	}
	return nil
}

func takeFilesBack(r gitcli.Repo, from string) error { return r.Do(readTree(from, "HEAD")...) }

// Merge brings a commit, given by its full id, into HEAD. On a conflict the merge
// stays open, and the error is an UnfinishedError with this message. After any
// other error, such as FastForward's or a CommitError, all is as it was.
func Merge(r gitcli.Repo, commit, message string) error {
	head, err := idleHead(r)
	if err != nil {
		return err
	}
	out, err := r.Run("", "merge-base", "--all", head, commit)
	if gitcli.Exited(err, 1) {
		return gitcli.ErrUnrelated
	}
	bases := strings.Fields(out)
	if err != nil || slices.Contains(bases, commit) {
		return err
	}
	if r.Enabled("merge.verifySignatures") && r.Do("-c", "gpg.minTrustLevel=marginal", "verify-commit", commit) != nil {
		return ErrBadSignature
	}
	if slices.Contains(bases, head) {
		return fastForward(r, head, commit)
	}
	err = mergeFiles(r, bases, head, commit)
	if gitcli.Exited(err, gitcli.ExitConflict) {
		return leaveOpen(r, commit, message)
	}
	if err != nil {
		return err
	}
	tree, err := r.Run("", "write-tree")
	if err != nil {
		// The index is locked, so the files cannot go back. `git commit` will do.
		return leaveOpen(r, commit, message)
	}
	merged, err := r.CommitTree(tree, message, head, commit)
	if err != nil {
		return errors.Join(err, takeFilesBack(r, tree))
	}
	return moveHead(r, head, merged, "swarmbox: merge "+commit)
}

// ErrBadSignature is for a commit that Merge does not take.
var ErrBadSignature = errors.New("the commit has no good signature, and merge.verifySignatures is set")

// mergeFiles merges into the index and the files, under one hold of the index's lock.
func mergeFiles(r gitcli.Repo, bases []string, head, commit string) error {
	touched := map[string]bool{}
	for _, base := range bases {
		theirs, err := r.Touched(base, commit)
		if err != nil {
			return err
		}
		maps.Copy(touched, setOf(theirs))
		// Their change to a file follows our renaming of it.
		renames, err := r.List("diff-tree", "-r", "-M", "--diff-filter=R", "--name-status", "-z", base, head, "--")
		if err != nil {
			return err
		}
		for rename := range slices.Chunk(renames, 3) {
			from, to := rename[1], rename[2]
			touched[to] = touched[to] || touched[from]
		}
	}
	u, err := planUpdate(r, commit, touched, true)
	if err != nil {
		return err
	}
	merge := slices.Concat(gitcli.MergeSettings, []string{"merge-recursive"}, bases)
	return u.apply(append(merge, "--", "HEAD", commit)...)
}

// leaveOpen records a merge as `git merge` does, for `git commit` to finish.
func leaveOpen(r gitcli.Repo, commit, message string) error {
	layout, err := r.Layout()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(layout.GitDir, "MERGE_MSG"), []byte(message+"\n"), 0o666); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(layout.GitDir, "MERGE_HEAD"), []byte(commit+"\n"), 0o666); err != nil {
		return err
	}
	return r.CheckIdle()
}
