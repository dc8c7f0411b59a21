package task

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A Desk is the lock on the records, and the only way to change them.
type Desk struct {
	Settings config.Settings // the root's

	store
	project *project.Project
	now     func() time.Time
	lock    *safedir.Lock
	opener  Opener
	remote  bool
}

// An Opener says who asks for the desk.
type Opener int

const (
	// Person waits for locks. Where another machine's daemon has the operator's
	// outbox, it only queues mail for that one to route.
	Person Opener = iota
	// Daemon has the operator's outbox. It waits for no lock, since an agent
	// could hold it, and fails with safedir.ErrHeld.
	Daemon
	// OtherDaemon has not, and changes no record: locks may not cross machines.
	OtherDaemon
)

// Open takes the desk.
func Open(p *project.Project, opener Opener, now func() time.Time) (*Desk, error) {
	settings, err := p.Settings(p.Root)
	if err != nil {
		return nil, err
	}
	root, err := queue.Create(p, p.Root)
	if err != nil {
		return nil, err
	}
	d := &Desk{Settings: settings, store: store{root}, project: p, now: now, opener: opener}
	d.remote = opener == OtherDaemon || opener == Person && delivery.ServiceOf(p, p.Root).Remote
	switch {
	case d.remote:
	case opener == Daemon:
		d.lock, err = root.Dir.TryLock(lockFile)
	default:
		d.lock, err = root.Dir.Lock(lockFile)
	}
	if err == nil {
		err = d.adopt()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the desk.
func (d *Desk) Close() {
	if d.lock != nil {
		d.lock.Close()
	}
	if d.opener == Person {
		d.root.Dir.Ring(queue.DaemonBell) // it may have found the desk taken
	}
	d.root.Close()
}

func (d *Desk) reader() *reader {
	return &reader{store: d.store, project: d.project, known: map[string]*Status{}}
}

func (d *Desk) git() gitcli.Repo { return gitcli.Repo{Dir: d.project.Root} }

// save stores a record durably. The news of it goes first, so that a crash can
// only repeat that.
func (d *Desk) save(r *Record) error {
	if d.remote {
		return delivery.ErrUndecided
	}
	if err := d.announce(r); err != nil {
		return err
	}
	if err := d.write(path.Join(openDir, fileName(r.Name)), r); err != nil {
		return err
	}
	return d.root.Dir.Sync(openDir)
}

// post queues a handoff about a task in the person's name, and routes it. It
// returns the file's path.
func (d *Desk) post(draft *protocol.Draft) (string, error) {
	outbox, err := d.root.LockOutbox(&queue.DraftFile{})
	if err != nil {
		return "", err
	}
	err = outbox.Send(protocol.Operator, draft, nil, d.now())
	outbox.Unlock()
	if err != nil {
		return "", err
	}
	if draft.Action == "" {
		return outbox.Queued, nil
	}
	// It is queued, so if this fails, the daemon routes it.
	if item, err := d.root.Load(path.Join(queue.OutboxDir, path.Base(outbox.Queued))); err == nil {
		_, _ = d.Route(item.Handoff)
	}
	return outbox.Queued, nil
}

// follow posts the next thing that happens to a task, at its last step.
func (d *Desk) follow(r *Record, draft protocol.Draft) error {
	draft.Type = protocol.Note
	draft.To = []string{protocol.Operator}
	draft.Task = r.Name
	draft.Priority = r.Priority
	draft.Message = string(draft.Action)
	draft.Follows = []string{r.Run, strconv.Itoa(len(r.Steps))}
	_, err := d.post(&draft)
	return err
}

// routeQueued routes what is in the outboxes, for some tasks or for nil all. The
// courier asks again when it gets there, and deals with any refusal.
func (d *Desk) routeQueued(only []string) {
	for _, worktree := range d.project.Worktrees() {
		q, err := queue.Open(d.project, worktree)
		if err != nil {
			continue
		}
		items, _ := queuedIn(q)
		q.Close()
		for _, item := range items {
			wanted := only == nil || slices.ContainsFunc(item.Tasks(), func(task string) bool { return slices.Contains(only, task) })
			if wanted && delivery.Check(d.project, worktree, item.Handoff) == nil && bytes.HasSuffix(item.Body, []byte("\n")) {
				_, _ = d.Route(item.Handoff)
			}
		}
	}
}

// Status returns how a task stands once its queued mail is routed, or nil if it
// has no record.
func (d *Desk) Status(name string) (*Status, error) {
	d.routeQueued([]string{name})
	return d.reader().status(name)
}

// Sync brings the records up to date with the queues. It stores how tasks have
// ended, and starts those whose prerequisites have finished. It returns the
// tasks that were open.
func (d *Desk) Sync() ([]Status, error) {
	if d.remote {
		return nil, nil
	}
	d.routeQueued(nil)
	rd := d.reader()
	records, err := rd.openRecords()
	if err != nil || len(records) == 0 {
		return nil, err
	}
	rd.mail = readMail(d.project)
	statuses, err := rd.judgeAll(records)
	if err != nil {
		return nil, err
	}
	for _, s := range statuses {
		err = errors.Join(err, d.settle(s, rd.mail))
	}
	return statuses, err
}

func (s Status) end() *End {
	if !s.State.Ended() {
		return nil
	}
	canRetry := s.Stage == history.GaveUp || s.Stage == history.Undelivered
	return &End{State: s.State, At: s.Since, Commit: s.Commit, Cause: s.Cause, CanRetry: canRetry}
}

// isStored reports whether the record says how the task has ended, or that it has not.
func (s Status) isStored() bool {
	if s.End == nil {
		return !s.State.Ended()
	}
	return s.End.State == s.State && s.End.Cause == s.Cause
}

func (d *Desk) settle(s Status, m *mail) error {
	r := s.Record
	switch {
	case len(r.Steps) == 0 && !r.isOver(), m.unrouted(r) != nil:
		return nil
	case s.State == Blocked && s.Cause == "":
		return d.follow(r, protocol.Draft{Action: protocol.Release})
	case !s.isStored():
		if err := d.markHeld(r.Name, "", false); err != nil {
			return err
		}
		r.End = s.end()
		if err := d.save(r); err != nil {
			return err
		}
	}
	if !r.isOver() {
		return nil
	}
	if r.endedAs(Cancelled) {
		if _, left, err := d.withdraw(r, m); left || err != nil {
			return ignoreHeld(err)
		}
		// A role may have foreseen a hold just as the task was cancelled.
		if err := d.markHeld(r.Name, "", false); err != nil {
			return err
		}
	}
	name := fileName(r.Name)
	if err := d.root.Dir.Rename(path.Join(openDir, name), path.Join(endedDir, name)); err != nil {
		return err
	}
	return d.root.Dir.Sync(endedDir)
}

// ignoreHeld leaves a locked inbox for the next Sync.
func ignoreHeld(err error) error {
	if errors.Is(err, safedir.ErrHeld) {
		return nil
	}
	return err
}

// markHeld tells a role, or for "" every role, whether a task of its own is held.
// Under `land` no task is in another's way.
func (d *Desk) markHeld(task, only string, held bool) error {
	if d.Settings.Land != "" {
		return nil
	}
	for _, role := range d.project.Roles {
		if only != "" && role.Name != only {
			continue
		}
		q, err := queue.Open(d.project, role.Path)
		if err != nil {
			continue // it takes no work there either
		}
		err = q.MarkHeld(role.Name, task, held)
		q.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
