package delivery

import (
	"os"
	"path/filepath"
	"testing"

	"swarmbox/protocol/project"
)

func TestADaemonStaysLocalWhenItsHostIsRenamed(t *testing.T) {
	p := &project.Project{Root: t.TempDir()}
	if err := os.Mkdir(filepath.Join(p.Root, project.RuntimeDir), 0o777); err != nil {
		t.Fatal(err)
	}
	lease := &Lease{Worktree: p.Root}
	me := Heartbeat{Daemon: DaemonFor([]string{"coder"}), Host: "former-name.invalid"}
	if err := lease.Take(p, me, make(chan struct{}, 1)); err != nil {
		t.Fatal(err)
	}
	defer lease.Release(p)
	if service := ServiceOf(p, p.Root); !service.Alive || service.Remote {
		t.Errorf("with its bell: %+v", service)
	}

	// On a file system with no FIFOs, the next heartbeat has the new name.
	lease.bell.Close()
	if err := lease.Renew(p, ""); err != nil {
		t.Fatal(err)
	}
	if service := ServiceOf(p, p.Root); service.Remote || service.Host != Host() {
		t.Errorf("without its bell: %+v", service)
	}
}
