package delivery

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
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

var (
	errUnfinished = errors.New("still being written")
	errRepeated   = errors.New("already sent")
)

// admit reads a file and checks it and all its recipients, before anyone gets
// a copy. It deals with one that cannot be delivered now, and returns nil for it.
func (r *round) admit(f *outboxFile) *attempt {
	from, err := r.open(f.outbox.worktree)
	if err != nil {
		r.settle(f, err)
		return nil
	}
	a := &attempt{outboxFile: f, from: from}
	file := path.Join(queue.OutboxDir, f.name)
	if err = r.read(a, file); err == nil {
		err = r.address(a)
	}
	if err == nil {
		return a
	}
	f.outbox.swept = false
	switch damage, damaged := errors.AsType[*safedir.Damage](err); {
	case damaged:
		if _, err = from.Reject(file, damage.Cause); err == nil {
			r.Report(Event{Kind: Failed, Name: f.name, Err: damage.Cause})
		}
	case errors.Is(err, ErrUnwanted):
		cause := err
		if _, err = from.Dismiss(file); err == nil {
			r.Report(Event{Kind: Dropped, Name: f.name, Err: cause})
		}
	case err == ErrUndecided:
		return nil // it keeps its turn, so that tasks start in the order in which they were sent
	case err == errUnfinished:
		f.due = time.Now()
		return nil
	case err == errRepeated:
		if err = from.Dir.Remove(file); err == nil {
			r.Report(Event{Kind: Repeated, Name: f.name})
		}
	case errors.Is(err, fs.ErrNotExist):
		err = nil // withdrawn since the listing
	}
	r.settle(f, err)
	return nil
}

// undeliverable is the error for a file that no later try could deliver.
func undeliverable(cause error) error { return &safedir.Damage{Cause: cause} }

func (r *round) read(a *attempt, file string) error {
	data, info, err := a.from.Dir.Read(file, protocol.MaxHandoff)
	if err != nil {
		return err
	}
	if sum := protocol.Digest(a.name, string(data)); sum != a.digest {
		a.digest = sum
		a.unchanged = time.Now()
		a.delivered = map[string]bool{}
	}
	h, err := protocol.Parse(data)
	if (err != nil || !bytes.HasSuffix(h.Body, []byte("\n"))) && time.Since(a.unchanged) < unfinishedFor {
		return errUnfinished
	}
	if err == nil {
		err = Check(r.Project, a.outbox.worktree, h)
	}
	if protocol.Printable(a.name) != a.name {
		err = errors.New("its name holds a control character")
	}
	if err != nil {
		return undeliverable(err)
	}
	a.item = &queue.Item{Handoff: h, File: file, Mode: info.Mode().Perm()}

	sent, _, err := a.from.Dir.Read(path.Join(queue.SentDir, a.name), protocol.MaxHandoff)
	switch {
	case err == nil && bytes.Equal(sent, data):
		return errRepeated
	case err == nil || safedir.IsDamage(err):
		return undeliverable(errors.New("its name is taken by a different file in sent/"))
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	// One that failed and was put back may have reached some recipients before.
	if a.from.FailedBefore(a.name) {
		r.suspectCopies(a.outboxFile)
	}
	return nil
}

// Check says why a handoff cannot be sent from a worktree's outbox.
func Check(p *project.Project, worktree string, h *protocol.Handoff) error {
	if err := h.Deliverable(); err != nil {
		return err
	}
	if from := h.Get(protocol.From); !slices.Contains(p.Senders(worktree), from) {
		return fmt.Errorf("it is from %s, who does not work in this worktree", protocol.Quote(from))
	}
	if h.Get(protocol.To) == protocol.Operator && h.Get(protocol.ActionHeader) != "" {
		return nil // it is for the task's record
	}
	for _, name := range h.Recipients() {
		if _, ok := p.Roles.Find(name); !ok {
			return fmt.Errorf("unknown recipient %s; %s", protocol.Quote(name), protocol.Suggest(name, p.Roles.Names()))
		}
	}
	return nil
}

// address works out how far each copy has come. A passing fault at one recipient
// holds back only that copy.
func (r *round) address(a *attempt) error {
	copies, err := r.Route(a.item.Handoff)
	if err != nil {
		return err
	}
	for _, routed := range copies {
		name := routed.Role
		role, _ := r.Project.Roles.Find(name)
		to, err := r.open(role.Path)
		if err == nil {
			c := &inboxCopy{attempt: a, role: name, to: to, content: routed.Handoff, name: copyName(to, a.name, routed),
				staged: path.Join(queue.StagedDir, a.item.Get(protocol.From)+","+name+","+a.digest)}
			if c.state, err = r.progress(c); err == nil {
				a.copies = append(a.copies, c)
			}
		}
		if safedir.IsDamage(err) {
			return err
		}
		if err != nil && !a.delivered[name] {
			a.err = cmp.Or(a.err, fmt.Errorf("no copy for %s: %w", name, err))
		}
	}
	return nil
}

// copyName is the original's, unless several recipients share this inbox, or the
// copy is rework.
func copyName(q *queue.Queue, name string, c Copy) string {
	suffix := ""
	sharesInbox := func(other string) bool { return other != c.Role && slices.Contains(q.Residents, other) }
	if slices.ContainsFunc(c.Recipients(), sharesInbox) {
		suffix = "_for_" + c.Role
	}
	if c.Rework {
		suffix += protocol.ReworkSuffix
	}
	if suffix == "" {
		return name
	}
	return protocol.Suffixed(name, suffix)
}

func (r *round) progress(c *inboxCopy) (copyState, error) {
	if c.attempt.delivered[c.role] {
		return published, nil
	}
	state := unsent
	recorded, err := c.to.Dir.Exists(c.staged + recordExtension)
	if err != nil {
		return state, err
	}
	if recorded {
		if staged, err := c.to.Dir.Exists(c.staged); !staged || err != nil {
			return published, err
		}
		state = committed
	}
	id := copyID{c.attempt.item.Get(protocol.ID), c.role}
	if c.attempt.mayHaveCopies {
		found, err := r.search(c.to, id)
		if err != nil {
			return state, err
		}
		if found {
			c.attempt.outbox.swept = false
			return published, nil
		}
	}
	other, err := c.to.Load(path.Join(queue.NewDir, c.name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return state, nil
	case err != nil && !safedir.IsDamage(err):
		return state, err
	case err == nil && id == identify(c.to, other) && bytes.Equal(other.Body, c.content.Body):
		return published, nil
	}
	return state, undeliverable(fmt.Errorf("its name is taken by a different file in the inbox of %s", c.role))
}

// A copyID says whose copy of which handoff a file is.
type copyID struct{ id, role string }

func identify(q *queue.Queue, item *queue.Item) copyID {
	return copyID{item.Get(protocol.ID), protocol.RoleOf(q.Owner(item.Handoff))}
}

// search reports whether an inbox has had a copy that no record speaks for. It
// reads the names in that inbox's history once, for all the files that may have one.
func (c *Courier) search(q *queue.Queue, id copyID) (bool, error) {
	if found, ok := c.history[q.Worktree]; ok {
		return found[id], nil
	}
	wanted := map[string]bool{} // by the id in the name, which is "" for a name of another form
	for _, box := range c.outboxes {
		for name, f := range box.files {
			if f.mayHaveCopies {
				wanted[protocol.IDOf(name)] = true
			}
		}
	}
	found := map[copyID]bool{}
	// In the order that copies travel, so that one on its way is still found, and
	// then again for one that was sent back to the start meanwhile.
	dirs := []string{queue.NewDir, queue.InProcessDir, queue.CompletedDir, queue.NewDir, queue.InProcessDir}
	for _, dir := range dirs {
		if err := gather(q, dir, wanted, found); err != nil {
			return false, err
		}
	}
	if c.history == nil {
		c.history = map[string]map[copyID]bool{}
	}
	c.history[q.Worktree] = found
	return found[id], nil
}

func gather(q *queue.Queue, dir string, wanted map[string]bool, found map[copyID]bool) error {
	names, err := q.Dir.List(dir)
	for _, name := range names {
		files, err := q.Files(dir, name)
		if err != nil {
			return err
		}
		for _, file := range files {
			if !wanted[protocol.IDOf(path.Base(file))] {
				continue
			}
			item, err := q.LoadSound(file, queue.IgnoreDamage)
			if err != nil {
				return err
			}
			if item != nil {
				found[identify(q, item)] = true
			}
		}
	}
	return err
}
