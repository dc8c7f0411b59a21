package delivery

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A round delivers some files together: stage, commit, publish.
type round struct {
	*Courier
	queues   map[string]*queue.Queue // by worktree
	attempts []*attempt
	copies   []*inboxCopy
}

// An attempt is one try at delivering a file that has been read and checked.
type attempt struct {
	*outboxFile
	item   *queue.Item
	from   *queue.Queue
	copies []*inboxCopy
	err    error // a passing fault, which keeps it in the outbox
}

// An inboxCopy is one recipient's copy of an attempt.
type inboxCopy struct {
	attempt *attempt
	role    string
	to      *queue.Queue
	content *protocol.Handoff
	staged  string // where no reader looks; its record is beside it
	name    string // in inbox/new
	state   copyState
	err     error
}

type copyState int

const (
	unsent copyState = iota
	committed
	published
)

const recordExtension = ".committed"

// deliverRound delivers the first of the files, and returns the others.
func (c *Courier) deliverRound(files []*outboxFile) (rest []*outboxFile) {
	r := &round{Courier: c, queues: map[string]*queue.Queue{}}
	defer r.close()
	taken, size := 0, 0
	for ; taken < min(len(files), maxRoundFiles) && size < maxRoundBytes; taken++ {
		// A second file of one name has to see the first one's copies.
		if slices.ContainsFunc(r.attempts, func(a *attempt) bool { return a.name == files[taken].name }) {
			break
		}
		if a := r.admit(files[taken]); a != nil {
			r.attempts = append(r.attempts, a)
			r.copies = append(r.copies, a.copies...)
			size += len(a.item.Body) * max(len(a.copies), 1)
		}
	}
	r.stage()
	r.commit()
	r.publish()
	r.finish()
	return files[taken:]
}

func (r *round) open(worktree string) (q *queue.Queue, err error) {
	if q = r.queues[worktree]; q == nil {
		if q, err = queue.Create(r.Project, worktree); err == nil {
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
	return slices.DeleteFunc(slices.Clone(r.copies), func(c *inboxCopy) bool {
		return c.state != state || c.err != nil
	})
}

// syncEach syncs one folder in each of the copies' queues, once for them all.
func syncEach(copies []*inboxCopy, dir string) {
	results := map[*queue.Queue]error{}
	for _, c := range copies {
		if _, done := results[c.to]; !done {
			results[c.to] = c.to.Dir.Sync(dir)
		}
		c.err = results[c.to]
	}
}

func (r *round) stage() {
	copies := r.at(unsent)
	now := r.Now()
	_ = safedir.Parallel(len(copies), func(i int) error {
		c := copies[i]
		h := c.content.Clone()
		h.Set(protocol.Recipient, c.role)
		h.Stamp(protocol.EnqueuedAt, now)
		c.err = c.to.Dir.Write(c.staged, h.Bytes(), c.attempt.item.Mode)
		return nil // each copy keeps its own error
	})
}

// commit records each staged copy. A record without its copy is taken as proof
// of delivery, so the copy must have been synced first.
func (r *round) commit() {
	for _, c := range r.at(unsent) {
		// While this daemon slept or was cut off, another may have delivered it all.
		if !r.Holds(c.attempt.outbox.worktree) {
			c.err = errors.New("this daemon no longer serves its outbox")
			continue
		}
		c.err = c.to.Dir.Touch(c.staged + recordExtension)
		if c.err == nil {
			c.state = committed
		}
	}
	// Sync the records before publishing: if a power cut kept a copy and lost its
	// record, recovery would have to search the inbox.
	syncEach(r.at(committed), queue.StagedDir)
}

func (r *round) publish() {
	woken := map[string]*queue.Queue{}
	var events []Event
	for _, c := range r.at(committed) {
		if _, c.err = c.attempt.from.Dir.Stat(c.attempt.item.File); c.err != nil {
			continue // `cancel` has withdrawn it
		}
		if c.err = c.to.Dir.Rename(c.staged, path.Join(queue.NewDir, c.name)); c.err != nil {
			// Over a network, a rename can fail here and still have happened.
			r.suspectCopies(c.attempt.outboxFile)
			continue
		}
		c.state = published
		c.attempt.delivered[c.role] = true
		woken[c.role] = c.to
		events = append(events, Event{Kind: Published, Name: c.attempt.name, Role: c.role})
	}
	for role, q := range woken {
		q.Ring(role)
	}
	// The copies must be safe before the original is filed as sent.
	syncEach(r.at(published), queue.NewDir)
	for _, event := range events {
		r.Report(event)
	}
}

// finish files the originals whose copies are all out, then clears their records.
func (r *round) finish() {
	for _, a := range r.attempts {
		for _, c := range a.copies {
			a.err = cmp.Or(a.err, c.err)
		}
		if a.err == nil {
			a.err = a.from.Dir.Rename(a.item.File, path.Join(queue.SentDir, a.name))
		}
	}
	synced := map[*queue.Queue]error{}
	for _, a := range r.attempts {
		if a.err != nil {
			r.settle(a.outboxFile, a.err)
			continue
		}
		if _, done := synced[a.from]; !done {
			synced[a.from] = a.from.Dir.Sync(queue.SentDir)
		}
		err := synced[a.from]
		for _, c := range a.copies {
			if err == nil {
				err = c.to.Dir.Remove(c.staged + recordExtension)
			}
		}
		if a.mayHaveCopies && err == nil {
			err = a.from.ClearCause(a.name)
		}
		a.outbox.swept = a.outbox.swept && err == nil
		r.settle(a.outboxFile, nil)
	}
}

// settle ends a try: the file has left the outbox, or a fault keeps it there.
func (r *round) settle(f *outboxFile, fault error) {
	if fault == nil {
		delete(f.outbox.files, f.name)
		return
	}
	if f.blocked == nil || f.blocked.Error() != fault.Error() {
		r.Report(Event{Kind: Blocked, Name: f.name, Err: fault})
	}
	f.blocked = fault
	f.due = time.Now().Add(retryAfter)
	f.outbox.swept = false
}
