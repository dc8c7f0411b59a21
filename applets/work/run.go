package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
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
	plan.Cap = w.left
	own, err := plan.HeadlessCommand(role, w.Folder())
	if err != nil {
		return err
	}
	c.Args, c.Env, c.policy = own.Args, own.Variables, own.Policy
	if client, _ := clients.Lookup(role.Agent); client.RunsHeadless() {
		c.reader = client.NewReader(w.Env.Now)
		if c.policy != nil {
			c.reader.Home = c.policy.Home
		}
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
	running, err := rolestate.Of(q, w.Role.Name).MarkRunning()
	if err != nil {
		return r, err
	}
	defer running.Close()
	secrets := setup.Secrets(w.Settings)
	log, err := worklog.Open(q, job.Work, secrets)
	if err != nil {
		return r, err
	}
	job.EarlierTry = w.setbacks(q).Setbacks().Strikes[job.Facts[0].ID].Cause
	if w.Settings.Land != "" {
		r, err = w.runInFolder(ctx, job, log)
	} else {
		r, err = w.runCommand(ctx, job, log)
	}
	r.LastWords = secrets.Blank(r.LastWords)
	if err := log.Close(); err != nil {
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
	meter, err := log.StartRun(w.Env.Now())
	if err != nil {
		return result{}, err
	}
	c.Stdin = strings.NewReader(c.prompt + w.Brief(job, c.reader != nil))
	var stdout, stderr process.Tail
	c.Stdout, c.Stderr = io.MultiWriter(log, &stdout), io.MultiWriter(log, &stderr)
	if c.reader != nil {
		c.Stdout = io.MultiWriter(log, c.reader)
	}
	c.Stdout, c.Stderr = w.echoed(c.Stdout, w.Env.Stdout), w.echoed(c.Stderr, w.Env.Stderr)

	name := filepath.Base(c.Args[0]) // before the sandbox wraps it
	ctx, end := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		(&watch{worker: w, job: job, open: w.InProcess(job), name: name, reader: c.reader, meter: meter}).run(ctx, end)
	})
	var status syscall.WaitStatus
	refusals, err := c.policy.Run(c.Cmd, func() (err error) {
		status, err = process.RunMarked(ctx, c.Cmd, w.mark())
		return err
	})
	end(nil)
	watching.Wait()

	var report clients.Report
	if c.reader != nil {
		report = c.reader.Report(process.ExitCode(status))
	}
	if err := meter.Note(report.Usage, w.Env.Now()); err != nil {
		w.Env.Warnf("the cost of %s is not on record: %v", job.Work.Name(), err)
	}
	r := w.resultOf(name, status, report)
	if stopped, ok := errors.AsType[stop](context.Cause(ctx)); ok {
		// A client that hangs without an answer from its model is not held up by the work.
		if err = nil; stopped.Kind != hung || report.Outage == "" {
			r = stopped.result
		}
	}
	r.LastWords = cmp.Or(report.LastWords, stderr.String(), stdout.String())
	if refusals != "" && r.LastWords != refusals {
		r.LastWords = refusals + " | " + r.LastWords
	}
	return r, err
}

func (w *worker) resultOf(name string, status syscall.WaitStatus, report clients.Report) result {
	switch {
	case w.isOverage(report):
		return overage(name, report)
	case report.Capped && w.left.IsSpent(report.Usage):
		return result{Kind: uneventful, Cause: spentCause}
	case report.Capped:
		return result{Kind: hopeless, Cause: name + " reached the limit on cost that its own arguments give it"}
	case report.Hopeless != "":
		return result{Kind: hopeless, Cause: name + " met " + report.Hopeless}
	case report.Outage != "":
		r := result{Kind: outage, Cause: fmt.Sprintf("%s met %s", name, report.Outage), Reset: report.Reset, Doubt: 1}
		if report.Outage != clients.Unexplained {
			r.Doubt = maxStrikes // limits and overloads do come and go between other runs
		}
		return r
	case status.Signaled():
		return result{Kind: crashed, Cause: fmt.Sprintf("%s ended with signal: %v", name, status.Signal())}
	case status.ExitStatus() == 0:
		return result{}
	}
	r := result{Kind: crashed, Cause: fmt.Sprintf("%s ended with exit status %d", name, status.ExitStatus())}
	if status.ExitStatus() == exitOutage {
		r.Kind = outage
	}
	return r
}
