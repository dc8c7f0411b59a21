package launcher

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// startPatience covers a daemon that must outwait another machine's heartbeat.
const startPatience = 20 * time.Second

// Up is `swarmbox up`.
func Up(env *cli.Env) error {
	flags := env.Flags()
	roles, keep, fresh := flags.String("roles", "", ""), flags.Bool("keep", false, ""), flags.Bool("fresh", false, "")
	if err := flags.None(); err != nil {
		return err
	} else if *keep && *fresh {
		return cli.Usagef("choose one of --keep and --fresh")
	} else if flags.Given("roles") && *roles == "" {
		return cli.Usagef("--roles is empty")
	}
	l, err := newLaunch(env, *roles)
	if err != nil {
		return err
	}
	if err := l.checkMachine(); err != nil {
		return err
	}
	lock, err := l.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	restart, err := l.planRestart(*keep, *fresh)
	if err == nil {
		err = l.prepare()
	}
	if err == nil && restart != nil {
		err = l.levelBranches(restart, *fresh)
	}
	if err == nil {
		err = l.startAgents()
	}
	if err == nil {
		err = l.startDaemon()
	}
	if err == nil {
		err = l.announce()
	}
	return err
}

func (l *launch) checkMachine() error {
	if _, err := exec.LookPath("tmux"); err != nil {
		return cli.Failf("tmux is not installed, or not on PATH.\nInstall it, or run without it: `swarmbox prepare`, `handoffd` and `swarmbox work`.")
	}
	if strings.ContainsRune(l.Root, filepath.ListSeparator) {
		return cli.Failf("The project's path has a colon, so its helpers cannot be put on PATH: %s\nRename the folder.", l.Root)
	}
	for _, worktree := range l.Share(l.share) {
		if service := l.ServiceOf(worktree); service.Remote && service.Daemon != queue.WholeDaemon {
			return cli.Failf("%s is served from %s.\nName only this machine's roles: swarmbox up --roles a,b", worktree, service.Host)
		}
	}
	return privateDir(filepath.Dir(l.server.Socket))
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
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Getuid() || info.Mode().Perm()&0o077 != 0 {
		return fmt.Errorf("%s must be a folder that is yours alone; remove it, or set TMUX_TMPDIR", dir)
	}
	return nil
}

func (l *launch) startAgents() error {
	self, err := cli.Self()
	if err != nil {
		return err
	}
	for _, role := range l.ownRoles() {
		if l.isHeadless(role) {
			l.env.Sayf("running %s (headless)", role.Name)
			continue
		}
		// Only names go through tmux. The supervisor reads the agent's arguments itself.
		started, err := l.server.Start(context.Background(), tmuxcli.Start{
			Session: role.Session, Role: role.Name, Title: role.Display, Dir: role.Path,
			Args: []string{self, SuperviseAgentName, "--", role.Name, l.Root},
			Hint: "switch role: #{prefix} s | detach: #{prefix} d ",
		}, l.slots)
		if err != nil {
			return err
		}
		if started {
			l.started = append(l.started, role)
		}
		l.env.Sayf("%s %s (%s)", verb(started), role.Name, role.Agent)
	}
	return nil
}

// isHeadless reports whether something without a pane already takes a role's
// work. A second agent would be given the same tasks.
func (l *launch) isHeadless(role protocol.Role) bool {
	q, err := l.Open(role.Path)
	if err != nil {
		return false
	}
	defer q.Close()
	return q.Listening(role.Name) && !isLive(l.slots, role.Name)
}

func verb(started bool) string {
	if started {
		return "started"
	}
	return "running"
}

// served reports whether every outbox of this machine has a daemon that is ready.
func (l *launch) served() bool {
	return !slices.ContainsFunc(l.Share(l.share), func(worktree string) bool {
		service := l.ServiceOf(worktree)
		return !service.Alive || service.Remote || !l.Announced(service.Heartbeat)
	})
}

func (l *launch) startDaemon() error {
	for _, worktree := range l.Share(l.share) {
		if service := l.ServiceOf(worktree); service.Alive && !service.Remote && service.Version != "" && service.Version != l.env.Version {
			l.env.Sayf("stopping handoffd %s", service.Version)
			if err := l.Stop(service.Daemon, startPatience); err != nil {
				return err
			}
		}
	}
	name := queue.DaemonFor(l.share)
	ended, started := make(chan error, 1), !l.served() && !l.Running(name)
	var complaint bytes.Buffer
	if started {
		self, err := cli.Self()
		if err != nil {
			return err
		}
		cmd := exec.Command(self, append([]string{SuperviseDaemonName}, daemonArguments(l.Root, l.share)...)...)
		// A session of its own, so that it outlives this terminal.
		cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", &complaint, &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			return err
		}
		go func() { ended <- cmd.Wait() }()
	}
	for deadline := time.Now().Add(startPatience); !l.served(); time.Sleep(2 * time.Millisecond) {
		if len(ended) > 0 {
			return cli.Failf("handoffd did not start.\n%s", strings.TrimSpace(complaint.String()))
		} else if time.Now().After(deadline) {
			return cli.Failf("handoffd does not serve every role after %v. See %s", startPatience, l.LogPath(name))
		}
	}
	l.env.Sayf("%s handoffd", verb(started))
	return nil
}

func daemonArguments(root string, roles []string) []string {
	if roles == nil {
		return []string{root}
	}
	return []string{"--roles=" + strings.Join(roles, ","), root}
}

// announce returns once every agent has been run, and says what to do next.
func (l *launch) announce() error {
	pending := l.started
	for deadline := time.Now().Add(startPatience); len(pending) > 0; time.Sleep(2 * time.Millisecond) {
		slots, err := l.server.Slots(context.Background())
		if err != nil {
			return err
		} else if time.Now().After(deadline) {
			return cli.Failf("The agent of %s has not started. See: swarmbox attach %[1]s", pending[0].Name)
		}
		pending = slices.DeleteFunc(pending, func(role protocol.Role) bool {
			if !isLive(slots, role.Name) {
				l.env.Warnf("the agent of %s has already exited. Its last screen: swarmbox attach %[1]s", role.Name)
				return true
			}
			_, running := l.Agent(role.Name)
			return running
		})
	}
	if inRoot := l.Residents(l.Root); len(inRoot) > 0 {
		branch, err := gitcli.Repo{Dir: l.Root}.Branch()
		if err != nil {
			return err
		} else if branch == "" {
			branch = "a detached HEAD"
		}
		l.env.Sayf("\nIn the project root, %s will commit and merge on %s.", strings.Join(inRoot, " and "), branch)
	}
	l.env.Sayf("Next: `swarmbox send --task NAME --file FILE`, `swarmbox attach` or `swarmbox status`.")
	return nil
}
