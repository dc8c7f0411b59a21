package queue

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// A folder is a directory that its user cannot be led out of, or hung in, by
// the links and FIFOs that an agent may plant there. Names are relative to it.
type folder struct {
	root *os.Root
	path string
}

func openFolder(dir string) (folder, error) {
	// The dot makes the open fail on a FIFO, where it would wait for a writer.
	root, err := os.OpenRoot(dir + "/.")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = dir
	}
	return folder{root, dir}, err
}

// Close releases the folder.
func (f folder) Close() { f.root.Close() }

func (f folder) abs(name string) string { return filepath.Join(f.path, name) }

// explain makes an error name its file in full.
func (f folder) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return &fs.PathError{Op: "cannot " + verb, Path: f.abs(name), Err: err}
}

// sub opens a folder within this one. It refuses a link, which could lead to
// another role's queue without leaving the project root.
func (f folder) sub(name string, create bool) (folder, error) {
	entry, err := f.root.Lstat(name)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err := f.mkdir(name); err != nil {
			return folder{}, err
		}
		entry, err = f.root.Lstat(name)
	}
	if err != nil {
		return folder{}, f.explain("open", name, err)
	}
	root, err := f.root.OpenRoot(name + "/.")
	if err == nil {
		var opened fs.FileInfo
		if opened, err = root.Stat("."); err == nil && os.SameFile(entry, opened) {
			return folder{root, f.abs(name)}, nil
		}
		root.Close()
	}
	if err == nil || !entry.IsDir() {
		err = errors.New("it is a link or a file; it must be a folder of its own")
	}
	return folder{}, f.explain("open", name, err)
}

// mkdir makes a folder and its parents, durably.
func (f folder) mkdir(dir string) error {
	err := f.within(dir, func() error { return f.root.Mkdir(dir, 0o777) })
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return f.explain("make", dir, err)
	}
	return f.sync(path.Dir(dir))
}

// within runs a step that creates name, making its folder if that is missing.
func (f folder) within(name string, step func() error) error {
	err := step()
	if dir := path.Dir(name); dir != "." && errors.Is(err, fs.ErrNotExist) {
		if err = f.mkdir(dir); err == nil {
			err = step()
		}
	}
	return err
}

func (f folder) exists(name string) (bool, error) {
	_, err := f.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, f.explain("look for", name, err)
}

func (f folder) openDir(dir string) (*os.File, error) {
	return f.root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NONBLOCK, 0)
}

// list returns the names in a folder, in no order. A missing folder is empty.
func (f folder) list(dir string) ([]string, error) { return f.listSome(dir, -1) }

func (f folder) listSome(dir string, most int) ([]string, error) {
	d, err := f.openDir(dir)
	var names []string
	if err == nil {
		defer d.Close()
		names, err = d.Readdirnames(most)
	}
	if err == io.EOF || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, f.explain("list", dir, err)
}

// A Damage is a file that is at fault itself, so that trying again is no use.
type Damage struct {
	Path  string
	Cause error
	name  string
}

func (d *Damage) Error() string { return d.Path + ": " + d.Cause.Error() }

func (f folder) damage(name string, cause error) *Damage { return &Damage{f.abs(name), cause, name} }

// read returns a regular file of at most limit bytes. Any other is a *Damage,
// found without reading it.
func (f folder) read(name string, limit int64) ([]byte, fs.FileInfo, error) {
	info, err := f.root.Lstat(name)
	if err != nil {
		return nil, nil, f.explain("read", name, err)
	} else if !info.Mode().IsRegular() {
		return nil, nil, f.damage(name, errNotRegular)
	}
	file, err := f.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, f.explain("read", name, err)
	}
	defer file.Close()
	// A stamp may have replaced the file since the first look.
	if info, err = file.Stat(); err != nil {
		return nil, nil, f.explain("read", name, err)
	} else if !info.Mode().IsRegular() {
		return nil, nil, f.damage(name, errNotRegular)
	} else if info.Size() > limit {
		return nil, nil, f.damage(name, fmt.Errorf("too large: %d bytes, and the limit is %d MiB", info.Size(), limit>>20))
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, info, f.explain("read", name, err)
}

var errNotRegular = errors.New("not a regular file")
