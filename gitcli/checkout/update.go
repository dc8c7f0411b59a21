package checkout

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
)

// An InTheWayError names the files whose content git does not hold, and which a
// change of the checkout would have overwritten. Nothing was changed.
type InTheWayError struct {
	Uncommitted []string // edited, staged or new
	Ignored     []string
}

func (e *InTheWayError) Error() string {
	var parts []string
	if len(e.Uncommitted) > 0 {
		parts = append(parts, "uncommitted changes are in the way: "+gitcli.NameSome(e.Uncommitted))
	}
	if len(e.Ignored) > 0 {
		parts = append(parts, "ignored files would be overwritten: "+gitcli.NameSome(e.Ignored))
	}
	return strings.Join(parts, "; ")
}

// An update is the files that git may write or remove on the way to a commit.
type update struct {
	repo    gitcli.Repo
	tracked []string // those that the index has
	added   []string // those that it lacks
}

// planMove is planUpdate for all the files that differ between HEAD, which is from, and to.
func planMove(r gitcli.Repo, from, to string) (update, error) {
	files, err := r.Touched(from, to)
	if err != nil {
		return update{}, err
	}
	return planUpdate(r, to, setOf(files), false)
}

// planUpdate lists the files in which the index differs from a commit, of those that may
// be touched, and fails with an InTheWayError if git lacks the content of one. git makes
// such a check too, but takes an ignored file for one that may go. If the index is then to
// be committed, whatever is staged is in the way.
func planUpdate(r gitcli.Repo, commit string, touched map[string]bool, committing bool) (update, error) {
	const absent, submodule = "000000", "160000"
	u := update{repo: r}
	staged, unstaged, errEdits := edits(r)
	records, err := r.List("diff-index", "--cached", "--raw", "--ignore-submodules=none", "-z", commit, "--")
	if err := cmp.Or(errEdits, err); err != nil {
		return u, err
	}
	var edited []string
	if committing {
		edited = slices.Collect(maps.Keys(staged))
	}
	for record := range slices.Chunk(records, 2) {
		modes, file := strings.Fields(record[0][1:]), record[1]
		wanted, indexed := modes[0], modes[1]
		if !touched[file] {
			continue
		}
		if staged[file] || unstaged[file] && indexed != submodule {
			edited = append(edited, file)
		}
		// The index holds none of the files in a submodule's folder.
		if indexed == absent || indexed == submodule && wanted != submodule && wanted != absent {
			u.added = append(u.added, file)
		} else {
			u.tracked = append(u.tracked, file)
		}
	}
	untracked := u.untracked()
	ignored, _ := r.Ignored(untracked) // or else they count as new
	edited = append(edited, without(untracked, ignored)...)
	if len(edited)+len(ignored) == 0 {
		return u, nil
	}
	slices.Sort(edited)
	return u, &InTheWayError{slices.Compact(edited), ignored}
}

// edits returns the tracked files that have changes. It fails as CheckIdle if one has conflicts.
func edits(r gitcli.Repo) (staged, unstaged map[string]bool, err error) {
	entries, err := r.List("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=dirty")
	staged, unstaged = map[string]bool{}, map[string]bool{}
	for _, entry := range entries {
		state, file := entry[:2], entry[3:]
		if strings.Contains(state, "U") || state == "AA" || state == "DD" {
			return nil, nil, r.CheckIdle()
		}
		if state[0] != ' ' {
			staged[file] = true
		}
		unstaged[file] = state[1] != ' '
	}
	return staged, unstaged, err
}

func setOf(files []string) map[string]bool {
	set := map[string]bool{}
	for _, file := range files {
		set[file] = true
	}
	return set
}

// untracked returns the files that the index lacks and that stand where an added
// file must go: at its path, in a folder at its path, or in place of a folder.
func (u update) untracked() (files []string) {
	// Where names ignore case, a tracked file also answers to its new spelling.
	tracked := map[string][]string{}
	for _, file := range u.tracked {
		tracked[strings.ToLower(file)] = append(tracked[strings.ToLower(file)], file)
	}
	note := func(file string) {
		same := func(other string) bool { return os.SameFile(u.stat(file), u.stat(other)) }
		if !slices.ContainsFunc(tracked[strings.ToLower(file)], same) {
			files = append(files, file)
		}
	}
	for _, added := range u.added {
		if file := u.fileOnPath(added); file != "" {
			note(file)
			continue
		}
		_ = fs.WalkDir(os.DirFS(u.repo.Dir), added, func(file string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				note(file)
			}
			return nil // most often there is no such folder
		})
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// fileOnPath returns the first part of a path that exists and is no folder, or "".
func (u update) fileOnPath(file string) string {
	at := ""
	for name := range strings.SplitSeq(file, "/") {
		at = path.Join(at, name)
		if info := u.stat(at); info != nil && !info.IsDir() {
			return at
		}
	}
	return ""
}

// stat returns nil for a file that is not there.
func (u update) stat(file string) fs.FileInfo {
	info, _ := os.Lstat(filepath.Join(u.repo.Dir, file))
	return info
}

// apply runs the command that carries the update out. If that fails halfway, as
// on a full disk, git leaves the index as it was but not the files; apply puts
// those back.
func (u update) apply(args ...string) error {
	// A file whose time alone has changed would count as edited.
	if _, err := u.repo.Test("update-index", "--ignore-submodules", "--refresh"); err != nil {
		return err
	}
	before := map[string]fs.FileInfo{}
	for _, file := range slices.Concat(u.tracked, u.added) {
		before[file] = u.stat(file)
	}
	err := u.repo.Do(args...)
	_, ran := errors.AsType[*gitcli.Error](err)
	if !ran || gitcli.Exited(err, gitcli.ExitConflict) || refusedToStart(err) {
		return err
	}
	untouched := func(file string) bool {
		was, now := before[file], u.stat(file)
		return was == nil && now == nil || os.SameFile(was, now) && was.ModTime().Equal(now.ModTime())
	}
	for _, file := range slices.DeleteFunc(u.added, untouched) {
		_ = os.Remove(filepath.Join(u.repo.Dir, file)) // at worst it stays, as an untracked file
	}
	if written := slices.DeleteFunc(u.tracked, untouched); len(written) > 0 {
		_, undone := u.repo.Run(gitcli.JoinNUL(written), "checkout-index", "--force", "--index", "-z", "--stdin")
		return errors.Join(err, undone)
	}
	return err
}

// refusedToStart reports whether git found an edit that was made since our own
// check. It has then written nothing, and that edit must not be put back.
func refusedToStart(err error) bool {
	return err != nil && slices.ContainsFunc(
		[]string{"would be overwritten", "would be removed", "would lose", "not uptodate"},
		func(words string) bool { return strings.Contains(err.Error(), words) })
}

// readTree takes the index and the files from one commit or tree to another, and leaves
// HEAD alone. Edits to other files stay as they are, staged or not.
func readTree(from, to string) []string {
	return []string{"read-tree", "-m", "-u", "--no-recurse-submodules", from, to}
}

func without(files, others []string) []string {
	other := setOf(others)
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return other[file] })
}
