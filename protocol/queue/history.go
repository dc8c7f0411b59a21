package queue

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"

	"swarmbox/protocol"
)

// A Stage is how far a handoff has come for one recipient.
type Stage string

const (
	Queued      Stage = "queued"
	Undelivered Stage = "undelivered"
	Waiting     Stage = "waiting"
	Working     Stage = "working"
	Completed   Stage = "completed"
	GaveUp      Stage = "failed"
	Cancelled   Stage = "cancelled"
)

// Open reports whether the handoff still has somewhere to go.
func (s Stage) Open() bool { return s == Queued || s == Waiting || s == Working }

// A Hop is a handoff's way to one recipient.
type Hop struct {
	*Item
	Role     string
	Stage    Stage
	Worktree string // whose queue holds the file
}

// A Query selects hops. The zero value selects all.
type Query struct {
	Ref    string // only handoffs with this id, file name or task
	Open   bool   // no history
	Recent int    // of each folder, only this many of the latest files
}

// Hops reads the audit trail, oldest first, and lists the files that it had to
// skip. The recipients' copies tell it all, so sent/ is not read.
func (p *Project) Hops(query Query) (hops []Hop, damaged []*Damage, err error) {
	type place struct {
		dir   string
		stage Stage
	}
	// All the outboxes, then the inboxes: the way that mail travels, so that a file
	// on the move is seen twice and not missed.
	for _, at := range []place{{outboxDir, Queued}, {newDir, Waiting}, {inProcessDir, Working}, {completedDir, Completed}, {failedDir, Undelivered}, {dismissedDir, Cancelled}} {
		if query.Open && !at.stage.Open() {
			continue
		}
		err := p.InEach(func(q *Queue) error {
			items, damage, err := q.scan(at.dir, query)
			damaged = append(damaged, damage...)
			for _, item := range items {
				hops = append(hops, q.hops(item, at.stage)...)
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return latestSightings(hops), damaged, nil
}

func (q *Queue) hops(item *Item, stage Stage) (hops []Hop) {
	if stage == Queued || !item.inInbox() && item.Get(protocol.Recipient) == "" {
		for _, role := range item.Recipients() {
			hops = append(hops, Hop{item, role, stage, q.worktree})
		}
		return hops
	}
	if stage == Completed && item.Get(protocol.CancelledAt) != "" {
		stage = Cancelled
	} else if stage == Completed && item.GivenUp() {
		stage = GaveUp
	}
	return []Hop{{item, cmp.Or(q.owner(item.Handoff), item.Get(protocol.Recipient)), stage, q.worktree}}
}

func (item *Item) inInbox() bool { return strings.HasPrefix(item.name, path.Dir(newDir)) }

func latestSightings(hops []Hop) []Hop {
	seen := map[copyID]int{}
	var kept []Hop
	for _, hop := range hops {
		id := copyID{hop.Get(protocol.ID), hop.Role}
		if at, ok := seen[id]; !ok {
			seen[id], kept = len(kept), append(kept, hop)
		} else if hop.inInbox() {
			kept[at] = hop
		}
	}
	slices.SortStableFunc(kept, func(a, b Hop) int {
		return cmp.Or(a.Since(protocol.CreatedAt).Compare(b.Since(protocol.CreatedAt)), strings.Compare(a.Get(protocol.ID), b.Get(protocol.ID)))
	})
	return kept
}

// scan reads the files in a folder and its batches that a query selects.
func (q *Queue) scan(dir string, query Query) (items []*Item, damaged []*Damage, err error) {
	names, err := q.list(dir)
	if len(names) == 0 {
		return nil, nil, err
	}
	if query.Recent > 0 && len(names) > query.Recent {
		// Files and batches both have their time after the first underscore.
		when := func(name string) string { return name[strings.IndexByte(name, '_')+1:] }
		slices.SortFunc(names, func(a, b string) int { return strings.Compare(when(b), when(a)) })
		names = names[:query.Recent]
	}
	d, err := q.openDir(dir)
	if err != nil {
		return nil, nil, q.explain("list", dir, err)
	}
	defer d.Close()
	type result struct {
		items   []*Item
		damaged []*Damage
		err     error
	}
	chunks, fd := slices.Collect(slices.Chunk(names, 256)), int(d.Fd())
	results := make([]result, len(chunks))
	together(len(chunks), runtime.GOMAXPROCS(0), func(i int) {
		r, sieve := &results[i], &sieve{dir: fd, ref: query.Ref}
		for _, name := range chunks[i] {
			for _, file := range sieve.candidates(name) {
				item, err := q.load(path.Join(dir, file))
				if damage, ok := errors.AsType[*Damage](err); ok {
					r.damaged = append(r.damaged, damage)
				} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
					r.err = err
				} else if err == nil && (query.Ref == "" || item.Is(query.Ref) || slices.Contains(item.Tasks(), query.Ref)) {
					r.items = append(r.items, item)
				}
			}
		}
	})
	for _, r := range results {
		items, damaged, err = append(items, r.items...), append(damaged, r.damaged...), cmp.Or(err, r.err)
	}
	return items, damaged, err
}
