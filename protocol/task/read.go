package task

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A Board is how a project's tasks stand.
type Board struct {
	Tasks []Status // the oldest first
	// Omitted counts the finished and cancelled tasks that were not asked for, if any were.
	Omitted int
}

// All asks Read for every task.
const All = -1

// A reader judges tasks, and changes nothing.
type reader struct {
	store
	project *project.Project
	mail    *mail
	known   map[string]*Status // by name
	heldAt  map[string]string  // what heldTask said, by role
}

func newReader(p *project.Project) (*reader, error) {
	root, err := queue.Open(p, p.Root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &reader{store: store{root}, project: p, known: map[string]*Status{}}, nil
}

func (rd *reader) close() {
	if rd.root != nil {
		rd.root.Close()
	}
}

// Read returns every task that can still change or be retried, and at least so
// many of the latest that are finished or cancelled.
func Read(p *project.Project, ended int) (Board, error) {
	rd, err := newReader(p)
	if err != nil {
		return Board{}, err
	}
	defer rd.close()
	var board Board
	records, err := rd.openRecords()
	if err != nil {
		return board, err
	}
	var names []string
	if ended != 0 {
		if names, err = rd.list(endedDir); err != nil {
			return board, err
		}
	}
	names = without(names, records)
	shown := rd.latest(endedDir, names, ended)
	board.Omitted = len(names) - len(shown)
	over, err := rd.loadAll(endedDir, shown)
	if err != nil {
		return board, err
	}
	records = append(records, over...)
	settings, _ := p.Settings(p.Root) // doctor and status name a fault in them
	if len(records) == 0 && settings.Chain.Roles == nil {
		return board, nil
	}
	rd.mail = readMail(p)
	older, err := rd.unrecorded(records, settings.Chain)
	if err != nil {
		return board, err
	}
	board.Tasks, err = rd.judgeAll(append(records, older...))
	return board, err
}

// without drops the names of files whose tasks are among some records.
func without(names []string, records []*Record) []string {
	taken := map[string]bool{}
	for _, r := range records {
		taken[fileName(r.Name)] = true
	}
	return slices.DeleteFunc(names, func(name string) bool { return taken[name] })
}

func (rd *reader) openRecords() ([]*Record, error) {
	names, err := rd.list(openDir)
	if err != nil {
		return nil, err
	}
	return rd.loadAll(openDir, names)
}

// unrecorded returns stand-in records for the tasks that the desk has yet to see.
func (rd *reader) unrecorded(known []*Record, chain protocol.Chain) (records []*Record, err error) {
	if chain.Roles == nil {
		return nil, nil
	}
	if !rd.adopted() {
		if records, err = fromHistory(rd.mail, chain, ""); err != nil {
			return nil, err
		}
	}
	listed := map[string]bool{}
	for _, r := range known {
		listed[r.Name] = true
	}
	records = slices.DeleteFunc(records, func(r *Record) bool { return listed[r.Name] })
	for _, r := range records {
		listed[r.Name] = true
	}
	for name := range rd.mail.queued {
		if r := (&Record{Name: name}); !listed[name] && rd.mail.unrouted(r) != nil {
			records = append(records, r)
		}
	}
	return records, nil
}

func (rd *reader) judgeAll(records []*Record) ([]Status, error) {
	all := make([]Status, len(records))
	for i, r := range records {
		all[i] = judge(r, rd.mail)
	}
	// The queues and the records cannot be read at one instant. So a failure for want
	// of a file needs a second look at the mail, and a record that has not moved since.
	if slices.ContainsFunc(all, func(s Status) bool { return s.doubtful }) {
		rd.mail = readMail(rd.project)
	}
	for i, s := range all {
		if s.doubtful {
			all[i] = judge(s.Record, rd.mail)
			now, err := rd.find(s.Name)
			if err != nil {
				return nil, err
			}
			if now != nil && now.Last().ID != s.Last().ID {
				last := now.Last()
				all[i] = Status{Record: now, State: Working, Role: strings.Join(last.To, ","), Since: last.At}
			}
		}
		if err := rd.explainHeldBack(&all[i]); err != nil {
			return nil, err
		}
		rd.known[s.Name] = &all[i]
	}
	for i := range all {
		if err := rd.explainBlocked(&all[i]); err != nil {
			return nil, err
		}
	}
	sorted := slices.Clone(all)
	slices.SortFunc(sorted, func(a, b Status) int {
		return cmp.Or(a.Began().Compare(b.Began()), strings.Compare(a.Run, b.Run))
	})
	return sorted, nil
}

// Began returns when the task was sent.
func (s Status) Began() time.Time {
	if len(s.Steps) == 0 {
		return s.Since
	}
	return s.Steps[0].At
}

// explainHeldBack names the held task, if any, that keeps a role from this one.
func (rd *reader) explainHeldBack(s *Status) (err error) {
	if s.State != Working || s.Stage != history.Waiting || !s.Last().Meaning.Owes() {
		return nil
	}
	held, known := rd.heldAt[s.Role]
	if !known {
		if held, err = rd.heldTask(s.Role); err != nil {
			return err
		}
		if rd.heldAt == nil {
			rd.heldAt = map[string]string{}
		}
		rd.heldAt[s.Role] = held
	}
	if held != "" && held != s.Name {
		s.Cause = "it waits behind " + protocol.Quote(held) + ", which is held"
		s.Stuck = true
		s.Behind = held
	}
	return nil
}

// heldTask returns a task that the person has yet to release from a role, or "". With
// one that was answered, the role is about to go on.
func (rd *reader) heldTask(name string) (held string, err error) {
	role, _ := rd.project.Roles.Find(name)
	q, err := queue.Open(rd.project, role.Path)
	if err != nil {
		return "", err
	}
	defer q.Close()
	digests, err := q.HeldTasks(name)
	for _, digest := range digests {
		r, err := rd.load(path.Join(openDir, digest+extension), "")
		if r == nil || judge(r, rd.mail).State != Held {
			return "", err
		}
		held = r.Name
	}
	return held, err
}

// explainBlocked names the prerequisite that a task waits for. With none left,
// its cause stays empty until the desk releases it.
func (rd *reader) explainBlocked(s *Status) error {
	if s.State != Blocked || s.Cause != "" {
		return nil
	}
	s.Cause = "-" // so that a circle ends
	cause := ""
	for _, name := range s.After {
		before, err := rd.status(name)
		switch {
		case err != nil:
			return err
		case before == nil:
			s.Cause, s.Stuck = "it waits for "+protocol.Quote(name)+", which is unknown", true
			s.Behind = name
			return nil
		case before.State == Finished:
			continue
		case before.State.Ended() || before.State == Held || before.Stuck:
			state := string(before.State)
			if before.State == Working {
				state = "stuck"
			}
			s.Cause, s.Stuck = fmt.Sprintf("it waits for %s, which is %s", protocol.Quote(name), state), true
			s.Behind = name
			return nil
		}
		cause = cmp.Or(cause, "it waits for "+protocol.Quote(name))
	}
	s.Cause = cause
	return nil
}

// status judges one task that has a record, or returns nil.
func (rd *reader) status(name string) (*Status, error) {
	if s, ok := rd.known[name]; ok {
		return s, rd.explainBlocked(s)
	}
	r, err := rd.find(name)
	if r == nil {
		return nil, err
	}
	if rd.mail == nil {
		rd.mail = readMail(rd.project)
	}
	_, err = rd.judgeAll([]*Record{r})
	return rd.known[name], err
}

// Find returns how one task stands, or nil if there is no such task.
func Find(p *project.Project, name string) (*Status, error) {
	rd, err := newReader(p)
	if err != nil {
		return nil, err
	}
	defer rd.close()
	if s, err := rd.status(name); s != nil || err != nil {
		return s, err
	}
	// It is still in an outbox, or some other program has delivered its mail.
	settings, err := p.Settings(p.Root)
	if err != nil || settings.Chain.Roles == nil {
		return nil, err
	}
	rd.mail = readMail(p)
	records := []*Record{{Name: name}}
	if rd.mail.unrouted(records[0]) == nil {
		if records, err = fromHistory(rd.mail, settings.Chain, name); err != nil {
			return nil, err
		}
	}
	// The desk may have got to it meanwhile.
	if s, err := rd.status(name); s != nil || err != nil {
		return s, err
	}
	_, err = rd.judgeAll(records)
	return rd.known[name], err
}

// MailInUse returns the ids of the handoffs that a task's state may still rest on.
func MailInUse(p *project.Project) (ids []string, err error) {
	rd, err := newReader(p)
	if err != nil {
		return nil, err
	}
	defer rd.close()
	records, err := rd.openRecords()
	for _, r := range records {
		ids = append(ids, r.Last().ID)
	}
	return ids, err
}

// Watch watches all that a task's state rests on.
func Watch(p *project.Project) *safedir.Watch {
	return queue.Watch(p.Worktrees(), queue.OutboxDir, queue.NewDir, queue.InProcessDir, queue.FailedDir, openDir)
}
