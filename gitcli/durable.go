package gitcli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// syncObjects makes all that a commit adds to its ancestor survive a power cut. By
// default git syncs only its packs, and each agent's new objects are loose files.
func (m *Mover) syncObjects(ancestor, commit string) error {
	ids, err := m.repo.run("", "rev-list", "--objects", "--no-object-names", commit, "^"+ancestor)
	if err != nil {
		return err
	}
	objects := filepath.Join(m.layout.Common, "objects")
	folders := map[string]bool{objects: true}
	for id := range strings.FieldsSeq(ids) {
		folder := filepath.Join(objects, id[:2])
		folders[folder] = true
		err = errors.Join(err, syncPath(filepath.Join(folder, id[2:])))
	}
	for folder := range folders {
		err = errors.Join(err, syncPath(folder))
	}
	return err
}

// syncRef makes the renaming that moved a branch survive a power cut.
func (m *Mover) syncRef(branch string) error {
	return errors.Join(
		syncPath(filepath.Dir(filepath.Join(m.layout.Common, "refs/heads", branch))),
		syncPath(filepath.Join(m.layout.Common, "reftable")))
}

// syncPath passes over what is not there, as an object in a pack is not, and over a
// file system that cannot sync a folder.
func syncPath(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	for _, harmless := range []error{fs.ErrNotExist, syscall.ENOTDIR, syscall.EINVAL, errors.ErrUnsupported} {
		if errors.Is(err, harmless) {
			return nil
		}
	}
	return err
}
