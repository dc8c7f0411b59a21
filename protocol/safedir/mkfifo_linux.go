package safedir

import (
	"path"

	"golang.org/x/sys/unix"
)

func (d Dir) mkfifo(name string) error {
	parent, err := d.openDir(path.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Mkfifoat(int(parent.Fd()), path.Base(name), 0o666)
}
