package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

// includeFile, in the root, names the ignored files that worktrees and clones need.
const includeFile = ".worktreeinclude"

// Included returns the person's ignored files that the project's .worktreeinclude names.
func Included(root string) ([]string, error) {
	if !project.Exists(filepath.Join(root, includeFile)) {
		return nil, nil
	}
	source := gitcli.Repo{Dir: root}.WithoutHooks()
	files, err := source.Matching(includeFile)
	if err != nil {
		return nil, err
	}
	return source.Ignored(slices.DeleteFunc(files, func(file string) bool {
		return project.Inside(file, project.RuntimeDir) || project.Inside(file, project.WorktreesDir)
	}))
}

// CheckIncluded refuses installed packages. They hold paths into the person's checkout, so
// a task's tests would run the person's code, and they are never what a fresh clone has.
func CheckIncluded(files []string) error {
	for _, file := range files {
		dir, _, isPackages := strings.Cut("/"+file+"/", "/node_modules/")
		switch {
		case isPackages:
			dir = path.Join(".", dir, "node_modules")
		case path.Base(file) == "pyvenv.cfg":
			dir = path.Dir(file)
		default:
			continue
		}
		return fmt.Errorf("%s names %s, whose packages lead back to your checkout.\n"+
			"Remove that line, and install them with `setup COMMAND` in swarmforge/handoff.conf", includeFile, dir)
	}
	return nil
}

// include copies those files to a new clone. It hides them there by name, so that they stay
// out of a commit even if the task rewrites .gitignore.
func (f *Folder) include() error {
	root := f.store.root.Dir
	files, err := Included(root)
	if err == nil {
		err = CheckIncluded(files)
	}
	if err == nil {
		err = CopyIncluded(root, f.Dir, files)
	}
	if err != nil || len(files) == 0 {
		return err
	}
	return gitcli.Layout{Common: filepath.Join(f.Dir, ".git")}.Exclude(files...)
}

// CopyIncluded copies some of the root's files to a checkout, but for those that it has.
func CopyIncluded(root, checkout string, files []string) error {
	top, err := os.OpenRoot(checkout)
	if err != nil {
		return err
	}
	defer top.Close()
	for _, file := range files {
		// git lists a nested repository as one folder, which is no file to copy.
		if !strings.HasSuffix(file, "/") {
			err = errors.Join(err, copyMissing(filepath.Join(root, file), top, file))
		}
	}
	return err
}

// copyTree is copyMissing for a file or a whole folder, which need not exist.
func copyTree(source string, top *os.Root, name string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return nil
	}
	return filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(file, ".sample") {
			return err
		}
		return copyMissing(file, top, name+file[len(source):])
	})
}

// copyMissing copies a file or a link, unless top has one of that name.
func copyMissing(source string, top *os.Root, name string) error {
	if _, err := top.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// By a rename, so that half a copy is never taken for the file.
	partial := name + ".swarmbox-partial"
	if err := errors.Join(top.MkdirAll(filepath.Dir(name), 0o777), top.RemoveAll(partial)); err != nil {
		return err
	}
	info, err := os.Stat(source)
	isFile := err == nil && info.Mode().IsRegular()
	if target, notLink := os.Readlink(source); notLink == nil {
		// A link within the checkout works in the copy too. Any other would miss from there, or
		// lead where a sandbox cannot follow, so it is replaced by its file.
		if !filepath.IsAbs(target) && filepath.IsLocal(filepath.Join(filepath.Dir(name), target)) {
			return top.Symlink(target, name)
		}
		if resolved, err := filepath.EvalSymlinks(source); !isFile && err == nil {
			return top.Symlink(resolved, name)
		}
	}
	if !isFile {
		return nil
	}
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := top.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Close()); err != nil {
		return err
	}
	return top.Rename(partial, name)
}
