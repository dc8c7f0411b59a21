package queue

import (
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A bell is a FIFO that says "look now". It only saves time: whoever listens to
// one also looks at intervals, for file systems that have no FIFOs.

// ring reports whether someone was listening.
func (f folder) ring(name string) bool {
	file, err := f.openBell(name, os.O_WRONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	// Straight to the descriptor, so that a full FIFO fails and does not wait:
	// it has been rung enough.
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = syscall.Write(int(fd), []byte{0}) })
	}
	return true
}

func (f folder) openBell(name string, access int) (*os.File, error) {
	file, err := f.root.OpenFile(name, access|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		file.Close()
		return nil, fs.ErrInvalid
	}
	return file, nil
}

// listen passes each ring on to rung, without waiting, until it is closed.
func (f folder) listen(name string, rung chan<- struct{}) (io.Closer, error) {
	// Open for writing too, or every caller's close would read as the end.
	file, err := f.openBell(name, os.O_RDWR)
	if err != nil {
		_ = f.remove(name)
		_ = f.mkfifo(name) // another listener may have won; the open tells
		if file, err = f.openBell(name, os.O_RDWR); err != nil {
			return nil, f.explain("listen to", name, err)
		}
	}
	defer file.Close()
	// On macOS, Go polls a FIFO only if it did not open it itself.
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, f.explain("listen to", name, err)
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
