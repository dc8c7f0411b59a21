package gitcli

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The calls here change a checkout, whose top folder Dir must be. None overwrites
// a file whose content git does not hold, and none runs a commit's or a merge's
// hooks. They are made of git's plumbing: `git merge` obeys settings that drop
// one side, overwrites ignored files, and recovers from a failure by a hard reset.

// exitConflict is the status of a merge that was made, with conflicts.
const exitConflict = 1

// FastForward moves HEAD on to a commit that contains it. If it fails, as with an
// UnfinishedError, an InTheWayError or a LockedError, all is as it was.
func (r Repo) FastForward(commit string) error {
	head, err := r.idleHead()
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
	return r.fastForward(head, commit)
}

// ErrDiverged means that HEAD has commits that the target of a fast-forward lacks.
var ErrDiverged = errors.New("HEAD has commits that the other lacks")

func (r Repo) idleHead() (string, error) {
	if err := r.CheckIdle(); err != nil {
		return "", err
	}
	return r.Commit("HEAD")
}

func (r Repo) fastForward(head, commit string) error {
	u, err := r.planMove(head, commit)
	if err != nil {
		return err
	}
	if err := u.apply(readTree(head, commit)...); err != nil {
		return err
	}
	return r.moveHead(head, commit, "swarmbox: fast-forward")
}

// moveHead follows the files to a commit, unless HEAD has moved meanwhile. If it
// cannot, it takes the files back.
func (r Repo) moveHead(from, to, reason string) error {
	if err := r.do("update-ref", "-m", reason, "HEAD", to, from); err != nil {
		return errors.Join(err, r.takeFilesBack(to))
	}
	return nil
}

func (r Repo) takeFilesBack(from string) error { return r.do(readTree(from, "HEAD")...) }

// Merge brings a commit, given by its full id, into HEAD. On a conflict the merge
// stays open, and the error is an UnfinishedError with this message. After any
// other error, such as FastForward's or a CommitError, all is as it was.
func (r Repo) Merge(commit, message string) error {
	head, err := r.idleHead()
	if err != nil {
		return err
	}
	out, err := r.run("", "merge-base", "--all", head, commit)
	if exited(err, 1) {
		return ErrUnrelated
	}
	bases := strings.Fields(out)
	if err != nil || slices.Contains(bases, commit) {
		return err
	}
	if r.enabled("merge.verifySignatures") && r.do("-c", "gpg.minTrustLevel=marginal", "verify-commit", commit) != nil {
		return ErrBadSignature
	}
	if slices.Contains(bases, head) {
		return r.fastForward(head, commit)
	}
	err = r.mergeFiles(bases, head, commit)
	if exited(err, exitConflict) {
		return r.leaveOpen(commit, message)
	}
	if err != nil {
		return err
	}
	tree, err := r.run("", "write-tree")
	if err != nil {
		// The index is locked, so the files cannot go back. `git commit` will do.
		return r.leaveOpen(commit, message)
	}
	merged, err := r.CommitTree(tree, message, head, commit)
	if err != nil {
		return errors.Join(err, r.takeFilesBack(tree))
	}
	return r.moveHead(head, merged, "swarmbox: merge "+commit)
}

// The commits that Merge does not take.
var (
	ErrUnrelated    = errors.New("the commit shares no history with HEAD")
	ErrBadSignature = errors.New("the commit has no good signature, and merge.verifySignatures is set")
)

// mergeFiles merges into the index and the files, under one hold of the index's lock.
func (r Repo) mergeFiles(bases []string, head, commit string) error {
	touched := map[string]bool{}
	for _, base := range bases {
		theirs, err := r.Touched(base, commit)
		if err != nil {
			return err
		}
		maps.Copy(touched, setOf(theirs))
		// Their change to a file follows our renaming of it.
		renames, err := r.list("diff-tree", "-r", "-M", "--diff-filter=R", "--name-status", "-z", base, head, "--")
		if err != nil {
			return err
		}
		for rename := range slices.Chunk(renames, 3) {
			from, to := rename[1], rename[2]
			touched[to] = touched[to] || touched[from]
		}
	}
	u, err := r.planUpdate(commit, touched, true)
	if err != nil {
		return err
	}
	return u.apply(slices.Concat(mergeSettings, []string{"merge-recursive"}, bases, []string{"--", "HEAD", commit})...)
}

// Following a renamed folder would write files at paths that were not checked.
var mergeSettings = []string{
	"-c", "merge.directoryRenames=false", "-c", "merge.renames=true", "-c", "merge.default=text",
}

// leaveOpen records a merge as `git merge` does, for `git commit` to finish.
func (r Repo) leaveOpen(commit, message string) error {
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
