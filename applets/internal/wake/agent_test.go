package wake

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

func TestAnAbsentAgentIsWokenWhenItComes(t *testing.T) {
	r := newRig(t)
	r.send(Role{})
	r.untilHeld("tmux is not running")
	r.session("coder-2", 80, "sh", "-c", "exec cat >other")
	r.untilHeld("session is gone")
	r.run("true")
	r.untilHeld("has exited")
	r.tmux("respawn-pane", "-t", "=coder:", readLoop)
	r.wantLog(wakeText)
	if got := r.lines("other"); len(got) > 0 {
		t.Errorf("the session with a longer name got %q", got)
	}
}

func TestOnlyTheAgentsPaneIsWoken(t *testing.T) {
	for name, c := range map[string]struct {
		first, second string
		tag           bool
	}{
		"the oldest": {first: "log", second: "other"},
		"the tagged": {first: "other", second: "log", tag: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run("sh", "-c", "exec cat >"+c.first)
			r.tmux("split-window", "-b", "-t", "=coder:", "exec cat >"+c.second)
			if c.tag {
				r.tmux("set-option", "-p", "-t", "%1", "@swarmbox_role", "coder")
			}
			r.tmux("set-option", "-w", "-t", "=coder:", "synchronize-panes", "on")
			r.send(Role{})
			r.wantLog(wakeText)
			r.keys("both", "Enter")
			r.until("the other pane's line", func() bool { return len(r.lines("other")) > 0 })
			if got := r.lines("other"); got[0] != "both" {
				t.Errorf("the other pane got %q", got)
			}
		})
	}
}

func TestAPaneThatDiedAfterTheLookIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.run("cat")
	seen, v := r.look()
	r.keys("C-d")
	r.untilState(pane.Dead)
	if err := submit(t.Context(), r.server, seen, v); !errors.Is(err, tmuxcli.ErrChanged) {
		t.Errorf("submit returned %v, want %v", err, tmuxcli.ErrChanged)
	}
	// This also shows that the server survived.
	if buffers := r.tmux("list-buffers"); buffers != "" {
		t.Errorf("left behind: %s", buffers)
	}
}

func TestAHungServerIsWaitedOut(t *testing.T) {
	r := newRig(t)
	r.run("sh", "-c", readLoop)
	pid, err := strconv.Atoi(strings.TrimSpace(r.tmux("display-message", "-p", "#{pid}")))
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	r.send(Role{})
	r.waker.Stop() // must not need the server
	r.waker, r.sent = nil, 0
	r.send(Role{})
	if err := syscall.Kill(pid, syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	r.wantLog(wakeText)
}

func TestBellRingsAndTypesNothing(t *testing.T) {
	r := newRig(t)
	r.run("sh", "-c", readLoop)
	r.tmux("pipe-pane", "-t", "=coder:", "exec cat >"+filepath.Join(r.dir, "output"))
	r.send(Role{How: protocol.WakeBell})
	r.until("the bell", func() bool {
		output, _ := os.ReadFile(filepath.Join(r.dir, "output"))
		return strings.Contains(string(output), "\a")
	})
	r.keys("first", "Enter")
	r.wantLog("first")
}

func TestMessageWaitsForSomebodyToSeeIt(t *testing.T) {
	r := newRig(t)
	r.run("sh", "-c", readLoop)
	r.tmux("set-option", "-g", "display-time", "600000")
	r.send(Role{How: protocol.WakeMessage})
	r.untilHeld("nobody is attached")
	r.session("person", 80, "env", "TMUX=", "tmux", "-S", r.server.Socket, "attach", "-t", "=coder:")
	r.until("the message", func() bool {
		return strings.Contains(r.tmux("capture-pane", "-p", "-t", "=person:"), wakeText)
	})
	r.keys("first", "Enter")
	r.wantLog("first")
}

func TestRemindWakesAnIdleAgent(t *testing.T) {
	r := newRig(t)
	r.run("sh", "-c", `read -r line; echo "$line" >log`)
	r.waker = Start(Role{
		Session: "coder", Remind: 50 * time.Millisecond, Log: t.Logf,
		Socket: func() string { return r.server.Socket },
		Mail:   func() (protocol.Mail, error) { return inProcess("a"), nil },
		Report: func(report protocol.WakeReport) { t.Errorf("reported %+v", report) },
	})
	r.wantLog(protocol.ReminderText)
}

func TestOnlyAScriptWithWorkMayStandStill(t *testing.T) {
	for name, c := range map[string]struct {
		program       []string
		working, want bool
	}{
		"a script with work":    {[]string{"sleep", "600"}, true, false},
		"a script without work": {[]string{"sleep", "600"}, false, true},
		"a client with work":    {[]string{"sh", "-c", "stty raw; echo esc to interrupt; sleep 600"}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run(c.program...)
			r.until("a busy pane", func() bool {
				status := r.survey()
				return status.State == pane.Busy && (status.Detail == "working") == (c.program[0] == "sh")
			})
			agent := paneAgent{role: Role{Session: "coder", Socket: func() string { return r.server.Socket }}}
			var held hold
			for range 2 {
				_, held = agent.wake(t.Context(), attempt{working: c.working}, nil)
			}
			if (held.still > 0) != c.want {
				t.Errorf("got the hold %+v", held)
			}
		})
	}
}

func TestSurveyJudgesEachRole(t *testing.T) {
	r := newRig(t)
	r.session("a", 80, standin, "log")
	r.session("b b", 80, "sh")
	r.session("c", 80, "true")
	roles := []pane.Role{
		{Name: "a", Session: "a"}, {Name: "gone", Session: "b"},
		{Name: "b", Session: "b b"}, {Name: "c", Session: "c"},
	}
	r.until("every state", func() bool {
		p := pane.Survey(t.Context(), r.server, roles)
		return p["a"].State == pane.Idle && p["gone"].State == pane.Missing &&
			p["b"].State == pane.Shell && p["c"].State == pane.Dead
	})
	if got := pane.Survey(t.Context(), tmuxcli.Server{}, roles)["a"].State; got != pane.NoTmux {
		t.Errorf("without a socket the state is %s", got)
	}
}
