//go:build machines

package machines

import (
	"strings"
	"syscall"
	"testing"

	"swarmbox/protocol/safedir"
)

// A laptop may sleep in the middle of a round, and wake after it was replaced.
func TestReplacedDaemonDeliversNothing(t *testing.T) {
	s := newPair(t)
	s.backlog(40)
	s.alpha.Start("exec swarmbox work north -- true")
	s.alpha.Run("tc qdisc add dev wire root tbf rate 2mbit burst 4kb latency 1s")
	sleeper := s.beta.Start("exec handoffd --roles south")
	s.alpha.Until("ls .swarmforge/handoffs/inbox/staged", "^south")
	sleeper.Signal(syscall.SIGSTOP)
	s.alpha.Run("tc qdisc delete dev wire root")
	s.alpha.Until("swarmbox status || true", "no handoffd serves .*south")
	s.alpha.serve("south")
	s.await("north", "inbox/completed", 40)

	sleeper.Signal(syscall.SIGCONT)
	s.alpha.Until("cat $project/.swarmforge/daemon/handoffd-south.log", "not serving .* on alpha")
	s.wantEachOnce("north", 40)
}

// sshfs numbers its files anew whenever the kernel has forgotten them.
func TestKilledSendIsRepeatedOnce(t *testing.T) {
	s := newPair(t)
	s.beta.Run(note("north", "1")+" >draft; ! swarm_handoff.sh draft >/dev/full", "queued all the same")
	s.beta.home.Run(`umount "$project"`)
	s.mount()
	s.beta.Run("swarm_handoff.sh draft")
	if queued := s.files("south", "outbox"); len(queued) != 1 {
		t.Fatalf("want one handoff; got %q", queued)
	}
}

// sshfs gives the size of an open file by its name, which may by then be another file's.
func TestReplacedFileIsReadWhole(t *testing.T) {
	s := newSite(t)
	s.alpha.Run(`echo '""' >record`)
	s.alpha.Start(`while :; do for size in 100 500 900; do printf '"%0'$size'd"' 1 >new; mv new record; done; done`)
	asBetaSeesIt, err := safedir.Open(strings.TrimSuffix(s.beta.netns, "ns/net") + "root" + s.beta.Dir)
	if err != nil {
		t.Fatal(err)
	}
	defer asBetaSeesIt.Close()
	for range 1000 {
		if _, err := asBetaSeesIt.ReadJSON("record", 1<<20, new(string)); err != nil {
			t.Fatal(err)
		}
	}
}
