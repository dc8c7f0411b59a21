package task

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"swarmbox/protocol"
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

// A Reader works out tasks' states from one snapshot of the mail. It changes nothing.
type Reader struct {
	Store
	mail   *Mail
	known  map[string]*Status // by name
	heldAt map[string]string  // what heldTask said, by role
}

// read opens the root's queue, if there is one yet, for as long as do needs it.
func read[T any](p *project.Project, do func(*Reader) (T, error)) (none T, err error) {
	root, err := queue.Open(p, p.Root)
	if err == nil {
		defer root.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return none, err
	}
	return do(NewStore(p, root).Reader())
}

// Reader returns a Reader that has yet to look at the mail.
func (s Store) Reader() *Reader {
	return &Reader{Store: s, known: map[string]*Status{}, heldAt: map[string]string{}}
}

// Open judges the tasks whose records may still change, and returns the mail that it went by.
func (rd *Reader) Open() ([]Status, *Mail, error) {
	records, err := rd.openRecords()
	if err != nil || len(records) == 0 {
		return nil, nil, err
	}
	rd.mail = ReadMail(rd.project)
	statuses, err := rd.judgeAll(records)
	return statuses, rd.mail, err
}

// Read returns every task that can still change or be retried. Of the finished and cancelled
// ones it adds the latest, as many as ended says.
func Read(p *project.Project, ended int) (Board, error) {
	return read(p, func(rd *Reader) (Board, error) { return rd.board(ended) })
}

func (rd *Reader) board(ended int) (board Board, err error) {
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
	settings, _ := rd.project.Settings(rd.project.Root) // doctor and status name a fault in them
	if len(records) == 0 && settings.Chain.Roles == nil {
		return board, nil
	}
	rd.mail = ReadMail(rd.project)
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

func (rd *Reader) openRecords() ([]*Record, error) {
	names, err := rd.list(openDir)
	if err != nil {
		return nil, err
	}
	return rd.loadAll(openDir, names)
}

// unrecorded returns stand-in records for tasks that have none yet: those from before there
// were records, and those that are still in an outbox.
func (rd *Reader) unrecorded(known []*Record, chain protocol.Chain) (records []*Record, err error) {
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
	for name := range rd.mail.Queued {
		if r := (&Record{Name: name}); !listed[name] && rd.mail.Unrouted(r) != nil {
			records = append(records, r)
		}
	}
	return records, nil
}

// judgeAll returns the states of some tasks, the oldest first.
func (rd *Reader) judgeAll(records []*Record) ([]Status, error) {
	all := make([]Status, len(records))
	for i, r := range records {
		all[i] = Judge(r, rd.mail)
	}
	// The queues and the records cannot be read at one instant. So believe that a file is missing
	// only if a second look misses it too, and the record has not moved on meanwhile.
	if slices.ContainsFunc(all, func(s Status) bool { return s.doubtful }) {
		rd.mail = ReadMail(rd.project)
	}
	for i, s := range all {
		if s.doubtful {
			all[i] = Judge(s.Record, rd.mail)
			now, err := rd.Record(s.Name)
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

// Status returns how a task stands, or nil if it has no record.
func (rd *Reader) Status(name string) (*Status, error) {
	if s, ok := rd.known[name]; ok {
		return s, rd.explainBlocked(s)
	}
	r, err := rd.Record(name)
	if r == nil {
		return nil, err
	}
	if rd.mail == nil {
		rd.mail = ReadMail(rd.project)
	}
	_, err = rd.judgeAll([]*Record{r})
	return rd.known[name], err
}

// RecordOf returns a task's latest record, or nil, without a look at the mail.
func RecordOf(p *project.Project, name string) (*Record, error) {
	return read(p, func(rd *Reader) (*Record, error) { return rd.Record(name) })
}

// Find returns how one task stands, or nil if there is no such task.
func Find(p *project.Project, name string) (*Status, error) {
	return read(p, func(rd *Reader) (*Status, error) { return rd.find(name) })
}

func (rd *Reader) find(name string) (*Status, error) {
	if s, err := rd.Status(name); s != nil || err != nil {
		return s, err
	}
	// It is still in an outbox, or some other program has delivered its mail.
	settings, err := rd.project.Settings(rd.project.Root)
	if err != nil || settings.Chain.Roles == nil {
		return nil, err
	}
	rd.mail = ReadMail(rd.project)
	records := []*Record{{Name: name}}
	if rd.mail.Unrouted(records[0]) == nil {
		if records, err = fromHistory(rd.mail, settings.Chain, name); err != nil {
			return nil, err
		}
	}
	// The desk may have got to it meanwhile.
	if s, err := rd.Status(name); s != nil || err != nil {
		return s, err
	}
	_, err = rd.judgeAll(records)
	return rd.known[name], err
}

// MailInUse returns the ids of the handoffs that open tasks' states depend on, which prune
// must keep.
func MailInUse(p *project.Project) (ids []string, err error) {
	records, err := read(p, (*Reader).openRecords)
	for _, r := range records {
		ids = append(ids, r.Last().ID)
	}
	return ids, err
}

// Watch watches every folder that a task's state depends on.
func Watch(p *project.Project) *safedir.Watch {
	return queue.Watch(p.Worktrees(), queue.OutboxDir, queue.NewDir, queue.InProcessDir, queue.FailedDir,
		queue.GaveUpDir, openDir)
}
