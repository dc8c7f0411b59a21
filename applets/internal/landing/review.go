package landing

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
	"swarmbox/protocol/review"
	"swarmbox/protocol/task"
)

// review asks git about the change from one tree to another, and has package review judge it. It
// returns a hold for the causes that the person has not approved, or nil.
func (l *Lander) review(change task.Change, from, to string) (hold *task.Outcome, rewritesTests bool, err error) {
	differences, err := l.repo.Differences(from, to)
	if err != nil {
		return nil, false, err
	}
	objects, err := l.repo.Reader()
	if err != nil {
		return nil, false, err
	}
	c := review.Change{Commands: []string{l.Setup, l.Check}, Hooks: l.hooks}
	c.Tip = func(file string) string { return objects.Text(from+":"+file, review.MaxFile) }
	c.IsSecret = func(text string) bool {
		return slices.ContainsFunc(l.checker.secrets, func(value string) bool {
			if !strings.Contains(text, value) {
				return false
			}
			_, lacking := l.repo.Run(value+"\n", "grep", "--quiet", "-F", "-f", "-", from, "--")
			return lacking != nil
		})
	}
	ids := map[string]string{}
	room := int64(2 * review.MaxTotal) // a change that needs more is held for its size
	for _, d := range differences {
		f := review.File{Path: d.Path, Existed: d.Old != "", Exists: d.New != "", IsLink: d.Mode == gitcli.LinkMode}
		_, f.Size = objects.Info(d.New)
		f.Old, f.New = objects.Text(d.Old, min(room, review.MaxFile)), objects.Text(d.New, min(room, review.MaxFile))
		room -= int64(len(f.Old) + len(f.New))
		f.Stray = d.Mode == gitcli.SubmoduleMode && !l.hasSubmoduleCommit(d)
		if change.Start != "" && !strings.Contains(d.Path, "\n") {
			atStart, _ := objects.Info(change.Start + ":" + d.Path)
			f.Undone = atStart == d.New
		}
		ids[d.Path] = d.New
		c.Files = append(c.Files, f)
	}
	err = l.annotate(c, from, to)
	causes, rewritesTests := review.Causes(c)
	if err := errors.Join(err, objects.Close()); err != nil {
		return nil, false, err
	}

	hold = &task.Outcome{Change: change, Verdict: task.NeedsReview, Reviewed: map[string]string{}}
	approves := change.Approvals()
	for _, cause := range causes {
		cause.Files = slices.DeleteFunc(cause.Files, func(file string) bool { return approves(file, ids[file]) })
		for _, file := range cause.Files {
			hold.Reviewed[file] = ids[file]
		}
		if len(cause.Files) > 0 {
			hold.Causes = append(hold.Causes, cause)
		}
	}
	if hold.Causes == nil {
		return nil, rewritesTests, nil
	}
	return hold, rewritesTests, nil
}

// hasSubmoduleCommit looks in the person's own checkout of the submodule.
func (l *Lander) hasSubmoduleCommit(d gitcli.Difference) bool {
	dir := filepath.Join(l.proj.Root, d.Path)
	return project.HasCheckout(dir) && gitcli.Repo{Dir: dir}.Do("cat-file", "-e", d.New+"^{commit}") == nil
}

// annotate fills in what git says of all the files at once.
func (l *Lander) annotate(c review.Change, from, to string) error {
	// Apart from the person's patterns, which may exclude; and in any case, as on a Mac.
	const own = ":(top,icase)"
	var protected, trusted []string
	var errs [5]error
	protected, errs[0] = l.repo.Touched(from, to, own+project.ConfigDir, own+project.RuntimeDir, own+project.WorktreesDir)
	if l.Protect != nil {
		var altered []string
		altered, errs[1] = l.repo.Altered(from, to, l.Protect...)
		protected = append(protected, altered...)
	}
	if l.Trust != nil {
		trusted, errs[2] = l.repo.Touched(from, to, l.Trust...)
	}
	var added []string
	folders := map[string]bool{}
	for _, f := range c.Files {
		if !f.Existed {
			added = append(added, f.Path)
			for dir := f.Path; dir != "."; {
				dir = path.Dir(dir)
				folders[dir] = true
			}
		}
	}
	var ignored []string
	var spellings map[string]int
	if added != nil {
		ignored, errs[3] = l.ignoredAtTip(added, folders, c.Tip)
		spellings, errs[4] = l.spellings(to, folders)
	}
	for _, list := range [][]string{protected, trusted, ignored} {
		slices.Sort(list)
	}
	for i := range c.Files {
		f := &c.Files[i]
		_, f.Protected = slices.BinarySearch(protected, f.Path)
		_, f.Trusted = slices.BinarySearch(trusted, f.Path)
		_, f.Ignored = slices.BinarySearch(ignored, f.Path)
		for at := f.Path; !f.Existed && at != "."; at = path.Dir(at) {
			f.Clashes = f.Clashes || spellings[strings.ToLower(at)] > 1
		}
	}
	return errors.Join(errs[:]...)
}

// ignoredAtTip gives git the branch's .gitignore files in a folder of their own, since the person's
// checkout may be on any other branch.
func (l *Lander) ignoredAtTip(files []string, folders map[string]bool, tip func(string) string) ([]string, error) {
	top, err := os.MkdirTemp("", "swarmbox-ignores-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(top)
	for dir := range folders {
		if text := tip(path.Join(dir, ".gitignore")); text != "" {
			if err := os.MkdirAll(filepath.Join(top, dir), 0o700); err != nil {
				return nil, err
			}
			if err := os.WriteFile(filepath.Join(top, dir, ".gitignore"), []byte(text), 0o600); err != nil {
				return nil, err
			}
		}
	}
	return l.repo.With("--work-tree=" + top).IgnoredByRules(files)
}

// spellings counts the names in some folders of a tree, by their lower case.
func (l *Lander) spellings(tree string, folders map[string]bool) (map[string]int, error) {
	args := []string{"--literal-pathspecs", "ls-tree", "-t", "--name-only", "-z", tree, "--"}
	for dir := range folders {
		args = append(args, dir+"/")
	}
	if len(folders) > review.MaxFiles {
		args = []string{"ls-tree", "-r", "-t", "--name-only", "-z", tree} // too many for a command line
	}
	names, err := l.repo.List(args...)
	counts := map[string]int{}
	for _, name := range names {
		counts[strings.ToLower(name)]++
	}
	return counts, err
}
