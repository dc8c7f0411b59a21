package containers

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/shell"
)

func TestNothingButTheBinary(t *testing.T) {
	s := newSwarm(t)
	daemon := s.startDaemon()
	s.tell("ping")
	s.agent.Run("contain swarmbox ready_for_next", `^TASK: /work/\.swarmforge/`, `^ping$`, "!Warning")
	s.agent.Run(note("pong")+" >draft; contain swarmbox swarm_handoff draft; test ! -e draft",
		`^HANDOFF QUEUED: /work/`, "!Warning")
	s.agent.Run("contain swarmbox done_with_current", `^COMPLETED: /work/`, `^NO_TASK`)
	s.operator.Run(coderWaits, `^FROM: cleaner`, `^pong$`)
	s.agent.Run("contain swarmbox status", `handoffd is running`, `^coder +unseen`)
	s.operator.Run("swarmbox status", `^cleaner .* 1 +0$`)

	// The other roles, and the commands that need them, are out of reach.
	s.agent.Exits(1, "SWARMFORGE_ROLE=coder contain swarmbox ready_for_next", "cannot be reached")
	s.agent.Exits(1, "contain swarmbox handoffd", "only one of its worktrees")

	daemon.Signal(syscall.SIGTERM)
	daemon.Exits(0)
	s.agent.Run(note("late")+" | contain swarmbox swarm_handoff -", "no handoffd daemon serves")
	s.agent.Exits(1, "contain swarmbox status", "handoffd is not running")
}

func TestBusybox(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	s.tell("ping")
	s.agent.Write("agent.sh", `swarmbox install /bin
		echo "pid $$ uid $(id -u) sees" /* /proc/[0-9]*
		mkdir sub; cd sub
		ready_for_next.sh; `+note("pong")+` >draft; swarm_handoff.sh draft; done_with_current.sh`)
	s.agent.Run("contain "+busybox+"'. ./agent.sh'", `^pid 1 uid `+agentID+` sees /bin /dev /proc /work /proc/1$`,
		`^ping$`, `^COMPLETED: `, "!Warning")
	s.operator.Run(coderWaits, `^pong$`)
}

func TestCommits(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	commit := s.operator.Run("echo one >one; git add one; git commit -qm one; swarmbox send --to cleaner --commit HEAD >/dev/null 2>&1; git rev-parse HEAD")[:10]
	s.agent.Write("agent.sh", `ready_for_next.sh --wait
		merge_and_process operator `+commit+`
		if git config core.hooksPath hooks; then exit 1; fi
		cp one two; git add two; git commit -qm two
		printf 'type: git_handoff\nto: coder\npriority: 50\ntask: two\ncommit: %.10s\n' "$(git rev-parse HEAD)" | swarm_handoff.sh -
		done_with_current.sh`)
	// The identity is in a home folder that the container lacks.
	const identity = `unset GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
		export HOME=$PWD/.swarmforge
		printf '[user]\nname = A Person\nemail = a@example.invalid\n' >"$HOME/.gitconfig"
	`
	s.agent.Run(identity+recipe(t, "git"),
		`^MERGED: operator`, `^HANDOFF QUEUED`, `^COMPLETED`)
	s.operator.Run("export SWARMFORGE_ROLE=coder; ready_for_next.sh --wait | grep ^merge_and_process | sh; cat two",
		`^MERGED: cleaner`, `^one$`)

	s.operator.Run("git log -1 --format='%an %ce' swarmforge-cleaner", `^A Person a@example.invalid$`)

	// Without git, or without the repository, the error says what to mount.
	mount := `[Mm]ount ` + regexp.QuoteMeta(s.operator.Dir) + `/\.git at that same path`
	s.agent.Run(`printf 'type: git_handoff\nto: coder\npriority: 50\ntask: two\ncommit: ` + commit + `\n' >draft`)
	for _, command := range []string{"swarm_handoff draft", "merge_and_process operator " + commit} {
		s.agent.Exits(1, "contain swarmbox "+command, mount)
		s.agent.Exits(1, "contain --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 swarmbox "+command, mount)
	}
	s.agent.Run("test -e draft; ls .swarmforge/handoffs/outbox", `\Atmp\n\z`)
}

func TestWrapperIsWoken(t *testing.T) {
	s := newSwarm(t)
	shell.New(t, "tmux")
	s.operator.Run(`cp "$(command -v contain)" swarmforge/contain`)
	s.agent.Write("agent.sh", "while read -r line; do swarmbox ready_for_next; swarmbox done_with_current; done")
	s.operator.Write("swarmforge/swarmforge.conf", "window coder cat master\n"+
		strings.ReplaceAll(recipe(t, "window"), "/bin/busybox",
			strings.TrimSpace(s.operator.Run("command -v busybox"))))
	t.Cleanup(func() { s.operator.Run("swarmbox down") })
	s.operator.Run("swarmbox up")
	for _, message := range []string{"first", "second"} {
		s.tell(message)
		s.agent.Until("grep -rqx " + message + " " + inbox + "completed")
	}
}

func TestSandbox(t *testing.T) {
	s := newSwarm(t)
	s.startDaemon()
	s.tell("ping")
	// As the operator, who could write anywhere in the project.
	agent := s.operator.Cd(".worktrees/cleaner")
	agent.Exits(1, "sandbox touch ../../.swarmforge/x", "Read-only")
	agent.Write("agent.sh", `ready_for_next.sh --wait
		`+note("pong")+` >draft; swarm_handoff.sh draft
		printf 'type: git_handoff\nto: coder\npriority: 60\ntask: t\ncommit: %.10s\n' "$(git rev-parse HEAD)" >draft; swarm_handoff.sh draft
		done_with_current.sh --wait=10ms`)
	agent.Run("git add agent.sh && git commit -qm agent")
	agent.Run("sandbox sh -e agent.sh", `^ping$`, `^COMPLETED: `, `^NO_TASK`, "!Warning")
	s.operator.Run(coderWaits+"; SWARMFORGE_ROLE=coder done_with_current.sh --wait", `^pong$`, `^TYPE: git_handoff`)

	// A sandbox may also refuse sockets and other programs, so none may be tried.
	shell.New(t, "strace")
	s.tell("again")
	agent.Run("strace -f -qq -e signal=none -e trace=%network,execve sh -e agent.sh 2>&1 >/dev/null | grep -v 'execve.*/git'",
		`execve\(.*swarm_handoff`, `!socket|connect\(|tmux`)
}
