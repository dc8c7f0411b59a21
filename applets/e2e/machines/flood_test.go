//go:build machines

package machines

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	"swarmbox/applets/e2e/shell"
)

const flood = 1000

// A talker is a role that sends a flood of numbered notes and takes all its mail.
type talker struct {
	host
	role           string
	daemon, sender *shell.Job
	worker         *shell.Job
}

func startTalker(h host, role, peer string) *talker {
	// The drafts are on the host's own disk, and one that failed is sent again.
	return &talker{h, role, h.serve(role), h.Start(`for n in $(seq ` + strconv.Itoa(flood) + `); do
			` + note(peer, "$n") + ` >~/draft
			until swarm_handoff.sh ~/draft >/dev/null; do sleep 0.2; done
		done`), h.Start("exec swarmbox work " + role + " -- true")}
}

func (k *talker) crashDaemon() {
	k.daemon.Signal(syscall.SIGKILL)
	k.daemon.Exits(shell.Killed)
	k.daemon = k.serve(k.role)
}

func TestExactlyOnce(t *testing.T) {
	s := newPair(t)
	s.beta.skew(time.Hour)
	north, south := startTalker(s.alpha, "north", "south"), startTalker(s.beta, "south", "north")
	// Alpha is much the faster, so its daemon is killed early on.
	for n := 100; n <= 500; n += 100 {
		s.await("north", "sent", n)
		north.crashDaemon()
	}
	for n := 50; n < flood; n += 50 {
		s.await("south", "sent", n)
		switch n {
		case 300, 700:
			s.outage(func() {})
		default:
			south.crashDaemon()
		}
	}
	for _, k := range []*talker{north, south} {
		s.await(k.role, "sent", flood)
		k.sender.Exits(0)
		s.await(k.role, "inbox/completed", flood)
	}
	s.wantEachOnce("north", flood)
	s.wantEachOnce("south", flood)
	s.beta.Until("swarmbox status", "Nothing is stuck")
}
