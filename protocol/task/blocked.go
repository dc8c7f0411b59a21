package task

import (
	"io/fs"
	"os"
	"sync"
	"time"

	"swarmbox/protocol/safedir"
)

// blocked has, by path, the records that were blocked when this process read them. At each link of a
// chain the daemon looks at all that come after it, and parsing those again would take most of its time.
var blocked sync.Map

type remembered struct {
	file   fs.FileInfo
	record Record
}

// settled is the age from which a file's time tells it from any later one of that name.
const settled = 2 * time.Second

func remember(dir safedir.Dir, file string, info fs.FileInfo, r *Record) {
	if r.End == nil && r.Last().Parked == Prerequisites && time.Since(info.ModTime()) > settled {
		blocked.Store(dir.Path(file), remembered{info, *r})
	}
}

// recall returns a copy of a remembered record if its file is still the same, and else nil.
func recall(dir safedir.Dir, file string) *Record {
	path := dir.Path(file)
	value, found := blocked.Load(path)
	if !found {
		return nil
	}
	was := value.(remembered)
	now, err := os.Lstat(path)
	if err != nil || !os.SameFile(now, was.file) || !now.ModTime().Equal(was.file.ModTime()) || now.Size() != was.file.Size() {
		blocked.Delete(path)
		return nil
	}
	return &was.record
}
