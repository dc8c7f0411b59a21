// Package history reads the trail that handoffs leave in the queues, and prunes it.
package history

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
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
	*queue.Item
	Role     string
	Stage    Stage
	Worktree string // whose queue holds the file
}

// A Query selects hops. The zero value selects all.
type Query struct {
	Ref    string // only handoffs with this id, file name or task
	Bodies bool   // keep the bodies of the operator's mail; all others are dropped
	Recent int    // of each folder, only this many of the latest files
	// IDs, if given, spare the reading of inboxes: a file whose name spells another id is passed over.
	IDs []string
}

// Hops reads the audit trail, oldest first, and lists the files that it had to
// skip. The recipients' copies tell it all, so sent/ is not read.
func Hops(p *project.Project, query Query) (hops []Hop, damaged []*safedir.Damage, err error) {
	if protocol.IsID(query.Ref) && query.IDs == nil {
		query.IDs = []string{query.Ref}
	}
	type place struct {
		dir   string
		stage Stage
	}
	// All the outboxes, then the inboxes: the way that mail travels, so that a file
	// on the move is seen twice and not missed.
	for _, at := range []place{
		{queue.OutboxDir, Queued}, {queue.NewDir, Waiting}, {queue.InProcessDir, Working},
		{queue.CompletedDir, Completed}, {queue.FailedDir, Undelivered}, {queue.DismissedDir, Cancelled},
	} {
		err := queue.Each(p, func(q *queue.Queue) error {
			items, damage, err := scan(q, at.dir, query)
			damaged = append(damaged, damage...)
			for _, item := range items {
				hops = append(hops, hopsOf(q, item, at.stage)...)
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return latestSightings(hops), damaged, nil
}

func hopsOf(q *queue.Queue, item *queue.Item, stage Stage) (hops []Hop) {
	if stage == Queued || !inInbox(item) && item.Get(protocol.Recipient) == "" {
		for _, role := range item.Recipients() {
			hops = append(hops, Hop{Item: item, Role: role, Stage: stage, Worktree: q.Worktree})
		}
		return hops
	}
	if stage == Completed {
		stage = StageOfCompleted(item)
	}
	role := cmp.Or(q.Owner(item.Handoff), item.Get(protocol.Recipient))
	return []Hop{{Item: item, Role: role, Stage: stage, Worktree: q.Worktree}}
}

// StageOfCompleted tells from its stamps how a file in inbox/completed got there.
func StageOfCompleted(item *queue.Item) Stage {
	switch {
	case item.Get(protocol.CancelledAt) != "":
		return Cancelled
	case item.GivenUp():
		return GaveUp
	}
	return Completed
}

func inInbox(item *queue.Item) bool { return strings.HasPrefix(item.File, path.Dir(queue.NewDir)) }

// latestSightings keeps one hop for a file that was seen twice on its way.
func latestSightings(hops []Hop) []Hop {
	type copyID struct{ id, role string }
	seen := map[copyID]int{}
	var kept []Hop
	for _, hop := range hops {
		id := copyID{hop.Get(protocol.ID), protocol.RoleOf(hop.Role)}
		if at, ok := seen[id]; !ok {
			seen[id] = len(kept)
			kept = append(kept, hop)
		} else if inInbox(hop.Item) {
			kept[at] = hop
		}
	}
	slices.SortStableFunc(kept, func(a, b Hop) int {
		return cmp.Or(a.Since(protocol.CreatedAt).Compare(b.Since(protocol.CreatedAt)),
			strings.Compare(a.Get(protocol.ID), b.Get(protocol.ID)))
	})
	return kept
}

// scan reads the files in a folder and its batches that a query selects.
func scan(q *queue.Queue, dir string, query Query) (items []*queue.Item, damaged []*safedir.Damage, err error) {
	names, err := q.Dir.List(dir)
	if len(names) == 0 {
		return nil, nil, err
	}
	if query.Recent > 0 && len(names) > query.Recent {
		// Files and batches both have their time after the first underscore.
		when := func(name string) string { return name[strings.IndexByte(name, '_')+1:] }
		slices.SortFunc(names, func(a, b string) int { return strings.Compare(when(b), when(a)) })
		names = names[:query.Recent]
	}
	if query.IDs != nil && (dir == queue.NewDir || dir == queue.CompletedDir) {
		names = slices.DeleteFunc(names, func(name string) bool { return query.passesOver(q, dir, name) })
	}
	chunks := slices.Collect(slices.Chunk(names, 256))
	found := make([][]*queue.Item, len(chunks))
	damage := make([][]*safedir.Damage, len(chunks))
	err = safedir.Parallel(len(chunks), func(i int) error {
		for _, name := range chunks[i] {
			w, err := q.LoadWork(dir, name, queue.CollectDamage(&damage[i]))
			if err != nil {
				return err
			}
			for _, item := range slices.DeleteFunc(w.Items, query.rejects) {
				if !query.Bodies || item.Get(protocol.From) != protocol.Operator {
					item.Body = nil
				}
				found[i] = append(found[i], item)
			}
		}
		return nil
	})
	return slices.Concat(found...), slices.Concat(damage...), err
}

// passesOver reports whether names alone show that a file or a batch has none of the IDs.
func (query Query) passesOver(q *queue.Queue, dir, name string) bool {
	mayBe := func(file string) bool {
		id := protocol.IDOf(path.Base(file))
		return id == "" || slices.Contains(query.IDs, id)
	}
	if !protocol.IsBatch(name) {
		return !mayBe(name)
	}
	files, err := q.Files(dir, name)
	return err == nil && !slices.ContainsFunc(files, mayBe)
}

func (query Query) rejects(item *queue.Item) bool {
	return query.Ref != "" && !item.Is(query.Ref) && !slices.Contains(item.Tasks(), query.Ref)
}
