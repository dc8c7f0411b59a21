package gitcli

// Merge merges a commit without an editor. On a conflict the merge stays open.
// The options overrule settings that would move or overwrite uncommitted work,
// or stop short of a commit.
func (r Repo) Merge(commit, message string) error {
	return r.do("-c", "merge.autoStash=false", "merge", "--ff", "--commit", "--no-squash", "--no-edit", "--no-overwrite-ignore",
		"--quiet", "--message", message, commit)
}

// FastForward moves the current branch on to a commit that contains it.
func (r Repo) FastForward(commit string) error {
	return r.do("merge", "--ff-only", "--no-overwrite-ignore", "--quiet", commit)
}

// Detach leaves the current branch, and changes no file.
func (r Repo) Detach() error { return r.do("update-ref", "--no-deref", "HEAD", "HEAD") }

// Restart moves a branch to a commit and checks it out. It fails rather than
// lose an uncommitted change.
func (r Repo) Restart(branch, commit string) error {
	return r.do("checkout", "--quiet", "-B", branch, commit, "--")
}

// Merging reports whether a merge is open.
func (r Repo) Merging() (bool, error) {
	return r.test("rev-parse", "--quiet", "--verify", "MERGE_HEAD")
}

// Conflicts returns the files that an open merge could not merge.
func (r Repo) Conflicts() ([]string, error) {
	out, err := r.run("", "diff", "--name-only", "--diff-filter=U", "-z")
	return splitNUL(out), err
}

// Uncommitted returns the files that are changed, staged or new.
func (r Repo) Uncommitted() ([]string, error) {
	// Without the option, status would write the index, which a sandbox may forbid.
	out, err := r.run("", "--no-optional-locks", "status", "--porcelain", "--no-renames", "--untracked-files=all", "-z")
	files := splitNUL(out)
	for i, entry := range files {
		files[i] = entry[len("XY "):]
	}
	return files, err
}

// CommitAll commits every change in the worktree, new files too, past any hook.
func (r Repo) CommitAll(message string) error {
	if err := r.do("add", "--all"); err != nil {
		return err
	}
	return r.do("commit", "--quiet", "--no-verify", "--allow-empty", "--message", message)
}

// Unmodified reports whether every tracked file is as HEAD has it.
func (r Repo) Unmodified() (bool, error) { return r.test("diff", "--quiet", "HEAD", "--") }

// Tracked returns those of the files that are under version control.
func (r Repo) Tracked(files ...string) ([]string, error) {
	out, err := r.run("", append([]string{"--literal-pathspecs", "ls-files", "-z", "--"}, files...)...)
	return splitNUL(out), err
}
