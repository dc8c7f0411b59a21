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
	"syscall"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/worklog"
)

// exitOutage is EX_TEMPFAIL, with which any program can say that it is not the work's fault.
const exitOutage = 75

// A command is what is run for one piece of work.
type command struct {
	*exec.Cmd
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
	// Without the worker's mark, so that `down` ends the worker first, which then
	// does not take the end of its command for a failure.
	c.Env = slices.DeleteFunc(c.Env, func(v string) bool { return strings.HasPrefix(v, process.WorkerVariable+"=") })
	c.Env = append(c.Env, agent.HeadlessVariable+"=1")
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
	if c.Args, c.Env, err = plan.HeadlessCommand(role); err != nil {
		return err
	}
	if client, _ := clients.Lookup(role.Agent); client.RunsHeadless() {
		c.reader = client.NewReader(w.Env.Now)
	}
	// An agent that is itself `swarmbox work ROLE -- COMMAND` stands for that command.
	if split := slices.Index(c.Args, "--"); role.Agent == setup.BinaryName && split > 1 && split+1 < len(c.Args) {
		c.Args = c.Args[split+1:]
	}
	return nil
}

// clearLocks removes those of a git that was killed, which would stop all later work. It
// first ends whatever the worker's commands have left running.
func (w *worker) clearLocks() {
	gitDir := project.GitLink(w.Role.Path)
	unlocked := func() bool { return checkout.CheckUnlocked(gitDir) == nil }
	if gitDir != "" && w.Settings.Land != "" && !process.Await(gitcli.LockTimeout, unlocked) {
		process.EndCommands(w.mark())
		_ = checkout.ClearLocks(gitDir) // or else the next move names them
	}
}

// run returns an error if the command cannot even start, or the context has ended.
func (w *worker) run(ctx context.Context, job agent.Job) (result, error) {
	c, err := w.command()
	if err != nil {
		return result{}, err
	}
	q, err := queue.Open(w.Project, w.Role.Path)
	if err != nil {
		return result{}, err
	}
	defer q.Close()
	end, err := rolestate.Of(q, w.Role.Name).MarkRunning()
	if err != nil {
		return result{}, err
	}
	defer end()
	log, err := worklog.Open(q, job.Work)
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
	if !w.quiet {
		c.Stdout, c.Stderr = io.MultiWriter(c.Stdout, w.Env.Stdout), io.MultiWriter(c.Stderr, w.Env.Stderr)
	}
	ctx, cancel := process.Limit(ctx, w.Settings.Timeout)
	defer cancel()
	status, err := process.RunMarked(ctx, c.Cmd, w.mark())
	w.clearLocks()
	var report clients.Report
	if c.reader != nil {
		report = c.reader.Report(process.ExitCode(status))
	}
	report.LastWords = cmp.Or(report.LastWords, stderr.String(), stdout.String())
	usage := worklog.Usage{InputTokens: report.InputTokens, OutputTokens: report.OutputTokens, CostUSD: report.CostUSD}
	if err := log.Close(usage); err != nil {
		w.Env.Warnf("the log of %s is not whole: %v", job.Work.Name(), err)
	}
	name := filepath.Base(c.Args[0])
	blocked, _ := q.Blocked(w.Role.Name)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		cause := fmt.Sprintf("%s was ended after the timeout of %v", name, w.Settings.Timeout)
		return result{Kind: hopeless, Cause: cause}, nil
	case blocked != "":
		// No command is left to wait for the person, who can `retry` the work instead.
		return result{Kind: hopeless, Cause: blocked}, err
	}
	return resultOf(name, status, report), err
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
