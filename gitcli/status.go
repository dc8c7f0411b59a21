package gitcli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Uncommitted returns the files that are changed, staged or new.
func (r Repo) Uncommitted() ([]string, error) {
	// Without the option, status would write the index, which a sandbox may forbid.
	files, err := r.List("--no-optional-locks", "status", "--porcelain", "--no-renames", "--untracked-files=all", "-z")
	for i, entry := range files {
		files[i] = entry[len("XY "):]
	}
	return files, err
}

// Unmodified reports whether every tracked file is as HEAD has it.
func (r Repo) Unmodified() (bool, error) { return r.Test("diff", "--quiet", "HEAD", "--") }

// Tracked returns those of the files that are under version control.
func (r Repo) Tracked(files ...string) ([]string, error) {
	return r.List(append([]string{"--literal-pathspecs", "ls-files", "-z", "--"}, files...)...)
}

// conflicts returns the files that are not merged in the index.
func (r Repo) conflicts() ([]string, error) {
	files, err := r.List("ls-files", "--unmerged", "-z")
	for i, entry := range files {
		_, files[i], _ = strings.Cut(entry, "\t")
	}
	return slices.Compact(files), err
}

// An UnfinishedError means that the checkout is in the middle of something.
type UnfinishedError struct {
	// Command is merge, rebase, am, cherry-pick, revert or bisect. It is "" if
	// there are only conflicts, as after `git stash pop`.
	Command   string
	Message   string // of the commit that will end a merge
	Conflicts []string
}

func (e *UnfinishedError) Error() string {
	if e.Command == "" {
		return "these files have conflicts: " + NameSome(e.Conflicts)
	}
	return "a `git " + e.Command + "` is in progress"
}

// Abort returns the command line that gives it up.
func (e *UnfinishedError) Abort() string {
	switch e.Command {
	case "":
		return "git reset --merge"
	case "bisect":
		return "git bisect reset"
	}
	return "git " + e.Command + " --abort"
}

// CheckIdle fails with an UnfinishedError if the checkout is in the middle of
// something. Aborting that would take away whatever was added meanwhile.
func (r Repo) CheckIdle() error {
	layout, err := r.Layout()
	if err != nil {
		return err
	}
	conflicts, err := r.conflicts()
	if err != nil {
		return err
	}
	command := r.InProgress(layout.GitDir)
	if command == "" && len(conflicts) == 0 {
		return nil
	}
	message, _ := os.ReadFile(filepath.Join(layout.GitDir, "MERGE_MSG")) // not every command has one
	return &UnfinishedError{command, string(message), conflicts}
}

// InProgress returns the Command of an UnfinishedError, or "".
func (r Repo) InProgress(gitDir string) string {
	for _, sign := range []struct{ file, command string }{
		{"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"}, {"rebase-merge", "rebase"},
		{"MERGE_HEAD", "merge"}, {"BISECT_LOG", "bisect"},
	} {
		if exists(filepath.Join(gitDir, sign.file)) {
			return sign.command
		}
	}
	reverting := exists(filepath.Join(gitDir, "REVERT_HEAD"))
	picking := exists(filepath.Join(gitDir, "CHERRY_PICK_HEAD"))
	// These two are refs, which need not be files.
	if exists(filepath.Join(gitDir, "reftable")) {
		heads, _ := r.Run("REVERT_HEAD\nCHERRY_PICK_HEAD\n", "cat-file", "--batch-check=found")
		reverting = strings.HasPrefix(heads, "found")
		picking = strings.HasSuffix(heads, "found")
	}
	// Between two commits of a series, only the list of the rest is there.
	todo, _ := os.ReadFile(filepath.Join(gitDir, "sequencer", "todo"))
	switch {
	case reverting || strings.HasPrefix(string(todo), "revert"):
		return "revert"
	case picking || len(todo) > 0:
		return "cherry-pick"
	}
	return ""
}

// Matching returns the untracked files that a file of gitignore patterns names.
func (r Repo) Matching(patternFile string) ([]string, error) {
	return r.List("ls-files", "--others", "--ignored", "--exclude-from="+patternFile, "-z")
}

// Ignored returns those of the files that git ignores. They need not exist.
func (r Repo) Ignored(files []string) ([]string, error) { return r.checkIgnore(files) }

// IgnoredByRules is Ignored, whatever the index holds.
func (r Repo) IgnoredByRules(files []string) ([]string, error) {
	return r.checkIgnore(files, "--no-index")
}

func (r Repo) checkIgnore(files []string, options ...string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	// git would take a name that starts with a colon for a pattern.
	input := "./" + strings.Join(files, "\x00./") + "\x00"
	out, err := r.Run(input, append([]string{"check-ignore", "--stdin", "-z"}, options...)...)
	return splitNUL(strings.ReplaceAll("\x00"+out, "\x00./", "\x00")), unlessNo(err)
}

// NameSome lists the first few of some files, for a message.
func NameSome(files []string) string {
	const most = 10
	if len(files) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(files[:most], ", "), len(files)-most)
	}
	return strings.Join(files, ", ")
}
