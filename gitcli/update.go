package gitcli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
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
		parts = append(parts, "uncommitted changes are in the way: "+nameSome(e.Uncommitted))
	}
	if len(e.Ignored) > 0 {
		parts = append(parts, "ignored files would be overwritten: "+nameSome(e.Ignored))
	}
	return strings.Join(parts, "; ")
}

func nameSome(files []string) string {
	const most = 10
	if len(files) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(files[:most], ", "), len(files)-most)
	}
	return strings.Join(files, ", ")
}

// An update is the files that git may write or remove on the way to a commit.
type update struct {
	repo    Repo
	tracked []string // those that the index has
	added   []string // those that it lacks
}

// planUpdate lists the files in which the index differs from a commit, of those
// that may be touched.
func (r Repo) planUpdate(commit string, touched map[string]bool) (update, error) {
	const absent, submodule = "000000", "160000"
	u := update{repo: r}
	// Otherwise a file whose time alone has changed counts as edited.
	if _, err := r.test("update-index", "--ignore-submodules", "--refresh"); err != nil {
		return u, err
	}
	records, err := r.list("diff-index", "--cached", "--raw", "--ignore-submodules=none", "-z", commit, "--")
	for record := range slices.Chunk(records, 2) {
		modes, file := strings.Fields(record[0][1:]), record[1]
		wanted, indexed := modes[0], modes[1]
		switch {
		case !touched[file]:
		// The index holds none of the files in a submodule's folder.
		case indexed == absent, indexed == submodule && wanted != submodule && wanted != absent:
			u.added = append(u.added, file)
		default:
			u.tracked = append(u.tracked, file)
		}
	}
	return u, err
}

// changed adds to a set the files that differ between two commits or trees.
func (r Repo) changed(set map[string]bool, from, to string) error {
	files, err := r.list("diff-tree", "-r", "--name-only", "--ignore-submodules=none", "-z", from, to, "--")
	for _, file := range files {
		set[file] = true
	}
	return err
}

// check fails with an InTheWayError. git makes such a check too, but takes an
// ignored file for one that may go. Of the edited files that are given, any is
// in the way.
func (u update) check(edited []string) error {
	unstaged, err := u.repo.list("diff-files", "--name-only", "--ignore-submodules", "-z")
	if err != nil {
		return err
	}
	edited = append(edited, u.among(unstaged)...)
	var ignored []string
	if untracked := u.untracked(); len(untracked) > 0 {
		ignored, _ = u.repo.Ignored(untracked) // or else they count as new
		isIgnored := setOf(ignored)
		edited = append(edited, slices.DeleteFunc(untracked, func(file string) bool { return isIgnored[file] })...)
	}
	if len(edited)+len(ignored) == 0 {
		return nil
	}
	slices.Sort(edited)
	return &InTheWayError{slices.Compact(edited), ignored}
}

// among returns those of the files that the update touches.
func (u update) among(files []string) []string {
	touched := setOf(slices.Concat(u.tracked, u.added))
	return slices.DeleteFunc(files, func(file string) bool { return !touched[file] })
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
	before := map[string]fs.FileInfo{}
	for _, file := range slices.Concat(u.tracked, u.added) {
		before[file] = u.stat(file)
	}
	err := u.repo.do(args...)
	failed, ok := errors.AsType[*Error](err)
	if !ok || failed.Code == exitConflict || refusedToStart(failed.Output) {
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
		_, undone := u.repo.run(joinNUL(written), "checkout-index", "--force", "--index", "-z", "--stdin")
		return errors.Join(err, undone)
	}
	return err
}

// refusedToStart reports whether git found an edit that was made since our own
// check. It has then written nothing, and that edit must not be put back.
func refusedToStart(output string) bool {
	return slices.ContainsFunc([]string{"would be overwritten", "would be removed", "would lose", "not uptodate"},
		func(words string) bool { return strings.Contains(output, words) })
}

// moveFiles takes the index and the files from one commit or tree to another,
// and leaves HEAD alone. Edits to other files stay as they are, staged or not.
func (r Repo) moveFiles(from, to string) error {
	u, err := r.planMove(from, to)
	if err != nil {
		return err
	}
	return u.apply(readTree(from, to)...)
}

func readTree(from, to string) []string {
	return []string{"read-tree", "-m", "-u", "--no-recurse-submodules", from, to}
}

// planMove fails with an InTheWayError where moveFiles would.
func (r Repo) planMove(from, to string) (update, error) {
	touched := map[string]bool{}
	if err := r.changed(touched, from, to); err != nil {
		return update{}, err
	}
	u, err := r.planUpdate(to, touched)
	if err != nil {
		return u, err
	}
	staged, err := r.staged(from)
	if err != nil {
		return u, err
	}
	return u, u.check(u.among(staged))
}

func (r Repo) staged(head string) ([]string, error) {
	return r.list("diff-index", "--cached", "--name-only", "--ignore-submodules=none", "-z", head, "--")
}
