package wake

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

// standin is the path of the stand-in client.
var standin string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "standin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	standin = filepath.Join(dir, "standin")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", standin, "../../e2e/standin")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// A rig is a real Waker and a tmux server of its own. The agent's session is
// "coder", and the agent appends each line that it gets to the file "log". Mail
// waits from send until a wake-up shows there.
type rig struct {
	*testing.T
	dir    string
	server tmuxcli.Server
	waker  *Waker

	mu     sync.Mutex
	sent   int
	report protocol.WakeReport
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	// Not t.TempDir: a socket's path must be short.
	dir, err := os.MkdirTemp("", "wake")
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, dir: dir, server: tmuxcli.Server{Socket: filepath.Join(dir, "socket")}}
	r.write("conf", "set -g remain-on-exit on\nset -g base-index 3\nset -g pane-base-index 7\n")
	t.Cleanup(func() {
		if r.waker != nil {
			r.waker.Stop()
		}
		r.command("kill-server").Run() // some tests start none
		os.RemoveAll(dir)
	})
	return r
}

func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.Command("tmux", append([]string{"-u", "-f", "conf", "-S", r.server.Socket}, args...)...)
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "SHELL=/bin/sh", "LANG=C.UTF-8"}
	return cmd
}

func (r *rig) tmux(args ...string) string {
	r.Helper()
	out, err := r.command(args...).CombinedOutput()
	if err != nil {
		r.Fatalf("tmux %q: %v: %s", args, err, out)
	}
	return string(out)
}

// run starts the agent.
func (r *rig) run(args ...string) { r.session("coder", 80, args...) }

func (r *rig) session(name string, width int, args ...string) {
	r.Helper()
	if _, err := exec.LookPath(args[0]); err != nil {
		r.Skip(err)
	}
	r.tmux(append([]string{"new-session", "-d", "-s", name, "-x", fmt.Sprint(width), "-y", "24", "env"}, args...)...)
}

func (r *rig) keys(keys ...string) {
	r.tmux(append([]string{"send-keys", "-t", "=coder:"}, keys...)...)
}

func (r *rig) screen() string {
	out, _ := r.command("capture-pane", "-p", "-J", "-t", "=coder:").CombinedOutput()
	return strings.TrimSpace(string(out))
}

func (r *rig) write(name, text string) {
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o777); err != nil {
		r.Fatal(err)
	}
}

// lines returns the whole lines in a file, which need not exist.
func (r *rig) lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name))
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

// send delivers mail, and starts the Waker with the first.
func (r *rig) send(role Role) {
	r.mu.Lock()
	r.sent++
	r.mu.Unlock()
	if r.waker != nil {
		r.waker.Poke()
		return
	}
	role.Name, role.Session, role.Log = "coder", "coder", r.Logf
	role.Socket = func() string { return r.server.Socket }
	role.Mail = func() (protocol.Mail, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if strings.Count(strings.Join(r.lines("log"), ""), protocol.WakeText) >= r.sent {
			return protocol.Mail{}, nil
		}
		return waiting(fmt.Sprint(r.sent)), nil
	}
	role.Report = func(report protocol.WakeReport) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.report = report
	}
	r.waker = Start(role)
}

func (r *rig) reported() protocol.WakeReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report
}

func (r *rig) until(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s\nreport: %+v\npane: %+v\nlog: %q\n%s",
				what, r.reported(), r.survey(), r.lines("log"), r.screen())
		}
	}
}

func (r *rig) survey() pane.Status {
	return pane.Survey(r.Context(), r.server, []pane.Role{{Name: "coder", Session: "coder"}})["coder"]
}

func (r *rig) untilState(want pane.State) {
	r.Helper()
	r.until("the state "+string(want), func() bool { return r.survey().State == want })
}

func (r *rig) untilShown(text string) {
	r.Helper()
	r.until(text+" on the screen", func() bool { return strings.Contains(r.screen(), text) })
}

func (r *rig) untilHeld(reason string) {
	r.Helper()
	r.until("the hold "+reason, func() bool { return strings.Contains(r.reported().Hold, reason) })
}

// wantLog waits for the agent to have got exactly these lines.
func (r *rig) wantLog(want ...string) {
	r.Helper()
	r.until("the agent's lines", func() bool { return len(r.lines("log")) >= len(want) })
	if got := r.lines("log"); !slices.Equal(got, want) {
		r.Fatalf("the agent got %q, want %q", got, want)
	}
}
