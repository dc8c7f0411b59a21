package containers

import (
	"strings"
	"testing"
)

// newLandingSwarm has the cleaner as the one role of a chain that lands.
func newLandingSwarm(t *testing.T) swarm {
	s := newSwarm(t)
	s.operator.Run(`printf 'window coder cat coder\nwindow cleaner cat cleaner\n' >swarmforge/swarmforge.conf
		printf 'chain cleaner\nland main\n' >swarmforge/handoff.conf; swarmbox prepare`)
	s.startDaemon()
	s.operator.Run("swarmbox send --task one --message Work.; echo >later; git add later; git commit -qm later")
	return s
}

func TestTaskLandsFromAContainer(t *testing.T) {
	s := newLandingSwarm(t)
	s.agent.Write(".swarmforge/agent.sh", `ready_for_next.sh --wait
		if git config core.hooksPath hooks || git branch -f main HEAD^; then exit 1; fi
		cp later one; git add one; git commit -qm one; done_with_current.sh --pass Done.`)
	s.agent.Run(strings.ReplaceAll(recipe(t, "git"), "./agent.sh", ".swarmforge/agent.sh"), `^HANDOFF QUEUED`, "!Warning")
	s.operator.Run("swarmbox wait one --timeout 1m; cat one")
}

func TestSharedRefsAreReadOnly(t *testing.T) {
	s := newLandingSwarm(t)
	agent := s.operator.Cd(".worktrees/cleaner")
	agent.Run("sandbox ready_for_next.sh --wait", "not ready for this task")
	agent.Exits(2, "echo >mine; sandbox done_with_current.sh --pass Done.", "^MERGE_REQUIRED", "still cannot")

	const writable = `git=$(cd ../../.git; pwd)
		sandbox --bind $git/objects $git/objects --bind $git/worktrees/cleaner $git/worktrees/cleaner `
	agent.Run(writable + "ready_for_next.sh 2>&1 | grep '^  git ' | sh; test -e later; test -e mine")
	agent.Run(writable+`sh -ec 'git commit -qm mine; done_with_current.sh --fail No.'`, "saved as", "!Warning")
	s.operator.Until("git log --glob=refs/swarmbox/backup --format=%s", "^mine$")
	agent.Until("git for-each-ref refs/worktree", `\A\z`)
}
