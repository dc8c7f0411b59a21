//go:build machines

package machines

import (
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestOneDaemonPerOutbox(t *testing.T) {
	for name, skew := range map[string]time.Duration{"beta ahead": time.Hour, "beta behind": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			s := newPair(t)
			s.beta.skew(skew)
			north := s.alpha.serve("north")
			s.beta.Exits(1, "handoffd --roles north", "already serves .* on alpha")
			s.beta.Exits(1, "handoffd", "already serves .* on alpha")
			s.beta.serve("south")
			s.alpha.Exits(1, "handoffd --roles south", "already serves .* on beta")
			s.beta.Run("stop_handoff_daemon.sh", "has stopped")
			s.alpha.Run("test -s $project/.swarmforge/daemon/handoffd-north.pid")

			// A dead daemon's outbox can be taken over, once its silence has been watched.
			north.Signal(syscall.SIGKILL)
			s.alpha.Run(note("south", "1")+" | swarm_handoff.sh -", "no handoffd")
			s.beta.Until("swarmbox status || true", "no handoffd serves north")
			s.beta.serve("north")
			s.beta.Run("ready_for_next.sh --wait", `^1$`)
			s.alpha.Exits(1, "handoffd --roles north", "already serves .* on beta")
		})
	}
}

func TestClaimThatIsBeingMade(t *testing.T) {
	s := newPair(t)
	// This is all that shows of a daemon on alpha that started an instant sooner.
	rival := s.alpha.Start("while sleep 0.1; do touch ../south/.swarmforge/handoffs/handoffd.json; done")
	s.beta.Until("test -e .swarmforge/handoffs/handoffd.json")
	s.backlog(1)
	s.beta.Start("exec handoffd --roles south")
	s.alpha.Until("cat $project/.swarmforge/daemon/handoffd-south.log", "may be taking", "!delivered")
	rival.Signal(syscall.SIGKILL)
	s.alpha.Run("ready_for_next.sh --wait", `^1$`)
}

func TestStatusWithAWrongClock(t *testing.T) {
	s := newPair(t)
	s.beta.skew(time.Hour)
	s.alpha.serve("north")
	s.beta.Exits(1, "swarmbox status", `^north +remote`, "handoffd-north is running", "no handoffd serves south$")

	// Nor does a repair get past a daemon that our locks cannot see.
	s.alpha.Run(note("north", "1") + " | swarm_handoff.sh -")
	s.await("north", "inbox/new", 1)
	s.beta.Exits(1, "swarmbox cancel "+filepath.Base(s.files("north", "inbox/new")[0]), "served from alpha")
}

// So it is for a container that comes back under a new host name.
func TestWholeDaemonMoves(t *testing.T) {
	s := newPair(t)
	old := s.alpha.Start("exec handoffd")
	s.alpha.Until("test -s $project/.swarmforge/daemon/handoffd.pid")
	s.beta.Exits(1, "handoffd", "already serves .* on alpha")
	old.Signal(syscall.SIGKILL)
	s.backlog(1)
	s.beta.Start("exec handoffd")
	s.alpha.Run("ready_for_next.sh --wait", `^1$`)
}

func TestSlowDaemonKeepsItsOutbox(t *testing.T) {
	s := newPair(t)
	s.backlog(100)
	s.alpha.Run("tc qdisc add dev wire root tbf rate 500kbit burst 4kb latency 1s")
	s.beta.Start("exec handoffd --roles south")
	s.alpha.Until("ls .swarmforge/handoffs/inbox/staged; touch ~/staging", "^south")
	// At this rate, the rest of the round lasts far longer than a rival watches.
	s.alpha.Run("tc qdisc change dev wire root tbf rate 100kbit burst 4kb latency 1s")
	s.alpha.Until("test ../south/.swarmforge/handoffs/handoffd.json -nt ~/staging")
	if len(s.files("south", "sent")) > 0 {
		t.Fatal("the daemon was silent until its round was over")
	}
	s.alpha.Exits(1, "handoffd --roles south", "already serves .* on beta")
}
