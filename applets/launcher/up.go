package launcher

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// startPatience covers a daemon that must outwait another machine's heartbeat.
const startPatience = 20 * time.Second

// Up is `swarmbox up`.
func Up(env *cli.Env) error {
	flags := env.Flags()
	roles, keep, fresh := flags.Roles(), flags.Bool("keep", false, ""), flags.Bool("fresh", false, "")
	if err := flags.None(); err != nil {
		return err
	} else if *keep && *fresh {
		return cli.Usagef("choose one of --keep and --fresh")
	}
	// The tmux server and the daemon would keep these for as long as they run.
	for _, name := range gitcli.LocalVariables() {
		os.Unsetenv(name)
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
		if service := delivery.ServiceOf(l.Project, worktree); service.Remote && service.Daemon != delivery.WholeDaemon {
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
func (l *launch) isHeadless(role config.Role) bool {
	q, err := queue.Open(l.Project, role.Path)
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
		pending = slices.DeleteFunc(pending, func(role config.Role) bool {
			if !isLive(slots, role.Name) {
				l.env.Warnf("the agent of %s has already exited. Its last screen: swarmbox attach %[1]s", role.Name)
				return true
			}
			_, running := process.Agent(l.Project, role.Name)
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
