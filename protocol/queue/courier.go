package queue

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// A round's handoffs share their folder syncs. It is small enough that urgent
	// mail never waits long for one to end.
	roundFiles = 128
	roundBytes = 4 << 20

	retryAfter = 900 * time.Millisecond // just under the rescan, so that each one retries
	grace      = 1500 * time.Millisecond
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
	Blocked   EventKind = "blocked"   // it stays in the outbox, for a new reason
)

// A Courier delivers the files of the outboxes that its daemon has claimed.
type Courier struct {
	Project *Project
	Now     func() time.Time
	Report  func(Event)
	// Holds, if set, is asked whether an outbox is still the daemon's own.
	Holds func(worktree string) bool

	sources map[string]*source // by worktree
	// history is what one search of an inbox found of all the suspect parcels.
	history map[string]map[copyID]bool
}

// A source is an outbox being served.
type source struct {
	worktree string
	watch    *Watch
	parcels  map[string]*parcel // its files by name; nil before the first listing
	err      error              // why it cannot be listed
	swept    bool               // no inbox holds litter from it
}

// A parcel is a file in an outbox, and what is known of it between tries.
type parcel struct {
	source *source
	name   string
	// suspect means that a recipient may have a copy that no record speaks for.
	suspect   bool
	digest    string
	unchanged time.Time       // since when it has had that digest
	delivered map[string]bool // the recipients that are known to have their copies
	due       time.Time       // when to try again; zero before the first try
	blocked   error
}

// Serve adds a worktree's outbox. Whatever is found in it first may have been
// half delivered by some other daemon.
func (c *Courier) Serve(worktree string) {
	if c.sources == nil {
		c.sources = map[string]*source{}
	}
	c.sources[worktree] = &source{worktree: worktree, watch: watch(queuePath(worktree, outboxDir))}
}

// Drop stops serving a worktree's outbox.
func (c *Courier) Drop(worktree string) { delete(c.sources, worktree) }

// Blockage says why mail is stuck in a worktree's outbox, or returns "".
func (c *Courier) Blockage(worktree string) string {
	s := c.sources[worktree]
	if s == nil {
		return ""
	}
	err, first := s.err, ""
	for _, p := range s.parcels {
		if p.blocked != nil && s.err == nil && (first == "" || p.name < first) {
			err, first = p.blocked, p.name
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
	var due []*parcel
	now := time.Now()
	for _, s := range c.sources {
		if s.watch.Changed() || s.err != nil {
			s.err = c.list(s)
		}
		for _, p := range s.parcels {
			if s.err == nil && !p.due.After(now) {
				due = append(due, p)
			}
		}
	}
	// Those that were tried before take turns behind the rest. A heap of them that
	// is due again before its end is reached would otherwise shut out all later names.
	slices.SortFunc(due, func(a, b *parcel) int {
		return cmp.Or(a.due.Compare(b.due), strings.Compare(a.name, b.name), strings.Compare(a.source.worktree, b.source.worktree))
	})
	for len(due) > 0 {
		if due = c.deliverRound(due); len(due) > 0 && stop() {
			return true
		}
	}
	c.history = nil
	c.sweep()
	return false
}

func (c *Courier) list(s *source) error {
	q, err := c.Project.Open(s.worktree)
	if err != nil {
		return err
	}
	defer q.Close()
	names, err := q.handoffs(outboxDir)
	if err != nil {
		return err
	}
	parcels := make(map[string]*parcel, len(names))
	for _, name := range names {
		p := s.parcels[name]
		if p == nil {
			p = &parcel{source: s, name: name}
			if s.parcels == nil {
				c.suspect(p)
			}
		}
		parcels[name] = p
	}
	s.parcels = parcels
	return nil
}

func (c *Courier) suspect(p *parcel) {
	if !p.suspect {
		p.suspect, c.history = true, nil
	}
}

// sweep removes the staged copies and records that a crash or a fault left. It
// waits until the sender's outbox is empty, when none of them can still matter.
func (c *Courier) sweep() {
	var senders []string
	for _, s := range c.sources {
		if !s.swept && s.err == nil && len(s.parcels) == 0 {
			s.swept = true
			senders = append(senders, c.Project.senders(s.worktree)...)
		}
	}
	if len(senders) == 0 {
		return
	}
	for _, worktree := range c.Project.Worktrees() {
		if q, err := c.Project.Open(worktree); err == nil {
			// Records first: one that outlived its copy would claim a delivery.
			for _, ending := range []string{recordExtension, ""} {
				q.sweep(stagedDir, func(name string) bool {
					sender, _, _ := strings.Cut(name, ",")
					if !slices.Contains(senders, sender) || !strings.HasSuffix(name, ending) {
						return false
					}
					recorded, err := q.exists(stagedDir + "/" + name + recordExtension)
					return !recorded && err == nil
				})
			}
			q.Close()
		}
	}
}
