package safedir

import (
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
