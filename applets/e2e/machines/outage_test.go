//go:build machines

package machines

import "testing"

// outage first drops every packet, so that the mount hangs until it gives up.
// Then it takes the link down, so that every call fails at once, and runs a step.
func (s site) outage(meanwhile func()) {
	s.alpha.T.Helper()
	s.alpha.Run(`nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; policy drop; }'`)
	s.beta.home.Until(`! ls "$project"`)
	s.beta.home.Run("ip link set wire down")
	meanwhile()
	s.beta.home.Run("ip link set wire up")
	s.alpha.Run("nft delete table ip cut")
	s.beta.home.Until(`ls "$project"`)
}

func TestWaitOutlastsAnOutage(t *testing.T) {
	s := newPair(t)
	s.alpha.serve("north")
	s.beta.serve("south")
	waiter := s.beta.Start("exec ready_for_next.sh --wait")
	s.beta.Until("swarmbox status", `^south +headless`)
	s.outage(func() {
		s.alpha.Until("swarmbox status || true", "no handoffd serves south")
		s.alpha.Run(note("south", "1") + " | swarm_handoff.sh -")
	})
	waiter.Exits(0, `^1$`)
	s.alpha.Until("swarmbox status", "handoffd-south is running")
	s.beta.Exits(1, "handoffd --roles south", "already running")
}

func TestWorkOutlastsAnOutage(t *testing.T) {
	s := newPair(t)
	s.alpha.serve("north")
	s.beta.home.Run("mkfifo finish")
	worker := s.beta.Start(`exec swarmbox work south -- sh -c 'echo begun; cat ~/finish'`)
	s.alpha.Run(note("south", "1") + " | swarm_handoff.sh -")
	worker.Prints("^begun")
	s.outage(func() {
		s.beta.home.Run("echo ended >finish")
		worker.Prints("trying again")
	})
	worker.Prints("^south: completed", "!(?s)begun.*begun")
	s.wantEachOnce("south", 1)
	s.beta.Exits(1, "swarmbox work south -- true", "already runs")
}

func TestMountGoneAndBack(t *testing.T) {
	s := newPair(t)
	s.beta.serve("south")
	s.beta.home.Run(`umount --lazy "$project"`)
	s.backlog(3)
	s.alpha.Until("swarmbox status || true", "no handoffd serves .*south")
	// Whatever was written into the bare folder would be hidden by the next mount.
	s.beta.home.Run(`ls -A "$project"`, `\A\z`)
	s.mount()
	s.alpha.Start("exec swarmbox work north -- true")
	s.await("south", "sent", 3)
	s.await("north", "inbox/completed", 3)
	s.wantEachOnce("north", 3)
	s.beta.Until("stop_handoff_daemon.sh", "has stopped")
}
