// Package containers tests docs/containers.md, and the README's walk-through, in real namespaces.
// The operator and the roles' agents are different users, neither of them root, who share a group.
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

// newPerson returns the operator's shell, in an empty project. Their home is the folder above
// it, where bin is on their PATH.
func newPerson(t *testing.T) shell.Shell {
	t.Parallel()
	sh := shell.New(t, "bwrap", "setpriv", "busybox", "git")
	sh.Write("bin/contain", recipe(t, "contain"))
	sh.Write("bin/sandbox", recipe(t, "sandbox"))
	sh.Run("mkdir project; chown " + operatorID + " . bin project")
	sh = sh.With(sh.Env[0] + ":" + filepath.Join(sh.Dir, "bin")).Cd("project")
	sh.Enter = []string{"setpriv", "--reuid", operatorID, "--regid", operatorID, "--groups", groupID}
	if output, code := sh.Try("contain " + busybox + "true"); code != 0 {
		t.Skipf("needs user namespaces and a static busybox: %s", output)
	}
	return sh
}

func newSwarm(t *testing.T) swarm {
	operator := newPerson(t)
	s := swarm{operator: operator, agent: operator.Cd(".worktrees/cleaner")}
	s.agent.Enter = []string{"setpriv", "--reuid", agentID, "--regid", agentID, "--groups", groupID}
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
