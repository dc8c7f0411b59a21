package gitcli

import (
	"errors"
	"slices"
	"strings"
)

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
