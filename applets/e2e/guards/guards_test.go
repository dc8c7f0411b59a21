package guards_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/guards"
	"swarmbox/applets/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// layOut makes the project: the script is the agent, `setup` and the check.
const layOut = `git init -q
mkdir -p swarmforge .venv/bin
touch .venv/pyvenv.cfg
printf '%s' "$1" >guards.sh
echo '#!/bin/sh
sh guards.sh agent
touch done; git add done; git commit -qm Done; done_with_current.sh --pass Done' >agent
chmod +x agent
git add guards.sh && git commit -qm Start
git switch -qc mine && git commit -q --allow-empty -m Unpushed && git switch -q main
echo 'window coder ./agent coder' >swarmforge/swarmforge.conf
echo 'chain coder
land main
setup sh guards.sh setup
check sh guards.sh check; ! test -e "$GOCACHE/by-agent"
'"$2" >swarmforge/handoff.conf`

func TestGuards(t *testing.T) {
	const nobody = 65534
	for name, c := range map[string]struct {
		settings guards.When
		user     uint32
	}{
		"default": {}, "allow": {settings: guards.Allowed}, "confine writes": {settings: guards.Direct},
		"another user": {user: nobody},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			top, err := os.MkdirTemp("/var/tmp", "guards")
			if err != nil {
				t.Fatal(err)
			}
			defer os.RemoveAll(top)
			top, _ = filepath.EvalSymlinks(top)
			home, root := top+"/home", top+"/home/the project"
			defer rig.KillAll(home)
			m := guards.Plant(t, home, root, rig.Bin+":"+os.Getenv("PATH"))
			command := func(args ...string) *exec.Cmd {
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Dir, cmd.Env = root, append(rig.Environ(home), m.Variables...)
				if c.user != 0 {
					cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: c.user, Gid: c.user}}
				}
				return cmd
			}
			if c.user != 0 && (runtime.GOOS != "linux" ||
				exec.Command("chown", "-R", "65534:65534", top).Run() != nil) {
				t.Skip("it takes root to be another user")
			}
			if runtime.GOOS == "linux" &&
				command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true").Run() != nil {
				t.Skip("bubblewrap does not work here")
			}
			settings := map[guards.When]string{guards.Allowed: m.Allow, guards.Direct: "confine writes\n"}[c.settings]
			for _, args := range [][]string{
				{"sh", "-ec", layOut, "sh", m.Script, settings}, {rig.Bin + "/swarmbox", "up"},
				{rig.Bin + "/swarmbox", "send", "--task", "try", "--message", "Try each guard."},
				{rig.Bin + "/swarmbox", "wait", "try", "--timeout", "5m"}, {rig.Bin + "/swarmbox", "down"},
			} {
				if out, err := command(args...).CombinedOutput(); err != nil {
					t.Fatalf("%.80q: %v: %s\n%s", args, err, out, guards.Logs(root))
				}
			}
			logs := guards.Logs(root)
			for _, place := range []string{"agent", "setup", "check"} {
				m.Judge(logs, place, c.settings)
			}
			if c.settings == guards.Never && !strings.Contains(logs, "allow host 127.0.0.1") {
				t.Error("no log names the host that was refused")
			}
		})
	}
}
