package launcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/agent"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/project"
)

const headlessRules = `You are running headless, for this one piece of work. It has been accepted for you, and it is completed when you exit.
So do not run ready_for_next.sh or done_with_current.sh, and do not wait for an answer from anyone.
Merge, commit and hand on as usual. If you cannot do the work, run: done_with_current.sh --fail 'the reason'
`

// termPatience is how long a command has to leave after TERM. A container is
// usually given ten seconds.
const termPatience = 5 * time.Second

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
	} else if len(operands) > 1 || split < 0 || split == len(env.Args)-1 {
		return cli.Usagef("give the role, then --, then the command")
	}
	w, err := newWorker(env, operands[0], env.Args[split+1:])
	if err != nil {
		return err
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	err = w.agent.Work(ctx, func(job agent.Job) (string, error) { return w.run(ctx, job) }, func(job agent.Job, failure string) {
		if failure == "" {
			env.Notef("%s: completed %s", w.agent.Role.Name, job.Work.Name())
		} else {
			env.Notef("%s: failed %s: %s", w.agent.Role.Name, job.Work.Name(), failure)
		}
	})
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
	if w.program, err = findProgram(env.Dir, args[0]); err != nil {
		return nil, err
	}
	if proj.Root != "" {
		if err := proj.CheckLink(role.Path); err != nil {
			return nil, err
		} else if _, running := process.Agent(proj, role.Name); running && env.Getenv(cli.RoleVariable) != role.Name {
			return nil, cli.Failf("`swarmbox up` already runs an agent for %s. Two would do each task twice.", role.Name)
		}
	}
	// Links of its own, since in a container the launcher's lead nowhere.
	links := filepath.Join(role.Path, project.RuntimeDir, "work", role.Name)
	w.variables = agentEnvironment(env, role, links)
	return w, linkAll(role.Path, links)
}

func (w *worker) run(ctx context.Context, job agent.Job) (failure string, err error) {
	prompts, err := w.prompts()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(w.program)
	cmd.Args, cmd.Dir, cmd.Env = w.args, w.agent.Role.Path, w.variables
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(prompts+strings.TrimLeft(job.Resumption()+"\n\n", "\n")+job.Text()), w.env.Stdout, w.env.Stderr
	// In a group of its own, so that Ctrl-C reaches us first and the command's
	// death is not taken for a failure of the task.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second // for a child that keeps stdin open and never reads it
	if err := cmd.Start(); err != nil {
		return "", err
	}
	ended := make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		endGroup(cmd.Process.Pid)
		close(ended)
	})
	status, err := reapUntil(cmd.Process.Pid)
	if !spare() {
		go reapUntil(0) // no child is 0: as zombies, the others would keep the group alive
		<-ended
	}
	_ = cmd.Wait() // only to free its pipe: the status has been taken
	switch name := protocol.Printable(filepath.Base(w.args[0])); {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		return "", err
	case status.Signaled():
		return fmt.Sprintf("%s ended with signal: %v", name, status.Signal()), nil
	case status.ExitStatus() != 0:
		return fmt.Sprintf("%s ended with exit status %d", name, status.ExitStatus()), nil
	}
	return "", nil
}

// prompts are read for each job, so that an edit holds from the next one on.
func (w *worker) prompts() (string, error) {
	role, top := w.agent.Role, w.agent.Project.Root
	if top == "" {
		top = filepath.Join(role.Path, promptsDir)
	}
	text := "You are the " + role.Name + " of a swarm.\n\n"
	for _, name := range []string{constitutionFile, rolePromptFile(role.Name)} {
		data, err := project.ReadConfig(configPath(top, name))
		if err == nil {
			text += strings.TrimRight(string(data), "\n") + "\n\n"
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return text + headlessRules + "\n", nil
}

// endGroup ends a command with all that it started. What outlived us would be
// at the same work as the next worker's command.
func endGroup(leader int) {
	err := syscall.Kill(-leader, syscall.SIGTERM)
	for deadline := time.Now().Add(termPatience); err == nil && time.Now().Before(deadline); err = syscall.Kill(-leader, 0) {
		time.Sleep(10 * time.Millisecond)
	}
	if err == nil {
		_ = syscall.Kill(-leader, syscall.SIGKILL) // fails only if it has just gone
	}
}

// reapUntil waits for one child, and reaps any other meanwhile. A container's
// first process inherits every orphan, and the command may be waiting to see one go.
func reapUntil(pid int) (status syscall.WaitStatus, err error) {
	for {
		if got, err := syscall.Wait4(-1, &status, 0, nil); got == pid || err != nil && err != syscall.EINTR {
			return status, err
		}
	}
}
