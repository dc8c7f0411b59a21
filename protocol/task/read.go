package task

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A Board is how a project's tasks stand.
type Board struct {
	Tasks []Status // the oldest first
	// Omitted counts the finished and cancelled tasks that were not asked for.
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
	names, err := rd.list(endedDir)
	if err != nil {
		return board, err
	}
	names = without(names, records)
	shown := rd.latest(endedDir, names, ended)
	board.Omitted = len(names) - len(shown)
	over, err := rd.loadAll(endedDir, shown)
	if err != nil {
		return board, err
	}
	records = append(records, over...)
	rd.mail = readMail(p)
	older, err := rd.unrecorded(records)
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
func (rd *reader) unrecorded(known []*Record) (records []*Record, err error) {
	settings, err := rd.project.Settings(rd.project.Root)
	if err != nil || settings.Chain.Roles == nil {
		return nil, nil // doctor and status name a fault in the settings
	}
	if !rd.adopted() {
		if records, err = fromHistory(rd.mail, settings.Chain, ""); err != nil {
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
				all[i] = Status{Record: now, State: Working, Role: strings.Join(now.Last().To, ","), Since: now.Last().At}
			}
		}
		rd.known[s.Name] = &all[i]
	}
	for i := range all {
		if err := rd.explainBlocked(&all[i]); err != nil {
			return nil, err
		}
	}
	sorted := slices.Clone(all)
	slices.SortFunc(sorted, func(a, b Status) int { return cmp.Or(a.Began().Compare(b.Began()), strings.Compare(a.Run, b.Run)) })
	return sorted, nil
}

// Began returns when the task was sent.
func (s Status) Began() time.Time {
	if len(s.Steps) == 0 {
		return s.Since
	}
	return s.Steps[0].At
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
			return nil
		case before.State == Finished:
			continue
		case before.State.Ended() || before.State == Held || before.Stuck:
			s.Cause, s.Stuck = fmt.Sprintf("it waits for %s, which is %s", protocol.Quote(name), before.State), true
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
