//go:build !linux

package queue

import (
	"path"

	"golang.org/x/sys/unix"
)

// mkfifo has to go by path, since older macOS has no mkfifoat. Opening the
// folder first refuses a link that is already in place.
func (f folder) mkfifo(name string) error {
	dir, err := f.openDir(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Mkfifo(f.abs(name), 0o666)
}
