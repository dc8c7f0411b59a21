package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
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

// What the setting `keep` names is copied into each new clone, and replaced after each check
// that passes. No clone shares it with another, so an agent cannot change what a check sees.

func (s *Store) kept(name string) string { return filepath.Join(s.dir, keptDir, protocol.Digest(name)) }

// lockKept keeps a copy from being made of a folder that is being replaced.
func (s *Store) lockKept(take func(safedir.Dir, string) (*safedir.Lock, error)) (*safedir.Lock, error) {
	dir, err := s.makeDir(keptDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return take(dir, lockFile)
}

// seed copies the kept folders with their files' times, by which build tools judge them.
func (f *Folder) seed() error {
	if f.store.keep == nil {
		return nil
	}
	lock, err := f.store.lockKept(safedir.Dir.LockShared)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, name := range f.store.keep {
		from, to := f.store.kept(name), filepath.Join(f.Dir, name)
		if !project.Exists(from) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return err
		}
		if out, err := exec.Command("cp", "-RPp", from, to).CombinedOutput(); err != nil {
			return fmt.Errorf("cannot copy what is kept of %s: %w: %s", name, err, out)
		}
	}
	return nil
}

// checkKept refuses a folder that is not ignored: a source that a task has deleted would stay there.
func (f *Folder) checkKept(clone gitcli.Repo) error {
	for _, name := range f.store.keep {
		ignored, err := clone.Ignored([]string{name + "/"})
		if err == nil && len(ignored) == 0 {
			err = fmt.Errorf("`keep` names %s, which git does not ignore; add it to .gitignore and commit that", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Keep moves the folders that are to be kept out of a clone whose check has passed.
func (f *Folder) Keep() error {
	if f.store.keep == nil {
		return nil
	}
	lock, err := f.store.lockKept(safedir.Dir.Lock)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, name := range f.store.keep {
		// The check may have made none, or left a link on the way that leads out of the clone.
		built, err := f.home.Sub(strings.Split(filepath.Base(f.Dir)+"/"+name, "/")...)
		if err != nil {
			continue
		}
		built.Close()
		if err := f.store.discard(f.store.kept(name)); err != nil {
			return err
		}
		if err := os.Rename(built.Path("."), f.store.kept(name)); err != nil {
			return err
		}
	}
	return nil
}
