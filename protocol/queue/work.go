package queue

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// MaxCopy is the largest file in an inbox. A copy has the stamps, and a task's
// request and history, beyond what was sent.
const MaxCopy = 4 * protocol.MaxHandoff

// An Item is a handoff file in a queue.
type Item struct {
	*protocol.Handoff
	Path     string
	Modified time.Time
	File     string // Path, within the queue
	Mode     fs.FileMode

	bodyOnDisk bool // and Body is nil
}

// maxBodyKept is the largest body that an item of a batch keeps in memory.
const maxBodyKept = 16 << 10

// dropLargeBody lets a batch of any size be worked on in the memory of a few files.
func (item *Item) dropLargeBody() {
	if len(item.Body) > maxBodyKept {
		item.Body = nil
		item.bodyOnDisk = true
	}
}

// Payload returns the body, which for waiting or current work may have to be read again.
func (item *Item) Payload() ([]byte, error) {
	if !item.bodyOnDisk {
		return item.Body, nil
	}
	data, err := os.ReadFile(item.Path)
	if err != nil {
		return nil, err
	}
	h, err := protocol.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", item.Path, err)
	}
	return h.Body, nil
}

// Name returns the file's name.
func (item *Item) Name() string { return path.Base(item.File) }

// Since returns a stamp, or for a file without it, when that was last written.
func (item *Item) Since(stamp protocol.Header) time.Time {
	if t := item.Time(stamp); !t.IsZero() {
		return t
	}
	return item.Modified
}

// Is reports whether ref is the item's id, name or path.
func (item *Item) Is(ref string) bool {
	return ref == item.Get(protocol.ID) || path.Base(ref) == item.Name()
}

// GivenUp reports whether an agent gave the item up and nobody has dealt with that.
func (item *Item) GivenUp() bool {
	return item.Get(protocol.FailedReason) != "" && item.Get(protocol.CancelledAt) == ""
}

// Work is what a role has accepted: a task, or a batch in its folder.
type Work struct {
	Role      string
	Items     []*Item
	Batch     bool
	Path      string  // of the task's file or the batch's folder
	Unseen    bool    // accepted, but never printed
	Resumed   bool    // printed before
	Forwarded string  // once all of it has been handed on, the id of a handoff that did so
	Sent      []*Item // the handoffs that have handed on any of it
	File      string  // Path, within the queue
}

// Name returns the name of the task's file or the batch's folder.
func (w *Work) Name() string { return path.Base(w.File) }

// SentFor returns the latest handoff that has handed on one of the work's tasks.
func (w *Work) SentFor(task string) *Item {
	for _, sent := range slices.Backward(w.Sent) {
		if slices.Contains(sent.Tasks(), task) {
			return sent
		}
	}
	return nil
}

// forwardOf returns the id of a handoff that has handed on all of an item, or "".
func (w *Work) forwardOf(item *Item) (id string) {
	for _, task := range item.Tasks() {
		sent := w.SentFor(task)
		if sent == nil {
			return ""
		}
		id = sent.Get(protocol.ID)
	}
	return id
}

// ForwardedAs is Forwarded, or for work that was forwarded and then went stale,
// the git_handoff that was sent for it then.
func (w *Work) ForwardedAs() string {
	for _, item := range w.Items {
		if item.Get(protocol.Forwarded) == "" {
			return w.Forwarded
		}
	}
	return cmp.Or(w.Forwarded, w.Items[0].Get(protocol.Forwarded))
}

// Is reports whether ref names the work or one of its files.
func (w *Work) Is(ref string) bool {
	return path.Base(ref) == w.Name() || slices.ContainsFunc(w.Items, func(item *Item) bool { return item.Is(ref) })
}
