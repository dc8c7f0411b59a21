// Package delivery moves handoffs from outboxes to inboxes, exactly once: it
// admits a file, then stages, commits and publishes each copy. Leases and
// heartbeats give each outbox one daemon. Package queue has the state table.
package delivery

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

const (
	// A round's handoffs share their folder syncs. It is small enough that urgent
	// mail never waits long for one to end.
	maxRoundFiles = 128
	maxRoundBytes = 4 << 20

	retryAfter    = 900 * time.Millisecond // just under the rescan, so that each one retries
	unfinishedFor = 1500 * time.Millisecond
)

// An Event is something that became of a file in an outbox.
type Event struct {
	Kind EventKind
	Name string
	Role string // the recipient, for Published
	Err  error  // the cause, for Failed and Blocked
}

// An EventKind reads as the first word of a line in the daemon's log.
type EventKind string

const (
	Published EventKind = "delivered" // a copy is in a recipient's inbox
	Repeated  EventKind = "repeated"  // it is in sent/ already, and was dropped
	Failed    EventKind = "failed"    // it went to failed/
	Dropped   EventKind = "dropped"   // it went to failed/dismissed/
	Blocked   EventKind = "blocked"   // it stays in the outbox, for a new reason
)

// A Copy is what one recipient gets of a handoff.
type Copy struct {
	Role string
	*protocol.Handoff
	Rework bool // it is served before new work of its priority
}

var (
	// ErrUndecided keeps a file in the outbox, and is no fault.
	ErrUndecided = errors.New("not decided yet")
	// ErrUnwanted drops a file that nobody has to deal with.
	ErrUnwanted = errors.New("no longer wanted")
)

// A Courier delivers the files of the outboxes that its daemon has leased.
type Courier struct {
	Project *project.Project
	Now     func() time.Time
	Report  func(Event)
	// Route decides on a file's copies. It must decide the same when it is asked
	// again. Besides a passing fault, its error may be ErrUndecided, ErrUnwanted
	// or a *safedir.Damage.
	Route func(*protocol.Handoff) ([]Copy, error)
	// Holds is asked whether an outbox is still the daemon's own.
	Holds func(worktree string) bool

	outboxes map[string]*outbox // by worktree
	// history is what one search of an inbox found of all the files that may have copies.
	history map[string]map[copyID]bool
}

// An outbox is one that the courier serves.
type outbox struct {
	worktree string
	watch    *safedir.Watch
	files    map[string]*outboxFile // its files by name; nil before the first listing
	err      error                  // why it cannot be listed
	swept    bool                   // no inbox holds leftovers from it
}

// An outboxFile is a file in an outbox, and what is known of it between tries.
type outboxFile struct {
	outbox *outbox
	name   string
	// mayHaveCopies means that a recipient may have a copy that no record speaks for.
	mayHaveCopies bool
	digest        string
	unchanged     time.Time       // since when it has had that digest
	delivered     map[string]bool // the recipients that are known to have their copies
	due           time.Time       // when to try again; zero before the first try
	blocked       error
}

// Serve adds a worktree's outbox. Whatever is found in it first may have been
// half delivered by some other daemon.
func (c *Courier) Serve(worktree string) {
	if c.outboxes == nil {
		c.outboxes = map[string]*outbox{}
	}
	c.outboxes[worktree] = &outbox{worktree: worktree, watch: queue.Watch([]string{worktree}, queue.OutboxDir)}
}

// Drop stops serving a worktree's outbox.
func (c *Courier) Drop(worktree string) { delete(c.outboxes, worktree) }

// Blockage says why mail is stuck in a worktree's outbox, or returns "".
func (c *Courier) Blockage(worktree string) string {
	box := c.outboxes[worktree]
	if box == nil {
		return ""
	}
	err, first := box.err, ""
	for _, f := range box.files {
		if f.blocked != nil && box.err == nil && (first == "" || f.name < first) {
			err, first = f.blocked, f.name
		}
	}
	if err == nil {
		return ""
	}
	return err.Error()
}

// Deliver works through the outboxes, the most urgent file first. After each
// round it asks whether to stop, and reports whether it left work undone.
func (c *Courier) Deliver(stop func() bool) (more bool) {
	var due []*outboxFile
	now := time.Now()
	for _, box := range c.outboxes {
		if box.watch.Changed() || box.err != nil {
			box.err = c.list(box)
		}
		for _, f := range box.files {
			if box.err == nil && !f.due.After(now) {
				due = append(due, f)
			}
		}
	}
	// Files that were tried before go last. Otherwise, many blocked files could
	// take up every round and keep new mail waiting.
	slices.SortFunc(due, func(a, b *outboxFile) int {
		return cmp.Or(a.due.Compare(b.due), strings.Compare(a.name, b.name),
			strings.Compare(a.outbox.worktree, b.outbox.worktree))
	})
	for len(due) > 0 {
		due = c.deliverRound(due)
		if len(due) > 0 && stop() {
			return true
		}
	}
	c.history = nil
	c.sweep()
	return false
}

func (c *Courier) list(box *outbox) error {
	names, err := queue.Ask(c.Project, box.worktree, func(q *queue.Queue) ([]string, error) {
		return q.Handoffs(queue.OutboxDir)
	})
	if err != nil {
		return err
	}
	files := make(map[string]*outboxFile, len(names))
	for _, name := range names {
		f := box.files[name]
		if f == nil {
			f = &outboxFile{outbox: box, name: name}
			if box.files == nil {
				c.suspectCopies(f)
			}
		}
		files[name] = f
	}
	box.files = files
	return nil
}

// suspectCopies makes the next try search the inboxes for copies of a file.
func (c *Courier) suspectCopies(f *outboxFile) {
	if !f.mayHaveCopies {
		f.mayHaveCopies = true
		c.history = nil // the last search did not look for it
	}
}

// sweep removes the staged copies and records that a crash or a fault left. It
// waits until the sender's outbox is empty, when none of them can still matter.
func (c *Courier) sweep() {
	var senders []string
	for _, box := range c.outboxes {
		if !box.swept && box.err == nil && len(box.files) == 0 {
			box.swept = true
			senders = append(senders, c.Project.Senders(box.worktree)...)
		}
	}
	if len(senders) == 0 {
		return
	}
	for _, worktree := range c.Project.Worktrees() {
		if q, err := queue.Open(c.Project, worktree); err == nil {
			// Records first: one that outlived its copy would pass for proof of a delivery.
			for _, ending := range []string{recordExtension, ""} {
				q.Dir.Sweep(queue.StagedDir, func(name string) bool {
					sender, _, _ := strings.Cut(name, ",")
					if !slices.Contains(senders, sender) || !strings.HasSuffix(name, ending) {
						return false
					}
					recorded, err := q.Dir.Exists(queue.StagedDir + "/" + name + recordExtension)
					return !recorded && err == nil
				})
			}
			q.Close()
		}
	}
}
