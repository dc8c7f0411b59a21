//go:build machines

// Package machines tests docs/machines.md on two hosts that it makes out of
// namespaces: alpha holds the project, and beta mounts it with sshfs.
package machines

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"swarmbox/applets/e2e/rig"
	"swarmbox/applets/e2e/shell"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A host has a network, a name, mounts, processes and tmux sockets of its own.
// They all end with its first process.
type host struct {
	shell.Shell             // in the project
	home        shell.Shell // on its own disk, with the project's path in $project
	name, netns string
}

// A site is two hosts and the one link between them, which leads nowhere else.
type site struct{ alpha, beta host }

func recipe(t testing.TB, name string) string { return shell.Recipe(t, "machines.md", name) }

func newHost(top shell.Shell, name string) host {
	top.Run("mkdir " + name)
	first := top.Start(`exec setpriv --pdeathsig KILL unshare --net --uts --mount --pid --fork --kill-child --mount-proc sh -ec '
		hostname $0; mount -t tmpfs none $0; mount -t tmpfs none /run; mkdir -m 755 /run/sshd
		echo up; while :; do sleep 1000 & wait; done' ` + name)
	first.Prints("^up")
	ns := "/proc/" + strconv.Itoa(first.PID) + "/ns/"
	home := filepath.Join(top.Dir, name)
	top = top.With("HOME="+home, "TMUX_TMPDIR="+home, "project="+filepath.Join(top.Dir, "project"))
	top.Enter = []string{"nsenter", "--net=" + ns + "net", "--uts=" + ns + "uts", "--mount=" + ns + "mnt",
		"--pid=" + ns + "pid_for_children"}
	return host{top.Cd("project"), top.Cd(name), name, ns + "net"}
}

// newSite connects the hosts. The project is an empty repository.
func newSite(t testing.TB) site {
	if t, ok := t.(*testing.T); ok {
		t.Parallel() // most of the time goes in waiting out silences
	}
	top := shell.New(t, "setpriv", "unshare", "nsenter", "ip", "tc", "nft", "sshd", "ssh", "sshfs", "git", "tmux")
	if _, err := os.Stat("/dev/fuse"); err != nil {
		t.Skip("needs FUSE")
	}
	top.Run(`mkdir project; ssh-keygen -q -t ed25519 -N '' -f host_key; ssh-keygen -q -t ed25519 -N '' -f key
		echo "alpha $(cat host_key.pub)" >known_hosts
		printf '%s\n' 'HostName 192.0.2.1' 'HostKeyAlias alpha' "IdentityFile $PWD/key" 'IdentitiesOnly yes' \
			"UserKnownHostsFile $PWD/known_hosts" 'BatchMode yes' >ssh_config`)
	s := site{newHost(top, "alpha"), newHost(top, "beta")}
	top.Run(fmt.Sprintf("nsenter --net=%s ip link add wire type veth peer name wire netns %s", s.alpha.netns,
		s.beta.netns))
	s.alpha.Run("ip address add 192.0.2.1/30 dev wire; ip link set wire up")
	s.beta.Run("ip address add 192.0.2.2/30 dev wire; ip link set wire up")

	// The folder is alpha's alone: beta can reach its files only over the link.
	s.alpha.Run(`mkdir ../disk; mount --bind ../disk .; cd "$PWD"; git init -q; git commit -q --allow-empty -m first`)
	s.alpha.Start(`cd ..; exec "$(command -v sshd)" -D -e -f /dev/null -h "$PWD/host_key" -o ListenAddress=192.0.2.1 -o PidFile=none \
		-o "AuthorizedKeysFile=$PWD/key.pub" -o StrictModes=no -o PasswordAuthentication=no -o 'Subsystem=sftp internal-sftp'`).Prints("listening")
	s.beta.Run("mount --bind ../ssh_config /etc/ssh/ssh_config")
	s.mount()
	return s
}

func (s site) mount() {
	s.beta.T.Helper()
	s.beta.home.Run("{\n" + recipe(s.beta.T, "mount") + "} >sshfs.log 2>&1 || ! cat sshfs.log")
}

// newPair is a site prepared for two roles, north on alpha and south on beta.
// Each host's shell is in its role's worktree.
func newPair(t testing.TB) site {
	s := newSite(t)
	s.alpha.Run(`mkdir swarmforge; printf 'window %s cat %s\n' north north south south >swarmforge/swarmforge.conf; swarmbox prepare`)
	s.alpha.Shell, s.beta.Shell = s.alpha.Cd(".worktrees/north"), s.beta.Cd(".worktrees/south")
	return s
}

// serve starts a daemon, and returns once it has its outboxes.
func (h host) serve(roles string) *shell.Job {
	h.T.Helper()
	daemon := h.Start("exec handoffd --roles " + roles)
	h.Until("swarmbox status --json || true", `"name":"handoffd-`+roles+`","host":"`+h.name+`"`)
	return daemon
}

// note is a command that prints a note.
func note(to, message string) string {
	return `printf 'type: note\nto: ` + to + `\npriority: 50\nmessage: %s\n' ` + message
}
