package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"
)

// LookEvery is how often a supervisor looks at what it depends on.
const LookEvery = time.Second

// ErrDeleted is the cause of a context that UntilDeleted ended.
var ErrDeleted = errors.New("the project was deleted")

// UntilDeleted returns a context that also ends once the project is deleted,
// since no command could reach its processes any more.
func UntilDeleted(parent context.Context, root string) (context.Context, error) {
	folder, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		defer folder.Close()
		for ; ctx.Err() == nil; time.Sleep(LookEvery) {
			if isDeleted(folder) {
				cancel(ErrDeleted)
			}
		}
	}()
	return ctx, nil
}

// isDeleted goes by a folder that has been kept open. One that was moved, or whose
// mount is gone, still has its .git, or fails in another way than by lacking it.
func isDeleted(folder *os.Root) bool {
	if _, err := folder.Lstat(".git"); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	atPath, err := os.Stat(folder.Name())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	opened, _ := folder.Stat(".") // a deleted folder may fail even this
	return !os.SameFile(opened, atPath)
}
