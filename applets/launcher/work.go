package launcher

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// A worker runs one command for each piece of a role's work.
type worker struct {
	env       *cli.Env
	agent     *agent.Agent
	program   string
	args      []string
	variables []string
}

// Work is `swarmbox work`.
func Work(env *cli.Env) error {
	// Only what stands before "--" is ours.
	split := slices.Index(env.Args, "--")
	own := *env
	if split >= 0 {
		own.Args = env.Args[:split]
	}
	operands, err := own.Flags().Operands(1, len(env.Args))
	if err != nil {
		return err
	}
	if len(operands) > 1 || split < 0 || split == len(env.Args)-1 {
		return cli.Usagef("give the role, then --, then the command")
	}
	w, err := newWorker(env, operands[0], env.Args[split+1:])
	if err != nil {
		return err
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	run := func(job agent.Job) (string, error) { return w.run(ctx, job) }
	err = w.agent.Work(ctx, run, w.announce)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func newWorker(env *cli.Env, name string, args []string) (*worker, error) {
	proj, err := env.Project("")
	if err != nil {
		return nil, err
	}
	role, err := cli.Role(proj, name, "Unknown role")
	if err != nil {
		return nil, err
	}
	w := &worker{env: env, args: args}
	if w.agent, err = agent.New(env, proj, role); err != nil {
		return nil, err
	}
	// Found now, so that a slip in its name does not fail every task in turn.
	if w.program, err = setup.FindProgram(env.Dir, args[0]); err != nil {
		return nil, err
	}
	if proj.Root != "" {
		if err := proj.CheckLink(role.Path); err != nil {
			return nil, err
		}
		// The agent that `up` runs may itself be this `work`.
		_, running := process.Agent(proj, role.Name)
		if running && env.Getenv(cli.RoleVariable) != role.Name {
			return nil, cli.Failf("`swarmbox up` already runs an agent for %s. "+
				"Two would do each task twice.", role.Name)
		}
	}
	links := setup.Links{Root: proj.Root, Worktree: role.Path, Owner: "work " + role.Name}
	w.variables, err = setup.AgentEnvironment(role.Name, links)
	w.variables = append(w.variables, agent.HeadlessVariable+"=1")
	warnOfPath(env, proj.Root, role.Path)
	return w, err
}

func (w *worker) run(ctx context.Context, job agent.Job) (failure string, err error) {
	// Read for each job, so that an edit holds from the next one on.
	prompt, err := setup.HeadlessPrompt(w.agent.Project.Root, w.agent.Role)
	if err != nil {
		return "", err
	}
	if note := job.Resumption(); note != "" {
		prompt += note + "\n\n"
	}
	status, err := process.RunGroup(ctx, &exec.Cmd{
		Path: w.program, Args: w.args, Dir: w.agent.Role.Path, Env: w.variables,
		Stdin: strings.NewReader(prompt + job.Text()), Stdout: w.env.Stdout, Stderr: w.env.Stderr,
	})
	name := protocol.Printable(filepath.Base(w.args[0]))
	blocked := w.blocked()
	switch {
	case err != nil:
		return "", err
	case blocked != "":
		// No command is left to wait for the person, who can `retry` the work instead.
		return blocked, nil
	case status.Signaled():
		return fmt.Sprintf("%s ended with signal: %v", name, status.Signal()), nil
	case status.ExitStatus() != 0:
		return fmt.Sprintf("%s ended with exit status %d", name, status.ExitStatus()), nil
	}
	return "", nil
}

// blocked returns what only a person can clear, if a helper has met such a thing.
func (w *worker) blocked() string {
	q, err := queue.Open(w.agent.Project, w.agent.Role.Path)
	if err != nil {
		return ""
	}
	defer q.Close()
	cause, _ := q.Blocked(w.agent.Role.Name)
	return protocol.Printable(cause)
}

func (w *worker) announce(job agent.Job, failure string) {
	if failure == "" {
		w.env.Notef("%s: completed %s", w.agent.Role.Name, job.Work.Name())
	} else {
		w.env.Notef("%s: failed %s: %s", w.agent.Role.Name, job.Work.Name(), failure)
	}
}
