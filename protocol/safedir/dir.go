// Package safedir works in folders that an untrusted program can also write to.
// A link cannot lead it out of the folder, a FIFO cannot block it, and its writes
// can be made to survive a power cut. It knows nothing of handoffs.
package safedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Dir is an open folder. The names that its methods take are relative to it.
type Dir struct {
	root *os.Root
	path string
}

// Open opens the folder at an absolute path.
func Open(path string) (Dir, error) {
	// The dot makes the open fail on a FIFO, where it would wait for a writer.
	root, err := os.OpenRoot(path + "/.")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = path
	}
	return Dir{root, path}, err
}

// Close releases the folder.
func (d Dir) Close() { d.root.Close() }

// Path returns the absolute path of a name.
func (d Dir) Path(name string) string { return filepath.Join(d.path, name) }

// explain makes an error name its file in full.
func (d Dir) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return &fs.PathError{Op: "cannot " + verb, Path: d.Path(name), Err: err}
}

// Sub opens a folder within this one, by the names on the way there. It refuses any link, even
// one that stays inside: in the project root, that could lead to another role's queue.
func (d Dir) Sub(names ...string) (Dir, error) {
	sub, err := d.child(names[0])
	if err != nil || len(names) == 1 {
		return sub, err
	}
	defer sub.Close()
	return sub.Sub(names[1:]...)
}

func (d Dir) child(name string) (Dir, error) {
	entry, err := d.root.Lstat(name)
	if err != nil {
		return Dir{}, d.explain("open", name, err)
	}
	root, err := d.root.OpenRoot(name + "/.")
	if err == nil {
		var opened fs.FileInfo
		opened, err = root.Stat(".")
		if err == nil && os.SameFile(entry, opened) {
			return Dir{root, d.Path(name)}, nil
		}
		root.Close()
	}
	if err == nil || !entry.IsDir() {
		err = errors.New("it is a link or a file; it must be a folder of its own")
	}
	return Dir{}, d.explain("open", name, err)
}

// Stat describes a file, and follows no link.
func (d Dir) Stat(name string) (fs.FileInfo, error) {
	info, err := d.root.Lstat(name)
	return info, d.explain("look for", name, err)
}

// Modified returns when a file was last written, or the zero time.
func (d Dir) Modified(name string) time.Time {
	if info, err := d.Stat(name); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// Exists reports whether anything has that name.
func (d Dir) Exists(name string) (bool, error) {
	_, err := d.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// OpenFile is os.OpenFile, except that it never waits on a FIFO.
func (d Dir) OpenFile(name string, flag int) (*os.File, error) {
	file, err := d.root.OpenFile(name, flag|syscall.O_NONBLOCK, 0o666)
	return file, d.explain("open", name, err)
}

func (d Dir) openDir(dir string) (*os.File, error) {
	return d.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY)
}

// List returns the names in a folder, in no order. A missing folder is empty.
func (d Dir) List(dir string) ([]string, error) { return d.ListSome(dir, math.MaxInt) }

// ListSome is List with a limit on the number of names.
func (d Dir) ListSome(dir string, most int) ([]string, error) {
	file, err := d.openDir(dir)
	if err == nil {
		defer file.Close()
	}
	var names, more []string
	for err == nil && len(names) < most {
		more, err = file.Readdirnames(most - len(names))
		names = append(names, slices.DeleteFunc(more, isLeftByMac)...)
	}
	if err == io.EOF || errors.Is(err, fs.ErrNotExist) {
		return names, nil
	}
	return names, d.explain("list", dir, err)
}

// isLeftByMac knows Finder's settings, and the companion that holds a file's
// attributes on a drive that has none.
func isLeftByMac(name string) bool { return name == ".DS_Store" || strings.HasPrefix(name, "._") }

// Damage is the error for a file that is itself at fault, so that trying again
// is no use.
type Damage struct {
	Path  string
	Cause error
}

func (d *Damage) Error() string { return d.Path + ": " + d.Cause.Error() }

// IsDamage reports whether an error is a *Damage.
func IsDamage(err error) bool {
	_, ok := errors.AsType[*Damage](err)
	return ok
}

// Read returns a regular file of at most limit bytes. Any other is a *Damage.
func (d Dir) Read(name string, limit int64) ([]byte, fs.FileInfo, error) {
	notRegular := func() error { return &Damage{d.Path(name), errors.New("not a regular file")} }
	info, err := d.root.Lstat(name)
	if err != nil {
		return nil, nil, d.explain("read", name, err)
	}
	if !info.Mode().IsRegular() {
		return nil, nil, notRegular()
	}
	file, err := d.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil, nil, d.explain("read", name, err)
	}
	defer file.Close()
	// The file may have been replaced since the first look.
	info, err = file.Stat()
	switch {
	case err != nil:
		return nil, nil, d.explain("read", name, err)
	case !info.Mode().IsRegular():
		return nil, nil, notRegular()
	case info.Size() > limit:
		cause := fmt.Errorf("too large: %d bytes, and the limit is %d MiB", info.Size(), limit>>20)
		return nil, nil, &Damage{d.Path(name), cause}
	}
	// Read to the end, whatever the size: sshfs gives that of the file which has the name now, and
	// another machine may have replaced the one that we have open.
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(file, limit))
	return data.Bytes(), info, d.explain("read", name, err)
}

// ReadJSON is Read into a value. A file that does not hold one is a *Damage.
func (d Dir) ReadJSON(name string, limit int64, value any) (fs.FileInfo, error) {
	data, info, err := d.Read(name, limit)
	if err != nil {
		return info, err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return info, &Damage{d.Path(name), err}
	}
	return info, nil
}

// IsUnreachable reports whether an error is a network file system's way to say
// that its server cannot be reached for now.
func IsUnreachable(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.EIO, syscall.ETIMEDOUT, syscall.EHOSTDOWN, syscall.EHOSTUNREACH},
		errno)
}
