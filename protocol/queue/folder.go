package queue

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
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

// create makes a new file, and never writes through whatever had its name.
func (f folder) create(name string) (file *os.File, err error) {
	open := func() error {
		file, err = f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o666)
		return err
	}
	if err = f.within(name, open); errors.Is(err, fs.ErrExist) {
		if err = f.root.Remove(name); err == nil {
			err = open()
		}
	}
	return file, err
}

// write is the one way that a handoff's bytes reach the disk: in a file where no
// reader looks, ready to be renamed into place. A mode of 0 follows the umask.
func (f folder) write(name string, data []byte, mode fs.FileMode) error {
	return f.fill(name, func(file *os.File) error {
		if mode != 0 {
			// Some shared file systems have no modes, and that must not stop the mail.
			_ = file.Chmod(mode)
		}
		if _, err := file.Write(data); err != nil {
			return err
		}
		// Without this, a power cut could keep the rename and lose the bytes.
		return file.Sync()
	})
}

func (f folder) fill(name string, content func(*os.File) error) error {
	file, err := f.create(name)
	if err == nil {
		if err = errors.Join(content(file), file.Close()); err != nil {
			_ = f.remove(name) // or else the next sweep does
		}
	}
	return f.explain("write", name, err)
}

// jot writes a small file that no promise rests on.
func (f folder) jot(name string, data []byte) error {
	return f.fill(name, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// replace swaps a file's content at once, for readers that take no lock.
func (f folder) replace(name string, data []byte) error {
	// Machines and processes that share no lock may publish the same file.
	tmp := name + "." + strconv.Itoa(os.Getpid()) + tmpExtension
	if err := f.write(tmp, data, 0); err != nil {
		return err
	}
	if err := f.rename(tmp, name); err != nil {
		return errors.Join(err, f.remove(tmp))
	}
	return nil
}

const tmpExtension = ".tmp"

// touch makes sure that a file exists. Its name is all that it says.
func (f folder) touch(name string) error {
	err := f.within(name, func() error {
		file, err := f.root.OpenFile(name, os.O_RDONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o666)
		if err == nil {
			err = file.Close()
		}
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return f.explain("create", name, err)
}

func (f folder) rename(from, to string) error {
	return f.explain("move a file to", to, f.within(to, func() error { return f.root.Rename(from, to) }))
}

// remove deletes a file or an empty folder, if it is there.
func (f folder) remove(name string) error {
	if err := f.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return f.explain("remove", name, err)
	}
	return nil
}

// sweep removes the files in dir that are litter. What it cannot remove is left
// for the next sweep: litter never stops the mail.
func (f folder) sweep(dir string, litter func(name string) bool) {
	names, _ := f.list(dir)
	for _, name := range names {
		if litter(name) {
			_ = f.remove(path.Join(dir, name))
		}
	}
}

// sync makes the names in the folders survive a power cut.
func (f folder) sync(dirs ...string) error {
	for _, dir := range dirs {
		d, err := f.openDir(dir)
		if err == nil {
			err = errors.Join(d.Sync(), d.Close())
		}
		// A file system that cannot sync a folder has nothing more to offer.
		if err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
			return f.explain("sync", dir, err)
		}
	}
	return nil
}

// writers is how many files are synced at once. The file system commits their
// metadata together, which is most of the cost.
const writers = 8

// together calls do for each number below n, several at a time.
func together(n, most int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, most) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
}
