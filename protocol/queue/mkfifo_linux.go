package queue

import (
	"path"

	"golang.org/x/sys/unix"
)

func (f folder) mkfifo(name string) error {
	dir, err := f.openDir(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Mkfifoat(int(dir.Fd()), path.Base(name), 0o666)
}
