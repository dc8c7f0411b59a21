package gitcli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// An Object is something in a repository's object store.
type Object struct {
	ID   string
	Type string // commit, tree, blob or tag
}

// The ways in which a name can fail to name one object.
var (
	ErrMissing   = errors.New("no such object")
	ErrAmbiguous = errors.New("more than one object")
	ErrOnlyRef   = errors.New("the name of a ref, and of no object")
)

// NamesNoObject reports whether an error is one of those.
func NamesNoObject(err error) bool {
	return errors.Is(err, ErrMissing) || errors.Is(err, ErrAmbiguous) || errors.Is(err, ErrOnlyRef)
}

// Lookup takes the name on stdin, where git cannot mistake it for an option.
func (r Repo) Lookup(name string) (Object, error) {
	if name == "" || strings.ContainsAny(name, "\n\x00") {
		return Object{}, ErrMissing
	}
	out, err := r.Run(name+"\n", "cat-file", "--batch-check=%(objectname) %(objecttype)")
	at := strings.LastIndex(out, " ")
	switch {
	case err != nil:
		return Object{}, err
	case at < 0 || out[at+1:] == "missing":
		return Object{}, ErrMissing
	case out[at+1:] == "ambiguous":
		return Object{}, ErrAmbiguous
	}
	return Object{out[:at], out[at+1:]}, nil
}

// IDs returns the id of each name, or "" for one that leads to no object.
func (r Repo) IDs(names ...string) ([]string, error) {
	out, err := r.Run(strings.Join(names, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
	ids := strings.Split(out, "\n")
	for i, id := range ids {
		if strings.Contains(id, " ") { // the name, and what is wrong with it
			ids[i] = ""
		}
	}
	return ids, err
}

// Commit returns the id of the commit that any revision names.
func (r Repo) Commit(revision string) (string, error) {
	object, err := r.Lookup(revision)
	if err == nil && object.Type != "commit" {
		object, err = r.Lookup(object.ID + "^{commit}")
	}
	return object.ID, err
}

// ByPrefix returns the one object whose id starts with the given lower-case
// digits, whatever ref has the same name.
func (r Repo) ByPrefix(prefix string) (Object, error) {
	object, err := r.Lookup(prefix)
	if err != nil || strings.HasPrefix(object.ID, prefix) {
		return object, err
	}
	out, err := r.Run("", "rev-parse", "--disambiguate="+prefix)
	switch ids := strings.Fields(out); {
	case err != nil:
		return Object{}, err
	case len(ids) == 0:
		return object, ErrOnlyRef
	case len(ids) > 1:
		return Object{}, ErrAmbiguous
	default:
		return r.Lookup(ids[0])
	}
}

// Contains reports whether revision is commit or descends from it.
func (r Repo) Contains(revision, commit string) (bool, error) {
	return r.Test("merge-base", "--is-ancestor", commit, revision)
}

// AsOf follows a revision's first parents to the latest commit that was made no later
// than some second. It returns "" if there is none.
func (r Repo) AsOf(revision string, t time.Time) (string, error) {
	age := "--min-age=" + strconv.FormatInt(t.Unix(), 10)
	return r.Run("", "rev-list", "--first-parent", "--max-count=1", age, revision, "--")
}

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
