package containers

import (
	"fmt"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/shell"
)

const (
	daemonBell = ".swarmforge/handoffs/doorbell"
	roleBell   = ".swarmforge/handoffs/roles/cleaner/doorbell"

	// deaf gives a container FIFOs of its own in place of the doorbells. So does a
	// folder that is shared with a virtual machine: both sides open them, and no
	// ring gets across.
	deaf = "mkfifo a b; exec contain --bind a /work/" + daemonBell + " --bind b /work/" + roleBell + " "
	// bellLess leaves no way to make a doorbell, as on a file system without FIFOs.
	bellLess = "rm -f " + roleBell + " " + daemonBell + "; mkdir -p " + roleBell + "/x " + daemonBell + "/x; exec contain "
)

func TestWait(t *testing.T) {
	for name, contain := range map[string]string{"doorbell": "exec contain ", "deaf": deaf, "no doorbell": bellLess} {
		t.Run(name, func(t *testing.T) {
			s := newSwarm(t)
			s.startDaemon()
			s.agent.Run("ready_for_next.sh --wait=1ms", `^NO_TASK`)
			s.agent.Write("agent.sh", "swarmbox ready_for_next --wait; "+note("pong")+" | swarmbox swarm_handoff -; swarmbox done_with_current --wait")
			agent := s.agent.Start(contain + busybox + "'. ./agent.sh'")
			s.awaitListener()
			s.tell("first")
			s.operator.Run(coderWaits, `^pong$`)
			agent.Prints(`^COMPLETED`)
			s.awaitListener()
			s.tell("second")
			agent.Exits(0, `^first$`, `^second$`, "!Warning")
		})
	}
}

func TestWaitIsInterruptedAsFirstProcess(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	agent := s.agent.Start("exec contain swarmbox ready_for_next --wait")
	s.awaitListener()
	signalFirst(s.agent, agent, syscall.SIGTERM)
	agent.Exits(2, `\A\z`) // a first process cannot die of a signal, and Go exits thus instead
	s.tell("kept")
	s.agent.Run("contain swarmbox ready_for_next", `^kept$`, "!resum")
}

// signalFirst signals the first process of a job's container, as `docker stop` does.
func signalFirst(sh shell.Shell, container *shell.Job, signal syscall.Signal) {
	sh.T.Helper()
	sh.Run(fmt.Sprintf("kill -%d $(cat /proc/%d/task/%[2]d/children)", signal, container.PID))
}
