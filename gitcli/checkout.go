package gitcli

import (
	"errors"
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
	if err := r.moveFiles(head, commit); err != nil {
		return err
	}
	return r.moveHead(head, commit, "swarmbox: fast-forward")
}

// moveHead follows the files to a commit, unless HEAD has moved meanwhile. If it
// cannot, it takes the files back.
func (r Repo) moveHead(from, to, reason string) error {
	if err := r.do("update-ref", "-m", reason, "HEAD", to, from); err != nil {
		return errors.Join(err, r.moveFiles(to, "HEAD"))
	}
	return nil
}

// Merge brings a commit, given by its full id, into HEAD. On a conflict the merge
// stays open, and the error is an UnfinishedError with this message. After any
// other error, such as FastForward's or a CommitError, all is as it was.
func (r Repo) Merge(commit, message string) error {
	head, err := r.idleHead()
	if err != nil {
		return err
	}
	out, err := r.run("", "merge-base", "--all", head, commit)
	if failed, ok := errors.AsType[*Error](err); ok && failed.Code == 1 {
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
	if failed, ok := errors.AsType[*Error](err); ok && failed.Code == exitConflict {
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
		return errors.Join(err, r.moveFiles(tree, head))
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
		if err := r.changed(touched, base, commit); err != nil {
			return err
		}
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
	u, err := r.planUpdate(commit, touched)
	if err != nil {
		return err
	}
	// Whatever is staged would become part of the merge's commit.
	staged, err := r.staged(head)
	if err != nil {
		return err
	}
	if err := u.check(staged); err != nil {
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

// Reset puts the checkout on a branch, if one is named, and moves it to a commit.
// First it makes
// a commit on HEAD of all that this would lose, ignored files too, and hands that
// to keep. With nothing to lose, keep is given HEAD. An open merge is given up.
func (r Repo) Reset(branch, commit string, keep func(commit string) error) error {
	err := r.CheckIdle()
	if open, ok := errors.AsType[*UnfinishedError](err); ok && (open.Command == "merge" || open.Command == "") {
		err = nil
	}
	if err != nil {
		return err
	}
	saved, err := r.saveFiles(commit)
	if err != nil {
		return err
	}
	if err := keep(saved); err != nil {
		return err
	}
	if err := r.moveFiles(saved, commit); err != nil {
		return err
	}
	if branch != "" {
		if err := r.do("symbolic-ref", "HEAD", "refs/heads/"+branch); err != nil {
			return err
		}
	}
	return r.do("reset", "--quiet", commit, "--")
}

// saveFiles stages every file, and the ignored ones that stand in the way of the
// target, and returns a commit of them.
func (r Repo) saveFiles(target string) (string, error) {
	if err := r.do("add", "--all"); err != nil {
		return "", err
	}
	tree, err := r.run("", "write-tree")
	if err != nil {
		return "", err
	}
	touched := map[string]bool{}
	if err := r.changed(touched, tree, target); err != nil {
		return "", err
	}
	u, err := r.planUpdate(target, touched)
	if err != nil {
		return "", err
	}
	if ignored := u.untracked(); len(ignored) > 0 {
		if _, err := r.run(joinNUL(ignored), "update-index", "--add", "-z", "--stdin"); err != nil {
			return "", err
		}
		if tree, err = r.run("", "write-tree"); err != nil {
			return "", err
		}
	}
	if committed, _ := r.lookup("HEAD^{tree}"); committed.ID == tree {
		return r.Commit("HEAD")
	}
	// A backup is nobody's work, so it needs neither an identity nor a signature.
	return r.run("", "-c", "user.name=swarmbox", "-c", "user.email=swarmbox@localhost",
		"commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "Save uncommitted work", tree)
}
