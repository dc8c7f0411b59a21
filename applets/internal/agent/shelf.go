package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

// The shelf holds what belongs to one task but is no matter for git: a repository
// that was cloned into the worktree, or a cache that only that task ignores.
const shelfDir = "shelf"

func (m *move) inTree(names ...string) string {
	return filepath.Join(m.Role.Path, filepath.Join(names...))
}

func (h hop) shelf() string { return protocol.Digest(h.Task, h.Run)[:8] + "-" }

// shelve moves files and folders out of the next task's way.
func (m *move) shelve(owner hop, files []string) error {
	if len(files) == 0 {
		return nil
	}
	shelves := m.inTree(project.RuntimeDir, shelfDir)
	if err := os.MkdirAll(shelves, 0o777); err != nil {
		return err
	}
	shelf, err := os.MkdirTemp(shelves, owner.shelf())
	if err != nil {
		return err
	}
	for _, file := range files {
		to := filepath.Join(shelf, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o777), os.Rename(m.inTree(file), to)); err != nil {
			return err
		}
	}
	m.Env.Notef("These are moved to %s until their task is back:\n%s", shelf, ListFiles(files))
	return nil
}

// unshelve brings a task's files back. One whose place is taken stays on the shelf.
func (m *move) unshelve() error {
	shelves := m.inTree(project.RuntimeDir, shelfDir)
	entries, _ := os.ReadDir(shelves) // there is seldom any
	for _, entry := range entries {
		if m.to != (hop{}) && strings.HasPrefix(entry.Name(), m.to.shelf()) {
			if err := moveInto(filepath.Join(shelves, entry.Name()), m.Role.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

func moveInto(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		source, place := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch taken, missing := os.Lstat(place); {
		case errors.Is(missing, fs.ErrNotExist):
			err = errors.Join(err, os.Rename(source, place))
		case missing == nil && taken.IsDir() && entry.IsDir():
			err = errors.Join(err, moveInto(source, place))
		}
	}
	_ = os.Remove(from) // fails unless it is empty
	return err
}
