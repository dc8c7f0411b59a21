package queue

import (
	"fmt"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// causeExtension ends the name of the file that says why a handoff failed.
const causeExtension = ".error"

// maxFileName is the longest name that a file system takes.
const maxFileName = 255

// A Rejected is a file in failed/.
type Rejected struct {
	Path  string
	Cause string
	At    time.Time
	Item  *Item // nil if it is no handoff at all
}

func (r Rejected) is(ref string) bool {
	name := path.Base(r.Path)
	return path.Base(ref) == name || ref == protocol.IDOf(name) || r.Item != nil && r.Item.Is(ref)
}

// Reject moves a file that can never be used to failed/, with the cause beside
// it, and returns where it went.
func (q *Queue) Reject(file string, cause error) (string, error) {
	name := path.Base(file)
	if len(name+causeExtension) > maxFileName {
		name = protocol.Suffixed(name, "")
	}
	to, err := q.freeName(FailedDir, name)
	if err != nil {
		return "", err
	}
	// The cause goes first, so that no file is ever found there without one.
	if err := q.Dir.Write(to+causeExtension, fmt.Appendln(nil, cause), 0); err != nil {
		return "", err
	}
	return q.Dir.Path(to), q.Dir.Move(file, to)
}

// FailedBefore reports whether a handoff of that name was rejected and then put
// back. Its cause stays in failed/ until ClearCause.
func (q *Queue) FailedBefore(name string) bool {
	failed, _ := q.Dir.Exists(path.Join(FailedDir, name+causeExtension))
	return failed
}

// ClearCause removes the cause of a rejected file that has been put back.
func (q *Queue) ClearCause(name string) error {
	file := path.Join(FailedDir, name)
	if still, err := q.Dir.Exists(file); still || err != nil || len(name+causeExtension) > maxFileName {
		return nil
	}
	return q.Dir.Remove(file + causeExtension)
}

// Dismiss keeps a file that will never be delivered, where status does not
// show it, and returns where it went.
func (q *Queue) Dismiss(file string) (string, error) {
	to, err := q.freeName(DismissedDir, path.Base(file))
	if err != nil {
		return "", err
	}
	if err := q.Dir.Rename(file, to); err != nil {
		return "", err
	}
	_ = q.Dir.Rename(file+causeExtension, to+causeExtension) // there may be none
	return q.Dir.Path(to), q.Dir.Sync(DismissedDir)
}

func (q *Queue) rejected() (all []Rejected, err error) {
	names, err := q.Handoffs(FailedDir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		file := path.Join(FailedDir, name)
		r := Rejected{Path: q.Dir.Path(file), Cause: "no cause was recorded", At: q.Dir.Modified(file)}
		if cause, info, err := q.Dir.Read(file+causeExtension, MaxCopy); err == nil {
			r.Cause = protocol.OneLine(string(cause))
			r.At = info.ModTime()
		}
		if r.Item, err = q.LoadSound(file, IgnoreDamage); err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

// givenUp returns the completed work that an agent gave up, and that nobody has
// retried or cancelled since.
func (q *Queue) givenUp() (all []*Work, err error) {
	names, err := q.Dir.List(gaveUpDir)
	if err != nil {
		return nil, err
	}
	for name := range inOrder(names) {
		w, err := q.LoadWork(CompletedDir, name, IgnoreDamage)
		if err != nil {
			return nil, err
		}
		w.Items = slices.DeleteFunc(w.Items, func(item *Item) bool { return !item.GivenUp() })
		if len(w.Items) > 0 {
			all = append(all, w)
		}
	}
	return all, nil
}
