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
	return !slices.ContainsFunc(l.Share(l.Local), func(worktree string) bool {
		service := delivery.ServiceOf(l.Project, worktree)
		return !service.Alive || service.Remote || !process.Announced(l.Project, service.Heartbeat)
	})
}

func (l *launch) startDaemon() error {
	for _, worktree := range l.Share(l.Local) {
		service := delivery.ServiceOf(l.Project, worktree)
		otherVersion := service.Version != "" && service.Version != l.env.Version
		if service.Alive && !service.Remote && otherVersion {
			l.env.Sayf("stopping handoffd %s", service.Version)
			old := process.Daemon{Project: l.Project, Name: service.Daemon}
			if err := old.Stop(); err != nil {
				return err
			}
		}
	}
	daemon := process.Daemon{Project: l.Project, Name: delivery.DaemonFor(l.Local)}
	ended := make(chan error, 1)
	started := !l.served() && !daemon.Running()
	var complaint bytes.Buffer
	if started {
		self, err := cli.Self()
		if err != nil {
			return err
		}
		cmd := exec.Command(self, append([]string{SuperviseDaemonName}, daemonArguments(l.Root, l.Local)...)...)
		cmd.Dir = "/"
		cmd.Stderr = &complaint
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that it outlives this terminal
		if err := cmd.Start(); err != nil {
			return err
		}
		go func() { ended <- cmd.Wait() }()
	}
	for deadline := time.Now().Add(startTimeout); !l.served(); time.Sleep(2 * time.Millisecond) {
		if len(ended) > 0 {
			return cli.Failf("handoffd did not start.\n%s", strings.TrimSpace(complaint.String()))
		}
		if time.Now().After(deadline) {
			return cli.Failf("handoffd does not serve every role after %v. See %s", startTimeout, daemon.LogPath())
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
