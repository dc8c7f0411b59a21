package queue

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// A round delivers some parcels together: stage, commit, publish.
type round struct {
	*Courier
	queues  map[string]*Queue // by worktree
	letters []*letter
	copies  []*inboxCopy
}

// A letter is a parcel that has been read and found deliverable.
type letter struct {
	*parcel
	item   *Item
	from   *Queue
	copies []*inboxCopy
	err    error // a passing fault, which keeps it in the outbox
}

// An inboxCopy is one recipient's copy of a letter.
type inboxCopy struct {
	letter *letter
	role   string
	to     *Queue
	staged string // where no reader looks; its record is beside it
	name   string // in inbox/new
	state  copyState
	err    error
}

type copyState int

const (
	unsent copyState = iota
	committed
	published
)

const recordExtension = ".committed"

// deliverRound delivers the first of the parcels, and returns the others.
func (c *Courier) deliverRound(parcels []*parcel) (rest []*parcel) {
	r := &round{Courier: c, queues: map[string]*Queue{}}
	defer r.close()
	taken, size := 0, 0
	for ; taken < min(len(parcels), roundFiles) && size < roundBytes; taken++ {
		// A second file of one name has to see the first one's copies.
		if slices.ContainsFunc(r.letters, func(l *letter) bool { return l.name == parcels[taken].name }) {
			break
		}
		if l := r.admit(parcels[taken]); l != nil {
			r.letters, r.copies = append(r.letters, l), append(r.copies, l.copies...)
			size += len(l.item.Body) * max(len(l.copies), 1)
		}
	}
	r.stage()
	r.commit()
	r.publish()
	r.finish()
	return parcels[taken:]
}

func (r *round) queue(worktree string) (q *Queue, err error) {
	if q = r.queues[worktree]; q == nil {
		if q, err = r.Project.Create(worktree); err == nil {
			r.queues[worktree] = q
		}
	}
	return q, err
}

func (r *round) close() {
	for _, q := range r.queues {
		q.Close()
	}
}

// at returns the copies that are in a state and have met no fault.
func (r *round) at(state copyState) []*inboxCopy {
	return slices.DeleteFunc(slices.Clone(r.copies), func(c *inboxCopy) bool { return c.state != state || c.err != nil })
}

// syncEach syncs one folder in each of the copies' queues, once for them all.
func syncEach(copies []*inboxCopy, dir string) {
	results := map[*Queue]error{}
	for _, c := range copies {
		if _, done := results[c.to]; !done {
			results[c.to] = c.to.sync(dir)
		}
		c.err = results[c.to]
	}
}

func (r *round) stage() {
	copies, now := r.at(unsent), r.Now()
	together(len(copies), writers, func(i int) {
		c := copies[i]
		h := c.letter.item.Clone()
		h.Set(protocol.Recipient, c.role)
		h.Stamp(protocol.EnqueuedAt, now)
		c.err = c.to.write(c.staged, h.Bytes(), c.letter.item.mode)
	})
}

// commit follows the sync of each copy, which makes its name durable too, and so
// no record can outlive a copy that was never published.
func (r *round) commit() {
	for _, c := range r.at(unsent) {
		// While this daemon slept or was cut off, another may have delivered it all.
		if r.Holds != nil && !r.Holds(c.letter.source.worktree) {
			c.err = errors.New("this daemon no longer serves its outbox")
		} else if c.err = c.to.touch(c.staged + recordExtension); c.err == nil {
			c.state = committed
		}
	}
	// A published copy that outlived its record would have to be searched for.
	syncEach(r.at(committed), stagedDir)
}

func (r *round) publish() {
	woken := map[string]*Queue{}
	var events []Event
	for _, c := range r.at(committed) {
		if c.err = c.to.rename(c.staged, path.Join(newDir, c.name)); c.err != nil {
			// Over a network, a rename can fail here and still have happened.
			r.suspect(c.letter.parcel)
			continue
		}
		c.state, c.letter.delivered[c.role], woken[c.role] = published, true, c.to
		events = append(events, Event{Kind: Published, Name: c.letter.name, Role: c.role})
	}
	for role, q := range woken {
		q.ring(roleFile(role, roleBellFile))
	}
	// The copies must be safe before the original is filed as sent.
	syncEach(r.at(published), newDir)
	for _, event := range events {
		r.Report(event)
	}
}

// finish files the originals whose copies are all out, then clears their records.
func (r *round) finish() {
	for _, l := range r.letters {
		for _, c := range l.copies {
			l.err = cmp.Or(l.err, c.err)
		}
		if l.err == nil {
			l.err = l.from.rename(l.item.name, path.Join(sentDir, l.name))
		}
	}
	synced := map[*Queue]error{}
	for _, l := range r.letters {
		if l.err != nil {
			r.settle(l.parcel, l.err)
			continue
		}
		if _, done := synced[l.from]; !done {
			synced[l.from] = l.from.sync(sentDir)
		}
		err := synced[l.from]
		for _, c := range l.copies {
			if err == nil {
				err = c.to.remove(c.staged + recordExtension)
			}
		}
		if l.suspect && err == nil {
			err = l.from.clearCause(l.name)
		}
		l.source.swept = l.source.swept && err == nil
		r.settle(l.parcel, nil)
	}
}

// settle ends a try: the parcel has left the outbox, or a fault keeps it there.
func (r *round) settle(p *parcel, fault error) {
	if fault == nil {
		delete(p.source.parcels, p.name)
		return
	}
	if p.blocked == nil || p.blocked.Error() != fault.Error() {
		r.Report(Event{Kind: Blocked, Name: p.name, Err: fault})
	}
	p.blocked, p.due, p.source.swept = fault, time.Now().Add(retryAfter), false
}

// clearCause removes the diagnosis of a failed file that has been put back.
func (q *Queue) clearCause(name string) error {
	file := path.Join(failedDir, name)
	if _, err := q.root.Lstat(file); !errors.Is(err, fs.ErrNotExist) || len(name+errorExtension) > 255 {
		return nil
	}
	return q.remove(file + errorExtension)
}
