package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

// Git LFS keeps a large file's content beside the objects, so no pack carries it.

// largeFiles returns where, within a git folder, the contents of a commit's large files lie.
func (s *Store) largeFiles(commit string) (names []string, err error) {
	out, err := s.root.Run("", "lfs", "ls-files", "--long", commit)
	for line := range strings.Lines(out) {
		if id, _, _ := strings.Cut(line, " "); protocol.IsCommitID(id) {
			names = append(names, filepath.Join(largeDir, id[:2], id[2:4], id))
		}
	}
	return names, err
}

const largeDir = "lfs/objects"

// bringLargeFiles copies those that the person has. The checkout fetches any others.
func (f *Folder) bringLargeFiles(commits []string) error {
	common := f.store.layout.Common
	// The folder alone says little: other tools make it too, in repositories that have no such files.
	if entries, _ := os.ReadDir(filepath.Join(common, largeDir)); len(entries) == 0 {
		return nil
	}
	git, err := os.OpenRoot(filepath.Join(f.Dir, ".git"))
	if err != nil {
		return err
	}
	defer git.Close()
	for _, commit := range commits {
		names, err := f.store.largeFiles(commit)
		for _, name := range names {
			err = errors.Join(err, copyTree(filepath.Join(common, name), git, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeLargeFiles hands each new one to LFS, which stores it under the name that its bytes deserve.
func (f *Folder) takeLargeFiles(commit string) error {
	git, err := f.Git()
	if err != nil {
		return err
	}
	defer git.Close()
	if used, _ := git.Exists(largeDir); !used {
		return nil
	}
	names, err := f.store.largeFiles(commit)
	if err != nil {
		return err
	}
	for _, name := range names {
		stored := filepath.Join(f.store.layout.Common, name)
		// One that the clone lacks too has never been fetched.
		if inClone, _ := git.Exists(name); !inClone || project.Exists(stored) {
			continue
		}
		file, err := git.OpenFile(name, os.O_RDONLY)
		if err == nil {
			_, err = f.store.root.Feed(file, "lfs", "clean")
			file.Close()
		}
		if err != nil || !project.Exists(stored) {
			return f.broken(cmp.Or(err, fmt.Errorf("the large file %s is damaged", name)))
		}
	}
	return nil
}
