package containers

import (
	"syscall"
	"testing"

	"swarmbox/applets/e2e/shell"
)

func TestDaemonAsFirstProcess(t *testing.T) {
	s := newSwarm(t)
	daemon := s.operator.Start("exec contain swarmbox handoffd")
	daemon.Prints(`started: .* pid 1$`)
	s.tell("ping")
	daemon.Prints(`delivered .* to cleaner$`)
	s.operator.Run("swarmbox status", `pid 1 on box`)
	s.operator.Exits(1, "handoffd", "already running")
	signalFirst(s.operator, daemon, syscall.SIGTERM)
	daemon.Exits(0, `stopped$`)

	// The host can stop it too, though pid 1 means something else there.
	daemon = s.operator.Start("exec contain swarmbox handoffd")
	daemon.Prints(`started`)
	s.operator.Run("stop_handoff_daemon.sh", "has stopped")
	daemon.Exits(0, `stopped$`)
}

const worker = `exec contain --ro-bind "$(command -v busybox)" /bin/sh swarmbox work cleaner -- sh -e job.sh`

func TestWorkAsFirstProcess(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	s.agent.Write("job.sh",
		"cat; echo parent $PPID; test -e finish || exec sleep 1000; "+note("pong")+" | swarm_handoff.sh -")
	work := s.agent.Start(worker)
	s.tell("ping")
	work.Prints(`^ping$`, `^parent 1$`)
	s.agent.Exits(1, worker, "Another `swarmbox work`")

	// Stopping the container leaves the work in process, for the next one.
	signalFirst(s.agent, work, syscall.SIGTERM)
	work.Exits(0, "!^cleaner: ")
	work = s.agent.Start("touch finish; " + worker)
	work.Prints(`^ping$`, `^cleaner: completed`)
	s.operator.Run(coderWaits, `^pong$`)
}

func TestWorkReapsOrphans(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	// A script that stops a server waits like this, and a zombie would hang it.
	s.agent.Write("job.sh",
		`(sleep 1000 & echo $! >pid); kill $(cat pid); while kill -0 $(cat pid); do sleep 0.01; done; exit 7`)
	work := s.agent.Start(worker)
	s.tell("ping")
	work.Prints(`^cleaner: failed .*: sh ended with exit status 7\b`)
}

func TestWorkLeavesNoCommandRunning(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	s.agent.Write("job.sh", `flock held sh -c 'trap "" TERM; echo begun; exec sleep 1000' & wait`)
	work := s.agent.Start("exec swarmbox work cleaner -- sh job.sh")
	s.tell("ping")
	work.Prints(`^begun`)
	work.Signal(syscall.SIGTERM)
	work.Exits(0)
	s.agent.Run("flock --wait 60 held true")
}

func TestWorkReportsGivingUp(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	s.agent.Write("job.sh", "done_with_current.sh --fail 'no idea'")
	work := s.agent.Start(worker)
	s.tell("ping")
	work.Prints(`^cleaner: `)
	work.Prints(`^cleaner: failed .*: no idea$`)
}

func TestHeadlessSharedPack(t *testing.T) {
	s := newSwarm(t)
	s.operator.Write("../bin/agent", `#!/bin/sh -e
		work=$(cat)
		echo "$work" | grep '^merge_and_process [a-z]* [0-9a-f]*$' | sh -e
		to=$(echo "$work" | sed -n 's/^FORWARD_TO: //p')
		test -n "$to" || exit 0
		echo "$SWARMFORGE_ROLE" >>login; git add login; git commit -qm login
		printf 'type: git_handoff\nto: %s\npriority: 50\ntask: login\ncommit: %.10s\n' "$to" "$(git rev-parse HEAD)" | swarm_handoff.sh -`)
	s.operator.Run("rm -r swarmforge; swarmbox init two-pack --shared --agent agent; echo 'Add a login.' >task.md")
	runHeadlessRecipe(s.operator, "agent")
	s.operator.Run("cat login", `\Acoder\ncleaner\n\z`)
}

// runHeadlessRecipe does so in a pid namespace, whose end is the end of the recipe's background commands.
func runHeadlessRecipe(sh shell.Shell, agent string) {
	sh.T.Helper()
	sh.With("AGENT="+agent, "recipe="+shell.Recipe(sh.T, "containers.md", "headless")).Run(
		`bwrap --unshare-pid --die-with-parent --dev-bind / / --proc /proc sh -ec "$recipe"`,
		`^Finished`, `^[0-9a-f]{10}$`)
}
