package queue

import (
	"bytes"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// A sieve rules files out at three system calls each, which is what lets a
// search of a long history take less than a second. What it lets through is
// read in the ordinary way.
type sieve struct {
	dir    int
	ref    string
	buffer [8192]byte
}

// candidates returns the files, under a name in the folder, that may match.
func (s *sieve) candidates(name string) (files []string) {
	if isHandoff(name) {
		files = []string{name}
	} else if isBatch(name) {
		files = s.batch(name)
	}
	return slices.DeleteFunc(files, s.rulesOut)
}

const sieveFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

func (s *sieve) batch(name string) (files []string) {
	fd, err := unix.Openat(s.dir, name, sieveFlags|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for {
		n, _ := unix.ReadDirent(fd, s.buffer[:])
		if n <= 0 {
			break
		}
		_, _, files = unix.ParseDirent(s.buffer[:n], -1, files)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return !isHandoff(file) })
	for i, file := range files {
		files[i] = name + "/" + file
	}
	return files
}

func (s *sieve) rulesOut(file string) bool {
	if s.ref == "" || path.Base(file) == path.Base(s.ref) {
		return false
	}
	fd, err := unix.Openat(s.dir, file, sieveFlags, 0)
	if err != nil {
		return false
	}
	n, _ := unix.Read(fd, s.buffer[:])
	unix.Close(fd)
	headers, _, whole := bytes.Cut(s.buffer[:max(n, 0)], []byte("\n\n"))
	// A covers header may hold the name with some characters escaped.
	return whole && !bytes.Contains(headers, []byte(s.ref)) && bytes.IndexByte(headers, '\\') < 0
}
