// Package containers tests docs/containers.md in real namespaces. The operator
// and the agents are different users, neither of them root, who share a group.
package containers

import (
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
	"swarmbox/applets/e2e/shell"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	operatorID = "61001"
	agentID    = "61002"
	groupID    = "61000"

	// busybox makes a container's command a script for busybox's sh.
	busybox = `--ro-bind "$(command -v busybox)" /bin/sh sh -ec `
	inbox   = ".swarmforge/handoffs/inbox/"
)

// A swarm is a prepared project with a coder in its root and a cleaner in a worktree.
type swarm struct {
	operator shell.Shell // in the root
	agent    shell.Shell // in the cleaner's worktree
}

func recipe(t *testing.T, name string) string { return shell.Recipe(t, "containers.md", name) }

func newSwarm(t *testing.T) swarm {
	t.Parallel()
	root := shell.New(t, "bwrap", "setpriv", "busybox", "git")
	root.Write("bin/contain", recipe(t, "contain"))
	root.Write("bin/sandbox", recipe(t, "sandbox"))
	root.Run("mkdir project; chown " + operatorID + " . bin project")
	root = root.With(root.Env[0] + ":" + filepath.Join(root.Dir, "bin")).Cd("project")

	s := swarm{operator: root, agent: root.Cd(".worktrees/cleaner")}
	s.operator.Enter = []string{"setpriv", "--reuid", operatorID, "--regid", operatorID, "--groups", groupID}
	s.agent.Enter = []string{"setpriv", "--reuid", agentID, "--regid", agentID, "--groups", groupID}
	if output, code := s.operator.Try("contain " + busybox + "true"); code != 0 {
		t.Skipf("needs user namespaces and a static busybox: %s", output)
	}
	s.operator.Run(`umask 022; git init -q; mkdir swarmforge
		printf 'window coder cat master\nwindow cleaner cat cleaner\n' >swarmforge/swarmforge.conf
		git add -A; git commit -qm first`)
	s.operator.Run(strings.ReplaceAll(recipe(t, "group"), " swarm ", " "+groupID+" "))
	return s
}

func (s swarm) startDaemon() *shell.Job {
	daemon := s.operator.Start("exec handoffd")
	s.operator.Until("test -s .swarmforge/daemon/handoffd.pid")
	return daemon
}

// tell sends the cleaner a note, and waits until it has been delivered.
func (s swarm) tell(message string) {
	s.operator.T.Helper()
	s.operator.Run("swarmbox send --to cleaner --message " + message)
	s.operator.Until("grep -rqx 'message: " + message + "' .swarmforge/handoffs/sent")
}

// awaitListener returns once the cleaner is blocked, waiting for mail.
func (s swarm) awaitListener() {
	s.operator.T.Helper()
	s.operator.Until("swarmbox status || true", `^cleaner +headless`)
}

// note is a command that prints a note for the coder.
func note(message string) string {
	return `printf 'type: note\nto: coder\npriority: 50\nmessage: ` + message + `\n'`
}

const coderWaits = "SWARMFORGE_ROLE=coder ready_for_next.sh --wait"
