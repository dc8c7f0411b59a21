package gitcli

import (
	"errors"
	"strings"
)

// A CommitError means that git cannot make a commit in the person's name.
type CommitError struct {
	Signing bool // signing failed; otherwise there is no identity
	Output  string
}

func (e *CommitError) Error() string {
	if e.Signing {
		return "git cannot sign a commit (" + strings.Join(strings.Fields(e.Output), " ") + ")"
	}
	return "git has no user.name or user.email to commit with"
}

// CommitTree makes a commit that no ref points to yet, signed if the person's
// commits are. It runs no hook.
func (r Repo) CommitTree(tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	signed := r.Enabled("commit.gpgSign")
	if signed {
		args = append(args, "-S")
	}
	commit, err := r.Run(message+"\n", args...)
	failed, ok := errors.AsType[*Error](err)
	switch {
	case !ok:
		return commit, err
	case r.Do("var", "GIT_AUTHOR_IDENT") != nil || r.Do("var", "GIT_COMMITTER_IDENT") != nil:
		return "", &CommitError{Output: failed.Output}
	case signed:
		return "", &CommitError{Signing: true, Output: failed.Output}
	}
	return "", err
}

// CommitUnsigned makes a commit that is nobody's work, and so needs no identity.
func (r Repo) CommitUnsigned(tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", "-m", message, tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return r.With("-c", "user.name=swarmbox", "-c", "user.email=swarmbox@localhost").Run("", args...)
}
