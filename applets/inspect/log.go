package inspect

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/health"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// Log is `swarmbox log`.
func Log(env *cli.Env) error {
	flags := env.Flags()
	follow := flags.Bool("f", false, "")
	name, err := flags.Optional()
	if err != nil {
		return err
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	l := newLogPrinter(env, proj)
	switch {
	case name != "":
		l.ofOneTask = true
		return everySecond(func() (isDone bool, err error) {
			s, err := findTask(proj, name)
			if err != nil {
				return true, err
			}
			isDone = !*follow || s.State.Ended()
			return isDone, l.print([]task.Status{s}, isDone)
		})
	case *follow:
		return FollowLog(env, proj, "")
	}
	board, err := task.Read(proj, task.All)
	if err != nil {
		return err
	}
	return l.print(board.Tasks, true)
}

// FollowLog prints the logs of the work in hand and of all that comes, until it is stopped. A role
// other than "" limits it to that role's.
func FollowLog(env *cli.Env, proj *project.Project, role string) error {
	l := newLogPrinter(env, proj)
	l.role, l.from = role, env.Now()
	return everySecond(func() (bool, error) {
		board, err := task.Read(proj, mostTasks)
		if err != nil {
			return true, err
		}
		return false, l.print(board.Tasks, false)
	})
}

// A passage is what one role, or the check, printed about one step of a task.
type passage struct {
	key          string // it stays the same from one look to the next
	task, author string
	at           time.Time
	isOver       bool
	file, text   string // the text stands in where there is no file
}

// A logPrinter prints passages, and remembers how far it has come in each.
type logPrinter struct {
	env       *cli.Env
	proj      *project.Project
	out       *bufio.Writer
	ofOneTask bool      // a passage has a heading, and its lines have no labels
	role      string    // the only author to show, or ""
	from      time.Time // passages that were over by then are left out
	cursors   map[string]*cursor
	latest    string // the key of the passage that was last printed from
}

func newLogPrinter(env *cli.Env, proj *project.Project) *logPrinter {
	return &logPrinter{env: env, proj: proj, out: bufio.NewWriter(env.Stdout), cursors: map[string]*cursor{}}
}

// passagesOf returns those of one run, in order.
func (l *logPrinter) passagesOf(s task.Status) (passages []passage) {
	if s.State.Ended() && s.Since.Before(l.from) {
		return nil
	}
	steps := make([][]task.Step, len(s.Steps))
	lastFailure := -1
	for i, step := range s.Steps {
		steps[i] = s.Steps[i : i+1]
		if step.Action == protocol.CheckFailed {
			lastFailure = i
		}
	}
	for i, bill := range worklog.BillsOf(l.proj, steps...) {
		step, isLast := s.Steps[i], i == len(s.Steps)-1
		if step.Action == protocol.CheckFailed && !step.At.Before(l.from) {
			// The record names only the latest check's log. Of an earlier one, the note has the end.
			p := passage{fmt.Sprint(s.Run, " ", i), s.Name, step.Author(), step.At, true, "", step.Note}
			if i == lastFailure && s.Check != nil && s.Check.Failure != "" && project.Exists(s.Check.Log) {
				p.file = s.Check.Log
			}
			passages = append(passages, p)
		}
		for _, log := range bill.Logs {
			if isLast || !s.Steps[i+1].At.Before(l.from) {
				isOver := !isLast || s.State.Ended()
				passages = append(passages, passage{log, s.Name, strings.Join(step.To, ","), step.At, isOver, log, ""})
			}
		}
	}
	if s.Check != nil && s.Check.Failure == "" {
		passages = append(passages, passage{s.Check.Log, s.Name, "check", s.Since, true, s.Check.Log, ""})
	}
	return passages
}

// print prints what is new since the last call. Unless the call is the last, it holds back a line that
// is still being written.
func (l *logPrinter) print(tasks []task.Status, isLast bool) error {
	for _, s := range tasks {
		for _, run := range runsOf(s) {
			for _, p := range l.passagesOf(run) {
				if l.role != "" && !slices.Contains(strings.Split(p.author, ","), l.role) {
					continue
				}
				c := l.cursorOf(p)
				c.read(p.file)
				if p.isOver || isLast {
					c.Flush()
				}
			}
		}
	}
	if isLast && l.latest == "" {
		l.env.Notef("There is no log. Only headless work and the check have one, until `swarmbox prune`.")
	}
	return l.out.Flush()
}

func (l *logPrinter) cursorOf(p passage) *cursor {
	if c := l.cursors[p.key]; c != nil {
		return c
	}
	painter := l.env.Painter(l.env.Stdout)
	label := painter.Paint(cli.Dim, protocol.Printable(p.task+" "+p.author)+" |") + " "
	heading := painter.Paint(cli.Bold, "── "+protocol.Printable(p.author)+", "+p.at.Local().Format(stepTime))
	c, key := &cursor{}, p.key
	c.OfClient = runsClient(l.proj, p.author)
	c.Show = func(line string) {
		if !l.ofOneTask {
			line = label + line
		} else if l.latest != key {
			fmt.Fprintln(l.out, heading)
		}
		l.latest = key
		fmt.Fprintln(l.out, line) // Flush reports a failure
	}
	if p.file == "" {
		fmt.Fprint(c, p.text)
	}
	l.cursors[key] = c
	return c
}

func runsClient(proj *project.Project, worker string) bool {
	role, _ := proj.Roles.Find(worker)
	client, _ := clients.Lookup(role.Agent)
	return client.RunsHeadless()
}

// A cursor is how far a log has been read.
type cursor struct {
	clients.Transcript
	file   os.FileInfo
	offset int64
}

// read takes in what has been added to a log. A log that grows too long is renamed, with ".1" added,
// and begun again.
func (c *cursor) read(path string) {
	file, info := openLog(path)
	if file == nil {
		return
	}
	defer file.Close()
	if !os.SameFile(info, c.file) {
		if older, info := openLog(path + ".1"); older != nil {
			c.take(older, info)
			older.Close()
		}
		c.file, c.offset = info, 0
	}
	c.take(file, info)
}

func (c *cursor) take(file *os.File, info os.FileInfo) {
	if c.offset < info.Size() {
		n, _ := io.Copy(c, io.NewSectionReader(file, c.offset, info.Size()-c.offset)) // the next look goes on
		c.offset += n
	}
}

// openLog returns nil for a log that has been pruned, and for a link or a FIFO in its place.
func openLog(path string) (*os.File, os.FileInfo) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, nil
	}
	return file, info
}

// latestLine returns the last line that a worker has printed about its current work, or nil.
func latestLine(proj *project.Project, r *health.Role) *health.Line {
	const tail = 128 << 10
	role, _ := proj.Roles.Find(r.Role)
	path, _ := queue.Ask(proj, role.Path, func(q *queue.Queue) (string, error) { // the snapshot has any fault
		return worklog.ReceiptOf(q, r.Current.ID).Log, nil
	})
	file, info := openLog(path)
	if file == nil {
		return nil
	}
	defer file.Close()
	var latest *health.Line
	c := cursor{offset: max(0, info.Size()-tail)}
	isPart := c.offset > 0 // the first line may have lost its start
	c.OfClient = runsClient(proj, r.Role)
	c.Show = func(line string) {
		if line = strings.TrimSpace(line); line != "" && !isPart {
			latest = &health.Line{Text: cli.Clip(line, 200), At: info.ModTime()}
		}
		isPart = false
	}
	c.take(file, info)
	c.Flush()
	return latest
}
