package queue

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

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
