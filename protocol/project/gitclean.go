package project

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"swarmbox/protocol"
	"swarmbox/protocol/safedir"
)

// `git clean -xfd` and `git stash -a` delete ignored files, but spare any folder
// that holds a repository. So each folder that must last holds an empty one. The
// runtime folder itself cannot: `git add -A` would then take it for a submodule
// wherever a .gitignore un-ignores folders. Its loose files have spare copies in
// the queue's folder instead.
const (
	spareDir   = QueueDir + "/published"
	ignoreFile = ".gitignore"
	ignoreAll  = "*\n"
)

// Cleaned reports whether git has taken a worktree's published files away.
func Cleaned(worktree string) bool {
	runtime := filepath.Join(worktree, RuntimeDir)
	return !Exists(filepath.Join(runtime, rolesFile)) && Exists(filepath.Join(runtime, spareDir, rolesFile))
}

// RuntimeFile returns the path of a published file in a worktree, or of its
// spare copy while the worktree is Cleaned.
func RuntimeFile(worktree, name string) string {
	if Cleaned(worktree) {
		name = path.Join(spareDir, name)
	}
	return filepath.Join(worktree, RuntimeDir, name)
}

func openRuntime(worktree string) (safedir.Dir, error) {
	if worktree == "" {
		return safedir.Dir{}, errors.New("that role's worktree cannot be reached from here")
	}
	top, err := safedir.Open(worktree)
	if err != nil {
		return safedir.Dir{}, err
	}
	defer top.Close()
	return top.Sub(RuntimeDir)
}

// makeRuntime opens a worktree's runtime folder, and makes it if need be. It
// never makes the worktree.
func (p *Project) makeRuntime(worktree string) (safedir.Dir, error) {
	runtime, err := openRuntime(worktree)
	if errors.Is(err, fs.ErrNotExist) {
		if err = p.makeRuntimeDir(worktree); err == nil {
			runtime, err = openRuntime(worktree)
		}
	}
	if err != nil {
		return runtime, err
	}
	// A .gitignore of our own outranks all of the project's.
	if hidden, err := runtime.Exists(ignoreFile); !hidden && err == nil && !Cleaned(worktree) {
		_, _ = store(runtime, ignoreFile, []byte(ignoreAll), true) // or else the next call does
	}
	return runtime, nil
}

func (p *Project) makeRuntimeDir(worktree string) error {
	top, err := safedir.Open(worktree)
	if err != nil {
		return err
	}
	defer top.Close()
	// What is written into a bare mount point vanishes when the mount returns.
	names, err := top.ListSome(".", 1)
	if err != nil {
		return err
	}
	isCheckout := worktree == p.Root || filepath.Base(filepath.Dir(worktree)) != filepath.Base(RolesDir) &&
		p.ownGitDir(filepath.Base(worktree)) != ""
	if len(names) == 0 && isCheckout {
		return fmt.Errorf("%s is empty; is its file system mounted?", worktree)
	}
	return top.MakeDir(RuntimeDir)
}

// Restore puts back what git has cleaned away from a worktree.
func (p *Project) Restore(worktree string) error {
	if !Cleaned(worktree) {
		return nil
	}
	runtime, err := openRuntime(worktree)
	if err != nil {
		return err
	}
	defer runtime.Close()
	if _, err := store(runtime, ignoreFile, []byte(ignoreAll), true); err != nil {
		return err
	}
	if worktree == p.Root {
		if err := p.HideWorktrees(); err != nil {
			return err
		}
	}
	// roles.tsv goes last, since readers leave the spare copies once it is back.
	for _, name := range []string{socketFile, SettingsFile, rolesFile} {
		data, _, err := runtime.Read(path.Join(spareDir, name), protocol.MaxConfig)
		if err == nil {
			_, err = store(runtime, name, data, true)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// HideWorktrees keeps the roles' worktrees out of the root's commits, whatever
// the project's .gitignore says.
func (p *Project) HideWorktrees() error {
	dir, err := safedir.Open(filepath.Join(p.Root, WorktreesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	_, err = store(dir, ignoreFile, []byte(ignoreAll), true)
	return err
}

// OpenDir opens a folder within a worktree's runtime folder, and changes nothing.
func OpenDir(worktree, name string) (safedir.Dir, error) {
	runtime, err := openRuntime(worktree)
	if err != nil {
		return safedir.Dir{}, err
	}
	defer runtime.Close()
	return runtime.Sub(name)
}

// MakeDir is OpenDir for a folder that must be there, and survive `git clean`.
// It reports whether the folder is new, or was made by another program.
func (p *Project) MakeDir(worktree, name string) (dir safedir.Dir, isNew bool, err error) {
	runtime, err := p.makeRuntime(worktree)
	if err != nil {
		return safedir.Dir{}, false, err
	}
	defer runtime.Close()
	dir, err = runtime.Sub(name)
	if errors.Is(err, fs.ErrNotExist) {
		if err = runtime.MakeDir(name); err == nil {
			dir, err = runtime.Sub(name)
		}
	}
	if err != nil {
		return dir, false, err
	}
	const head = ".git/HEAD"
	info, err := dir.Stat(head)
	if err == nil && info.Size() > 0 {
		return dir, false, nil
	}
	// On a full disk the folder is still of use, and the next call tries again.
	if dir.MakeDir(".git/objects", ".git/refs") == nil {
		_ = dir.WriteUnsynced(head, []byte("ref: refs/heads/none\n"))
	}
	return dir, true, nil
}
