package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/inspect"
	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/tmuxcli"
)

// SuperviseAgentName is the applet that `up` runs in each pane. tmux could run
// the agent itself, but does not always learn how it ended.
const SuperviseAgentName = "supervise-agent"

// minRunForRestart keeps an agent that fails at its start from failing for ever.
const minRunForRestart = time.Minute

// SuperviseAgent runs a role's agent in the foreground of this terminal, and
// runs it again if it crashes.
func SuperviseAgent(env *cli.Env) error {
	operands, err := env.Flags().Operands(4, 4)
	if err != nil {
		return err
	}
	name, root, socket, environment := operands[0], operands[1], operands[2], operands[3]
	if err := loadEnvironment(environment); err != nil {
		return err
	}
	plan, err := setup.ReadRoles(root)
	if err != nil {
		return err
	}
	role, ok := plan.Roles.Find(name)
	if !ok {
		return cli.Failf("Unknown role: %s", name)
	}
	err = supervise(process.OfAgent(name), plan.Project, func(ctx context.Context) error {
		defer endIfDeleted(ctx, socket)
		go keepSocket(ctx, socket)
		return runAgent(ctx, env, plan, role)
	})
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("An agent for %s already runs in another terminal. Two would do each task twice.", name)
	}
	return err
}

func runAgent(ctx context.Context, env *cli.Env, plan *setup.Plan, role config.Role) error {
	args, variables, err := plan.AgentCommand(role)
	if err != nil {
		return err
	}
	variables = append(variables, process.AgentMark(plan.Root, role.Name))
	restore := pane.SaveTerminal()
	for {
		program, err := setup.FindProgram(plan.Root, args[0])
		if err != nil {
			return err
		}
		cmd := &exec.Cmd{
			Path: program, Args: args, Dir: role.Path, Env: variables,
			Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		}
		began := time.Now()
		status, err := process.RunForeground(ctx, cmd)
		if err != nil && ctx.Err() == nil {
			return err
		}
		code := process.ExitCode(status)
		if ctx.Err() != nil || !shouldRestart(code, time.Since(began)) {
			return &cli.Failure{Code: code}
		}
		restore()
		env.Sayf("%s crashed with status %d, and is started again.", protocol.Printable(args[0]), code)
	}
}

// shouldRestart tells a crash from an exit that someone asked for.
func shouldRestart(code int, ran time.Duration) bool {
	asked := []int{0, 128 + int(syscall.SIGHUP), 128 + int(syscall.SIGINT), 128 + int(syscall.SIGTERM)}
	return ran >= minRunForRestart && !slices.Contains(asked, code)
}

// A pane inherits the environment of whoever started the tmux server. An agent
// must have that of the `up` that starts it, which so hands its own over in a
// file: on a command line, every user could read its secrets.

// saveEnvironment writes that file, in the socket's private folder.
func (l *launch) saveEnvironment() (path string, err error) {
	file, err := os.CreateTemp(filepath.Dir(l.server.Socket), "environment-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(strings.Join(os.Environ(), "\x00"))
	return file.Name(), errors.Join(err, file.Close())
}

// loadEnvironment makes it this process's, but for what describes the pane.
func loadEnvironment(path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // tmux's own respawn-pane, after `up` has ended
	}
	if err != nil {
		return err
	}
	variables := strings.Split(string(data), "\x00")
	for _, name := range []string{"TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"} {
		variables = append(variables, name+"="+os.Getenv(name))
	}
	setEnvironment(variables)
	return nil
}

func setEnvironment(variables []string) {
	os.Clearenv()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // fails only for an entry with no name
	}
}

// keepSocket has the tmux server of this pane make its socket again whenever that
// is deleted, as by a cleaner of /tmp. Only as the server's child can we be sure
// of its pid.
func keepSocket(ctx context.Context, socket string) {
	for ; ctx.Err() == nil; time.Sleep(process.LookEvery) {
		server := os.Getppid()
		isParent := strings.HasPrefix(os.Getenv("TMUX"), socket+","+strconv.Itoa(server)+",")
		_, err := os.Lstat(socket)
		if isParent && errors.Is(err, fs.ErrNotExist) && privateDir(filepath.Dir(socket)) == nil {
			_ = syscall.Kill(server, syscall.SIGUSR1) // the next look tries again
		}
	}
}

// endIfDeleted ends the swarm's tmux server, if its project's deletion ended ctx.
func endIfDeleted(ctx context.Context, socket string) {
	if !errors.Is(context.Cause(ctx), process.ErrDeleted) {
		return
	}
	server := tmuxcli.Server{Socket: socket}
	// Nobody is left to tell of a failure.
	if slots, _ := server.Slots(context.Background()); slices.ContainsFunc(slots, isTagged) {
		_ = server.Kill(context.Background())
	}
}

// privateDir makes the socket's folder. Whoever can write there can type into
// every agent, and /tmp lets anyone make it first.
func privateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() || info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s must be a folder that is yours alone; remove it, or set TMUX_TMPDIR", dir)
	}
	return nil
}

// Attach is `swarmbox attach`.
func Attach(env *cli.Env) error {
	name, err := env.Flags().Optional()
	if err != nil {
		return err
	}
	proj, err := env.WholeProject("")
	if err != nil {
		return err
	}
	role := proj.Roles[0]
	if name != "" {
		if role, err = cli.Role(proj, name, "Unknown role"); err != nil {
			return err
		}
	}
	service := delivery.ServiceOf(proj, role.Path)
	if service.Remote {
		return cli.Failf("%s runs on %s. Attach there.", role.Name, service.Host)
	}
	server := tmuxcli.Server{Socket: proj.Socket()}
	var panes map[string]string
	if server.Socket != "" {
		panes, err = server.AgentPanes(context.Background())
	}
	if panes[role.Session] == "" && (queue.IsListening(proj, role) || proj.Lands() && service.Alive) {
		env.Notef("There are no panes, so this follows the log. Ctrl-C leaves the swarm running.")
		if name != "" {
			name = protocol.RoleOf(role.Name)
		}
		return inspect.FollowLog(env, proj, name)
	}
	if server.Socket == "" {
		return cli.Failf("The swarm is not running.\n`swarmbox up` starts it.")
	}
	if panes[role.Session] == "" {
		return cli.Failf("%s has no pane (%v).\n`swarmbox up` starts it.", role.Name,
			cmp.Or(err, errors.New("no such tmux session: "+role.Session)))
	}
	cmd := server.Attach(panes[role.Session], env.Getenv("TMUX"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = env.Stdin, env.Stdout, env.Stderr
	return cmd.Run()
}
