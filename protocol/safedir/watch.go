package safedir

import (
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// settling is longer than the coarsest file system's timestamps. A second change
// within it may leave the same timestamp as the first.
const settling = 2100 * time.Millisecond

// A Watch tells, for one stat per path, whether files or folders may have
// changed. It compares timestamps only with each other, never with a clock.
type Watch struct {
	paths     []string
	seen      []version
	unsettled time.Time // the latest time that one was seen to change
}

type version struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

// NewWatch watches files and folders by their absolute paths.
func NewWatch(paths ...string) *Watch { return &Watch{paths: paths} }

// Changed errs on the side of true, and is true the first time.
func (w *Watch) Changed() bool {
	changed := w.seen == nil
	if changed {
		w.seen = make([]version, len(w.paths))
	}
	for i, path := range w.paths {
		var stat unix.Stat_t
		_ = unix.Stat(path, &stat) // a missing file is the zero version
		if now := (version{stat.Ino, stat.Size, stat.Ctim}); now != w.seen[i] {
			w.seen[i] = now
			changed = true
		}
	}
	switch {
	case changed:
		w.unsettled = time.Now()
	case w.unsettled.IsZero():
		return false
	case time.Since(w.unsettled) > settling:
		w.unsettled = time.Time{} // after this last look
	}
	return true
}

// A bell is a FIFO that says "look now". It only saves time: whoever listens to
// one also looks at intervals, for file systems that have no FIFOs.

// Ring rings a bell, and reports whether someone was listening.
func (d Dir) Ring(name string) bool {
	file, err := d.openBell(name, os.O_WRONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	// file.Write would wait for room in a full FIFO, whose listener needs no more rings.
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = syscall.Write(int(fd), []byte{0}) })
	}
	return true
}

func (d Dir) openBell(name string, access int) (*os.File, error) {
	file, err := d.OpenFile(name, access)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		file.Close()
		return nil, fs.ErrInvalid
	}
	return file, nil
}

// Listen passes each ring on to rung, without waiting, until it is closed.
func (d Dir) Listen(name string, rung chan<- struct{}) (io.Closer, error) {
	// Open for writing too, or every caller's close would read as the end.
	file, err := d.openBell(name, os.O_RDWR)
	if err != nil {
		_ = d.Remove(name)
		_ = d.mkfifo(name) // another listener may have won; the open tells
		if file, err = d.openBell(name, os.O_RDWR); err != nil {
			return nil, d.explain("listen to", name, err)
		}
	}
	defer file.Close()
	// On macOS, Go polls a FIFO only if it did not open it itself.
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, d.explain("listen to", name, err)
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on an open descriptor
	bell := os.NewFile(uintptr(fd), name)
	go func() {
		var rings [512]byte
		for {
			if _, err := bell.Read(rings[:]); err != nil {
				return
			}
			select {
			case rung <- struct{}{}:
			default:
			}
		}
	}()
	return bell, nil
}
