//go:build !linux

package safedir

import (
	"path"

	"golang.org/x/sys/unix"
)

// mkfifo has to go by path, since older macOS has no mkfifoat. Opening the
// folder first refuses a link that is already in place.
func (d Dir) mkfifo(name string) error {
	parent, err := d.openDir(path.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Mkfifo(d.Path(name), 0o666)
}
