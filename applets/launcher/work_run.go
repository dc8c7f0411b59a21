package launcher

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
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/worklog"
)

// exitOutage is EX_TEMPFAIL, with which any program can say that it is not the work's fault.
const exitOutage = 75

// A runner runs one command for each piece of one worker's work.
type runner struct {
	env   *cli.Env
	agent *agent.Agent
	given []string // the command; nil for the role's agent
	quiet bool     // `up` started it, so nobody reads its output
}

// A command is what is run for one piece of work.
type command struct {
	*exec.Cmd
	prompt string          // what it reads before the work
	reader *clients.Reader // of its output, if it is a known client
}

func (r *runner) mark() string { return process.CommandMark(r.agent.Role.Path, r.agent.Role.Name) }

// command is made anew for each job, from the prompts and settings then in force.
func (r *runner) command() (c command, err error) {
	root, role := r.agent.Project.Root, r.agent.Role
	c.Cmd = &exec.Cmd{Args: r.given, Dir: role.Path}
	from := r.env.Dir
	if r.given == nil {
		from = root
		err = r.useAgent(&c)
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

func (r *runner) useAgent(c *command) error {
	plan, err := setup.ReadRoles(r.agent.Project.Root)
	if err != nil {
		return err
	}
	role, ok := plan.Roles.Find(r.agent.Role.Name)
	if !ok {
		return fmt.Errorf("%s names no agent for %s", setup.RolesFile, r.agent.Role.Name)
	}
	if c.Args, c.Env, err = plan.HeadlessCommand(role); err != nil {
		return err
	}
	if client, _ := clients.Lookup(role.Agent); client.RunsHeadless() {
		c.reader = client.NewReader(r.env.Now)
	}
	// An agent that is itself `swarmbox work ROLE -- COMMAND` stands for that command.
	if split := slices.Index(c.Args, "--"); role.Agent == setup.BinaryName && split > 1 && split+1 < len(c.Args) {
		c.Args = c.Args[split+1:]
	}
	return nil
}

// Begin ends the command of a worker that was killed, which may still be at the task.
func (r *runner) Begin(resuming bool) {
	if resuming {
		process.EndCommands(r.mark())
		r.clearLocks()
	}
}

// clearLocks removes those of a git that was killed, which would stop all later work.
func (r *runner) clearLocks() {
	gitDir := project.GitLink(r.agent.Role.Path)
	if gitDir != "" && r.agent.Settings.Land != "" && gitcli.CheckUnlocked(gitDir) != nil {
		process.EndCommands(r.mark())
		_ = gitcli.ClearLocks(gitDir) // or else the next move names them
	}
}

// Run fails only with its context. If the command cannot even start, that is an outage.
func (r *runner) Run(ctx context.Context, job agent.Job) (agent.Result, error) {
	result, err := r.run(ctx, job)
	if err != nil {
		result = agent.Result{Kind: agent.Outage, Cause: "its command cannot be run: " + err.Error()}
	}
	return result, ctx.Err()
}

func (r *runner) run(ctx context.Context, job agent.Job) (agent.Result, error) {
	c, err := r.command()
	if err != nil {
		return agent.Result{}, err
	}
	q, err := queue.Open(r.agent.Project, r.agent.Role.Path)
	if err != nil {
		return agent.Result{}, err
	}
	defer q.Close()
	end, err := rolestate.Of(q, r.agent.Role.Name).MarkRunning()
	if err != nil {
		return agent.Result{}, err
	}
	defer end()
	log, err := worklog.Open(q, job.Work)
	if err != nil {
		return agent.Result{}, err
	}
	if note := job.Resumption(); note != "" {
		c.prompt += note + "\n\n"
	}
	c.Stdin = strings.NewReader(c.prompt + job.Text())
	var stdout, stderr lastLine
	c.Stdout, c.Stderr = io.MultiWriter(log, &stdout), io.MultiWriter(log, &stderr)
	if c.reader != nil {
		c.Stdout = io.MultiWriter(log, c.reader)
	}
	if !r.quiet {
		c.Stdout, c.Stderr = io.MultiWriter(c.Stdout, r.env.Stdout), io.MultiWriter(c.Stderr, r.env.Stderr)
	}
	status, err := r.runInTime(ctx, c.Cmd)
	var report clients.Report
	if c.reader != nil {
		report = c.reader.Report(process.ExitCode(status))
	}
	report.LastWords = cmp.Or(report.LastWords, stderr.String(), stdout.String())
	usage := worklog.Usage{InputTokens: report.InputTokens, OutputTokens: report.OutputTokens, CostUSD: report.CostUSD}
	if err := log.Close(usage); err != nil {
		r.env.Warnf("the log of %s is not whole: %v", job.Work.Name(), err)
	}
	name := filepath.Base(c.Args[0])
	blocked, _ := q.Blocked(r.agent.Role.Name)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		cause := fmt.Sprintf("%s was ended after the timeout of %v", name, r.agent.Settings.Timeout)
		return agent.Result{Kind: agent.Hopeless, Cause: cause}, nil
	case blocked != "":
		// No command is left to wait for the person, who can `retry` the work instead.
		return agent.Result{Kind: agent.Hopeless, Cause: blocked}, err
	}
	return resultOf(name, status, report), err
}

// runInTime ends all that a command started, if it has to end the command.
func (r *runner) runInTime(ctx context.Context, cmd *exec.Cmd) (syscall.WaitStatus, error) {
	if timeout := r.agent.Settings.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	defer r.clearLocks()
	return process.RunMarked(ctx, cmd, r.mark())
}

func resultOf(name string, status syscall.WaitStatus, report clients.Report) agent.Result {
	result := agent.Result{Kind: agent.Crashed, Reset: report.Reset, LastWords: report.LastWords}
	switch {
	case report.Outage != "":
		result.Kind, result.Cause = agent.Outage, fmt.Sprintf("%s met %s", name, report.Outage)
	case status.Signaled():
		result.Cause = fmt.Sprintf("%s ended with signal: %v", name, status.Signal())
	case status.ExitStatus() == 0:
		result.Kind = agent.Succeeded
	default:
		result.Cause = fmt.Sprintf("%s ended with exit status %d", name, status.ExitStatus())
		if status.ExitStatus() == exitOutage {
			result.Kind = agent.Outage
		}
	}
	return result
}

// Ended tells a person who watches.
func (r *runner) Ended(job agent.Job, verdict agent.Verdict, cause string) {
	if cause != "" {
		cause = ": " + cause
	}
	if !r.quiet {
		r.env.Notef("%s: %s %s%s", r.agent.Role.Name, verdict, job.Work.Name(), cause)
	}
}

// A lastLine keeps the end of some output.
type lastLine struct{ end []byte }

func (l *lastLine) Write(data []byte) (int, error) {
	const most = 1000
	l.end = append(l.end, data...)
	l.end = slices.Delete(l.end, 0, max(0, len(l.end)-most))
	return len(data), nil
}

func (l *lastLine) String() string {
	text := strings.TrimSpace(protocol.Uncoloured(string(l.end)))
	return text[strings.LastIndexAny(text, "\r\n")+1:]
}
