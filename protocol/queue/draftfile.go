package queue

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"swarmbox/protocol"
)

// A DraftFile is a draft as it was read. Its identity lets a send that was
// killed be repeated without queueing the handoff twice.
type DraftFile struct {
	Path string
	Data []byte // one byte over the limit, if it is too large
	key  string // "" for a pipe, which cannot be read again
	// changed tells it from a copy that is later put in its place, with the same times.
	changed string
}

// ReadDraft reads the draft at an absolute path.
func ReadDraft(path string) (*DraftFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return nil, err
	}
	draft, err := DraftFrom(path, file)
	// Not by its inode, which a network file system may number anew at any time.
	if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && !namesDescriptor(path) {
		draft.key = protocol.Digest(string(draft.Data), filepath.Base(path), strconv.FormatInt(stat.Mtim.Nano(), 10))
		draft.changed = strconv.FormatInt(stat.Ctim.Nano(), 10)
	}
	return draft, err
}

// namesDescriptor reports whether a path such as /dev/stdin only lends a file,
// which is then not ours to delete. A file in /dev/shm is one like any other.
func namesDescriptor(file string) bool {
	dir := path.Dir(file)
	return dir == "/dev" || dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/") && path.Base(dir) == "fd"
}

// DraftFrom reads a draft that is no file.
func DraftFrom(name string, r io.Reader) (*DraftFile, error) {
	data, err := io.ReadAll(io.LimitReader(r, protocol.MaxDraft+1))
	return &DraftFile{Path: name, Data: data}, err
}
