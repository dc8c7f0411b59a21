package gitcli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CheckCanApply refuses a git whose merge-tree cannot merge without a checkout.
func CheckCanApply() error {
	version, err := Version()
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what it cannot read stays 0
	if err == nil && (major < 2 || major == 2 && minor < 38) {
		err = fmt.Errorf("`land` needs git 2.38 or newer, and this is %s; install one, or use `init --shared`", version)
	}
	return err
}

// A ConflictError means that a change does not apply.
type ConflictError struct {
	Files []string
	// Merge is a commit of the target's tree on the change's base. Merging it shows
	// the same conflicts, and it is the base of the change that results. The old base
	// would conflict for ever, and the target itself would bring its history along.
	Merge string
}

func (e *ConflictError) Error() string { return "these files conflict: " + NameSome(e.Files) }

// A Change is the difference between two commits.
type Change struct {
	Base, Head string
	forksFrom  string // a commit whose merge base with Head is Base, if one is known
}

// Change returns the one that ends at head. It begins at the recorded base, unless
// there is none or head has since merged more of the tip's history.
func (r Repo) Change(recorded, head, tip string) (Change, error) {
	asRecorded := Change{Base: recorded, Head: head}
	shared, err := r.Run("", "merge-base", head, tip)
	if Exited(err, 1) {
		if recorded == "" {
			return Change{}, ErrUnrelated
		}
		return asRecorded, nil
	}
	older := false
	if err == nil && recorded != "" && recorded != shared {
		older, err = r.Contains(recorded, shared)
	}
	if older {
		return asRecorded, nil
	}
	return Change{shared, head, tip}, err
}

// Apply returns the tree that a commit or tree has once a change is made to it, or a
// ConflictError. It needs no checkout.
func (r Repo) Apply(c Change, target string) (tree string, err error) {
	if target == c.forksFrom {
		if tree, conflicts, err := r.mergeTree(target, c.Head); conflicts == nil {
			return tree, err
		}
	}
	onBase, err := r.CommitUnsigned(target+"^{tree}", "The branch as of "+target, c.Base)
	if err != nil {
		return "", err
	}
	tree, conflicts, err := r.mergeTree(onBase, c.Head)
	if conflicts != nil {
		return "", &ConflictError{conflicts, onBase}
	}
	return tree, err
}

func (r Repo) mergeTree(ours, theirs string) (tree string, conflicts []string, err error) {
	out, err := r.With(MergeSettings...).
		List("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
	// It exits 1 for some failures too, but then prints no tree.
	if Exited(err, ExitConflict) && len(out) > 0 {
		return "", out[1:], nil
	}
	if err != nil {
		return "", nil, err
	}
	return out[0], nil, nil
}

// Touched returns the files that differ between two trees, of those that match a pathspec.
func (r Repo) Touched(from, to string, pathspecs ...string) ([]string, error) {
	return r.differing("ADMT", from, to, pathspecs)
}

// Altered is Touched without the files that are new.
func (r Repo) Altered(from, to string, pathspecs ...string) ([]string, error) {
	return r.differing("DMT", from, to, pathspecs)
}

func (r Repo) differing(kinds, from, to string, pathspecs []string) ([]string, error) {
	args := []string{"diff-tree", "-r", "--name-only", "--ignore-submodules=none", "--diff-filter=" + kinds, "-z"}
	return r.List(slices.Concat(args, []string{from, to, "--"}, pathspecs)...)
}

// FindLines returns the newest commit after since, if that is given, and up to tip
// whose message has these lines in a row. It returns "" if there is none.
func (r Repo) FindLines(since, tip string, lines ...string) (string, error) {
	if since == tip {
		return "", nil
	}
	args := []string{"rev-list", "--no-commit-header", "--encoding=UTF-8", "--format=%x00%H%n%B", "--all-match", "-F"}
	for _, line := range lines {
		args = append(args, "--grep="+line)
	}
	if since != "" {
		args = append(args, "^"+since)
	}
	messages, err := r.List(append(args, tip, "--")...)
	for _, message := range messages {
		if strings.Contains(message+"\n", "\n"+strings.Join(lines, "\n")+"\n") {
			commit, _, _ := strings.Cut(message, "\n")
			return commit, nil
		}
	}
	return "", err
}

// ErrUnrelated means that two commits cannot be merged.
var ErrUnrelated = errors.New("the commit shares no history with HEAD")

// ExitConflict is the status of a merge that was made, with conflicts.
const ExitConflict = 1

// MergeSettings hold for every merge. Following a renamed folder would
// write files at paths that were not checked.
var MergeSettings = []string{
	"-c", "merge.directoryRenames=false", "-c", "merge.renames=true", "-c", "merge.default=text",
}

// ErrNoAncestor means that a commit does not contain another, or git does not know one.
var ErrNoAncestor = errors.New("not an ancestor")

// UnresolvedFiles returns the files of a commit that still hold the conflict
// markers of a merge since one of its ancestors. Markers that a side of the merge
// had already, as a manual may, do not count. It fails with ErrNoAncestor if since is none.
func (r Repo) UnresolvedFiles(commit, since string) (files []string, err error) {
	between, err := r.Run("", "rev-list", "--parents", "--ancestry-path", "--end-of-options", since+".."+commit, "--")
	_, unknown := errors.AsType[*Error](err)
	if unknown || err == nil && between == "" && !strings.HasPrefix(commit, strings.ToLower(since)) {
		return nil, ErrNoAncestor
	}
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(between) {
		ids := strings.Fields(line)
		if len(ids) < 3 {
			continue // no merge
		}
		// Only a file that differs from both sides can have had a conflict.
		mixed, err := r.List("diff-tree", "-c", "-r", "--name-only", "--no-commit-id", "-z", ids[0])
		if err != nil {
			return nil, err
		}
		for some := range slices.Chunk(mixed, 500) {
			now, errNow := r.markers([]string{commit}, some)
			before, errBefore := r.markers(ids[1:], some)
			if err := errors.Join(errNow, errBefore); err != nil {
				return nil, err
			}
			for marker := range now {
				if !before[marker] {
					files = append(files, marker.file)
				}
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

type marker struct{ file, line string }

func (r Repo) markers(commits, files []string) (map[marker]bool, error) {
	grep := []string{"--literal-pathspecs", "grep", "--no-color", "--no-line-number", "--no-column",
		"--no-recurse-submodules", "-z", "-I", "-E", `^(<{7,}|>{7,}) `}
	out, err := r.Run("", slices.Concat(grep, commits, []string{"--"}, files)...)
	found := map[marker]bool{}
	for line := range strings.Lines(out) {
		place, text, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "\x00")
		_, file, _ := strings.Cut(place, ":")
		found[marker{file, text}] = true
	}
	return found, unlessNo(err)
}
