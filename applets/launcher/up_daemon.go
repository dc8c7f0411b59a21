package launcher

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol/delivery"
)

// served reports whether every outbox of this machine has a daemon that is ready.
func (l *launch) served() bool {
	return !slices.ContainsFunc(l.Share(l.share), func(worktree string) bool {
		service := delivery.ServiceOf(l.Project, worktree)
		return !service.Alive || service.Remote || !process.Announced(l.Project, service.Heartbeat)
	})
}

func (l *launch) startDaemon() error {
	for _, worktree := range l.Share(l.share) {
		if service := delivery.ServiceOf(l.Project, worktree); service.Alive && !service.Remote && service.Version != "" && service.Version != l.env.Version {
			l.env.Sayf("stopping handoffd %s", service.Version)
			if err := (process.Daemon{Project: l.Project, Name: service.Daemon}).Stop(); err != nil {
				return err
			}
		}
	}
	name := delivery.DaemonFor(l.share)
	ended, started := make(chan error, 1), !l.served() && !(process.Daemon{Project: l.Project, Name: name}).Running()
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
			return cli.Failf("handoffd does not serve every role after %v. See %s", startPatience, (process.Daemon{Project: l.Project, Name: name}).LogPath())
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
