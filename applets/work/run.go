package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/worklog"
)

// exitOutage is EX_TEMPFAIL, with which any program can say that it is not the work's fault.
const exitOutage = 75

// A command is what is run for one piece of work.
type command struct {
	*exec.Cmd
	policy *sandbox.Policy // if it runs in the sandbox
	prompt string          // what it reads before the work
	reader *clients.Reader // of its output, if it is a known client
}

func (w *worker) mark() string { return process.CommandMark(w.Role.Path, w.Role.Name) }

// command is made anew for each job, from the prompts and settings then in force.
func (w *worker) command() (c command, err error) {
	root, role := w.Project.Root, w.Role
	c.Cmd = &exec.Cmd{Args: w.given, Dir: role.Path}
	from := w.Env.Dir
	if w.given == nil {
		from = root
		err = w.useAgent(&c)
	} else {
		links := setup.Links{Root: root, Worktree: role.Path, Owner: "work " + role.Name}
		c.Env, err = setup.AgentEnvironment(role.Name, links)
	}
	if err == nil && c.reader == nil {
		c.prompt, err = setup.HeadlessPrompt(root, role)
	}
	if err != nil {
		return c, err
	}
	c.Env = append(setup.Unmarked(c.Env), agent.HeadlessVariable+"=1")
	if f := w.Folder(); f != nil {
		c.Dir = f.Dir
		c.Env = append(c.Env, "PWD="+f.Dir, agent.FolderVariable+"="+f.Dir, agent.HistoryVariable+"="+f.History())
	}
	c.Path, err = setup.FindProgram(from, c.Args[0])
	return c, err
}

func (w *worker) useAgent(c *command) error {
	plan, err := setup.ReadRoles(w.Project.Root)
	if err != nil {
		return err
	}
	role, ok := plan.Roles.Find(w.Role.Name)
	if !ok {
		return fmt.Errorf("%s names no agent for %s", setup.RolesFile, w.Role.Name)
	}
	own, err := plan.HeadlessCommand(role, w.Folder())
	if err != nil {
		return err
	}
	c.Args, c.Env, c.policy = own.Args, own.Variables, own.Policy
	if client, _ := clients.Lookup(role.Agent); client.RunsHeadless() {
		c.reader = client.NewReader(w.Env.Now)
	}
	// An agent that is itself `swarmbox work ROLE -- COMMAND` stands for that command.
	if split := slices.Index(c.Args, "--"); role.Agent == setup.BinaryName && split > 1 && split+1 < len(c.Args) {
		c.Args = c.Args[split+1:]
	}
	return nil
}

// run does a job. It returns an error if the command cannot even start, or the context has ended.
func (w *worker) run(ctx context.Context, job agent.Job) (r result, err error) {
	q, err := queue.Open(w.Project, w.Role.Path)
	if err != nil {
		return r, err
	}
	defer q.Close()
	secrets := setup.Secrets(w.Settings)
	log, err := worklog.Open(q, job.Work, secrets)
	if err != nil {
		return r, err
	}
	if w.Settings.Land != "" {
		r, err = w.runInFolder(ctx, job, log)
	} else {
		r, err = w.runCommand(ctx, job, log)
	}
	r.LastWords = secrets.Blank(r.LastWords)
	if err := log.Close(r.Usage); err != nil {
		w.Env.Warnf("the log of %s is not whole: %v", job.Work.Name(), err)
	}
	// No command is left to wait for the person, who can `retry` the work instead.
	if blocked, _ := q.Blocked(w.Role.Name); blocked != "" {
		r = result{Kind: hopeless, Cause: blocked}
	}
	return r, err
}

// echoed adds one of our own streams to a writer, unless nobody reads those.
func (w *worker) echoed(to, stream io.Writer) io.Writer {
	if w.quiet {
		return to
	}
	return io.MultiWriter(to, stream)
}

func (w *worker) runCommand(ctx context.Context, job agent.Job, log *worklog.Log) (result, error) {
	c, err := w.command()
	if err != nil {
		return result{}, err
	}
	if note := job.Resumption(); note != "" {
		c.prompt += note + "\n\n"
	}
	c.Stdin = strings.NewReader(c.prompt + job.Text())
	var stdout, stderr process.Tail
	c.Stdout, c.Stderr = io.MultiWriter(log, &stdout), io.MultiWriter(log, &stderr)
	if c.reader != nil {
		c.Stdout = io.MultiWriter(log, c.reader)
	}
	c.Stdout, c.Stderr = w.echoed(c.Stdout, w.Env.Stdout), w.echoed(c.Stderr, w.Env.Stderr)

	ctx, cancel := process.Limit(ctx, w.Settings.Timeout)
	defer cancel()
	go w.watch(ctx, job, w.InProcess(job), cancel)
	name := filepath.Base(c.Args[0]) // before the sandbox wraps it
	var status syscall.WaitStatus
	refusals, err := c.policy.Run(c.Cmd, func() (err error) {
		status, err = process.RunMarked(ctx, c.Cmd, w.mark())
		return err
	})
	var report clients.Report
	if c.reader != nil {
		report = c.reader.Report(process.ExitCode(status))
	}
	report.LastWords = cmp.Or(report.LastWords, stderr.String(), stdout.String())
	r := resultOf(name, status, report)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		r, err = result{Kind: hopeless, Cause: fmt.Sprintf("%s was ended after the timeout of %v", name,
			w.Settings.Timeout)}, nil
	case errors.Is(err, context.Canceled):
		err = nil // if our own context has ended, the caller sees that
	}
	if refusals != "" && r.LastWords != refusals {
		r.LastWords = refusals + " | " + r.LastWords
	}
	r.Usage = worklog.Usage{InputTokens: report.InputTokens, OutputTokens: report.OutputTokens, CostUSD: report.CostUSD}
	return r, err
}

const (
	watchEvery = 250 * time.Millisecond
	// lingering is how long an agent may go on once it has ended its work, as for its last words.
	lingering = 30 * time.Second
)

// watch ends a run whose work has been cancelled, or was ended long ago. open is the file that
// is there until the agent ends its work.
func (w *worker) watch(ctx context.Context, job agent.Job, open string, end func()) {
	isGone := func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	lastOpen := time.Now()
	for tick := time.Tick(watchEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if !isGone(open) {
			lastOpen = time.Now()
		}
		if time.Since(lastOpen) > lingering || isGone(job.Path) && w.wasCancelled(job) {
			end()
		}
	}
}

func (w *worker) wasCancelled(job agent.Job) bool {
	// A cancellation takes each file out of its batch.
	item, _ := queue.Ask(w.Project, w.Role.Path, func(q *queue.Queue) (*queue.Item, error) {
		return q.Load(path.Join(queue.CompletedDir, job.Items[0].Name()))
	})
	return item != nil && item.Get(protocol.CancelledAt) != ""
}

func resultOf(name string, status syscall.WaitStatus, report clients.Report) result {
	r := result{Kind: crashed, Reset: report.Reset, LastWords: report.LastWords}
	switch {
	case report.Outage != "":
		r.Kind, r.Cause = outage, fmt.Sprintf("%s met %s", name, report.Outage)
	case status.Signaled():
		r.Cause = fmt.Sprintf("%s ended with signal: %v", name, status.Signal())
	case status.ExitStatus() == 0:
		r.Kind = succeeded
	default:
		r.Cause = fmt.Sprintf("%s ended with exit status %d", name, status.ExitStatus())
		if status.ExitStatus() == exitOutage {
			r.Kind = outage
		}
	}
	return r
}
