package workspace

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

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
