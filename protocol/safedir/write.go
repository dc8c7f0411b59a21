package safedir

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

// TmpExtension ends the name of a file that is still being written.
const TmpExtension = ".tmp"

// Fill makes a new file and has it written. It never writes through whatever
// had the name before, and leaves no file if the writing fails.
func (d Dir) Fill(name string, write func(*os.File) error) error {
	var file *os.File
	create := func() (err error) {
		file, err = d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		return err
	}
	err := d.withParent(name, create)
	if errors.Is(err, fs.ErrExist) {
		if err = d.root.Remove(name); err == nil {
			err = create()
		}
	}
	if err != nil {
		return d.explain("write", name, err)
	}
	if err = errors.Join(write(file), file.Close()); err != nil {
		_ = d.Remove(name) // or else the next sweep does
	}
	return d.explain("write", name, err)
}

// Write writes and syncs a file that is then to be renamed into place. A mode of
// 0 follows the umask.
func (d Dir) Write(name string, data []byte, mode fs.FileMode) error {
	return d.Fill(name, func(file *os.File) error {
		if mode != 0 {
			_ = file.Chmod(mode) // some shared file systems have no modes
		}
		if _, err := file.Write(data); err != nil {
			return err
		}
		// Without this, a power cut could keep the rename and lose the bytes.
		return file.Sync()
	})
}

// WriteUnsynced writes a small file that a power cut may take without harm.
func (d Dir) WriteUnsynced(name string, data []byte) error {
	return d.Fill(name, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// Replace swaps a file's content in one step, for readers that take no lock.
func (d Dir) Replace(name string, data []byte) error {
	return d.putInPlace(ownTmp(name), name, d.Write(ownTmp(name), data, 0))
}

// ReplaceUnsynced is Replace for a file that a power cut may empty without harm.
func (d Dir) ReplaceUnsynced(name string, data []byte) error {
	return d.putInPlace(ownTmp(name), name, d.WriteUnsynced(ownTmp(name), data))
}

// ownTmp differs between processes, which may replace the same file with no lock.
func ownTmp(name string) string { return name + "." + strconv.Itoa(os.Getpid()) + TmpExtension }

// ReplaceJSON is Replace for a value whose writers take turns. They share one temporary
// name, so crashes leave at most one such file.
func (d Dir) ReplaceJSON(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.putInPlace(name+TmpExtension, name, d.Write(name+TmpExtension, append(data, '\n'), 0))
}

// StoreJSON is ReplaceJSON for a file whose name must survive a power cut too.
func (d Dir) StoreJSON(name string, value any) error {
	if err := d.ReplaceJSON(name, value); err != nil {
		return err
	}
	return d.Sync(path.Dir(name))
}

// putInPlace renames a temporary file, unless writing it has failed.
func (d Dir) putInPlace(tmp, name string, written error) error {
	if written != nil {
		return written
	}
	if err := d.Rename(tmp, name); err != nil {
		return errors.Join(err, d.Remove(tmp))
	}
	return nil
}

// Touch makes an empty file, unless there is one of that name.
func (d Dir) Touch(name string) error {
	err := d.withParent(name, func() error {
		file, err := d.OpenFile(name, os.O_RDONLY|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		return file.Close()
	})
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return d.explain("create", name, err)
}

// MakeDir makes those of some folders that are missing, and their parents, durably.
func (d Dir) MakeDir(dirs ...string) (failed error) {
	var parents []string
	for _, dir := range dirs {
		err := d.withParent(dir, func() error { return d.root.Mkdir(dir, 0o777) })
		if err == nil && !slices.Contains(parents, path.Dir(dir)) {
			parents = append(parents, path.Dir(dir))
		}
		if !errors.Is(err, fs.ErrExist) {
			failed = errors.Join(failed, d.explain("make", dir, err))
		}
	}
	for _, parent := range parents {
		failed = errors.Join(failed, d.Sync(parent))
	}
	return failed
}

// withParent runs a step that creates name, making its folder if that is missing.
func (d Dir) withParent(name string, step func() error) error {
	err := step()
	parent := path.Dir(name)
	if parent == "." || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.MakeDir(parent); err != nil {
		return err
	}
	return step()
}

// Rename moves a file or a folder in one step.
func (d Dir) Rename(from, to string) error {
	return d.explain("move a file to", to, d.withParent(to, func() error { return d.root.Rename(from, to) }))
}

// Move is a Rename that survives a power cut.
func (d Dir) Move(from, to string) error {
	if err := d.Rename(from, to); err != nil {
		return err
	}
	return d.Sync(path.Dir(to))
}

// Remove deletes a file or an empty folder, if it is there.
func (d Dir) Remove(name string) error {
	if err := d.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return d.explain("remove", name, err)
	}
	return nil
}

// Sweep removes the leftover files in dir. It reports no error, since they do no
// harm and the next sweep tries again.
func (d Dir) Sweep(dir string, leftover func(name string) bool) {
	names, _ := d.List(dir)
	for _, name := range names {
		if leftover(name) {
			_ = d.Remove(path.Join(dir, name))
		}
	}
}

// Sync makes the names in a folder survive a power cut.
func (d Dir) Sync(dir string) error {
	file, err := d.openDir(dir)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	// A file system that cannot sync a folder has nothing more to offer.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return d.explain("sync", dir, err)
}

// Parallel calls do for each number below n, several at a time, and returns the
// first error. A file system commits simultaneous syncs together, which saves
// most of their cost.
func Parallel(n int, do func(i int) error) error {
	const most = 8
	errs := make([]error, n)
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = do(i)
		}
	}
	var others sync.WaitGroup
	for range min(n, most) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return cmp.Or(errs...)
}
