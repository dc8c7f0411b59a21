package process

import (
	"os"
	"path/filepath"
	"testing"

	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
)

func TestARivalCountsFromItsFirstLease(t *testing.T) {
	p := &project.Project{Root: t.TempDir()}
	if err := os.Mkdir(filepath.Join(p.Root, project.RuntimeDir), 0o777); err != nil {
		t.Fatal(err)
	}
	lock := func(name delivery.DaemonName) *DaemonLock {
		l, err := Daemon{p, name}.Lock()
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	ours := lock(delivery.DaemonFor([]string{"coder", "cleaner"}))
	defer ours.Release()
	for _, name := range []delivery.DaemonName{delivery.DaemonFor([]string{"coder"}), delivery.WholeDaemon} {
		rival := &delivery.RivalError{Rival: delivery.Heartbeat{Daemon: name, Host: "beta.invalid"}, Remote: true}
		if ours.ConfirmsRival(rival) {
			t.Errorf("%s counts before it has started", name)
		}
		theirs := lock(name)
		lease := &delivery.Lease{Worktree: p.Root}
		if err := lease.Take(p, rival.Rival, make(chan struct{}, 1)); err != nil {
			t.Fatal(err)
		}
		if !ours.ConfirmsRival(rival) {
			t.Errorf("%s does not count while it starts", name)
		}
		// It has met a rival itself, and gives up.
		lease.Release(p)
		theirs.Release()
		if ours.ConfirmsRival(rival) {
			t.Errorf("%s counts after it has given up", name)
		}
	}
}
