//go:build clients && linux

package clients_test

import (
	"fmt"
	"maps"
	"net/http/httptest"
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
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/tmuxcli"
)

const (
	session    = "swarmforge-coder"
	rolePrompt = "The password is heliotrope."
)

// A swarm is a running project of two roles: the coder is the client under
// test, and the lead is played by the test.
type swarm struct {
	*testing.T
	subject
	dir, root, worktree string
	api                 string // the mock's address
	closeAPI            func()
	variant             string // ends the names of its captures
	environment         []string
	proj                *project.Project
	server              tmuxcli.Server

	mu     sync.Mutex
	model  func(turn) reply
	turns  []turn
	wakeAt []time.Time
}

// A layout is what differs from one swarm to the next.
type layout struct {
	folder, worktree string
	trusted          bool
	files            map[string]string // more, under the client's home
	env              []string
	project          map[string]string // more files, which are committed
	settings         string            // handoff.conf
}

// prepare sets a swarm up for s.up.
func prepare(t *testing.T, c subject, l layout) *swarm {
	// Codex keeps no home under /tmp.
	dir, err := os.MkdirTemp("/var/tmp", "proof")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := &swarm{T: t, subject: c, dir: dir, root: filepath.Join(dir, l.folder)}
	if s.worktree = s.root; l.worktree != "master" {
		s.worktree = filepath.Join(s.root, ".worktrees", l.worktree)
	}
	api := httptest.NewServer(&mock{answer: s.answer})
	t.Cleanup(api.Close)
	s.api, s.closeAPI = api.URL, api.Close

	home := filepath.Join(dir, "home")
	s.environment = append([]string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "SHELL=/bin/bash", "LANG=C.UTF-8",
		"TERM=xterm-256color", "SWARMFORGE_PREVENT_SLEEP=0"}, l.env...)
	if c.env != nil {
		s.environment = append(s.environment, c.env(api.URL)...)
	}
	files := c.files(api.URL, s.root, l.trusted)
	files[".gitconfig"] = "[user]\nname = Proof\nemail = proof@example.com\n"
	maps.Copy(files, l.files)
	s.writeAll(home, files)
	constitution, err := os.ReadFile("../../launcher/packs/constitution.prompt")
	if err != nil {
		t.Fatal(err)
	}
	s.writeAll(s.root, map[string]string{
		"README":                         "A project.\n",
		"swarmforge/swarmforge.conf":     fmt.Sprintf("window coder %s %s task %s\nwindow lead cat lead\n", c.name, l.worktree, c.extra),
		"swarmforge/constitution.prompt": string(constitution),
		"swarmforge/roles/coder.prompt":  rolePrompt + "\n",
	})
	s.run(s.root, "", "git", "init", "-b", "main")
	s.writeAll(s.root, l.project)
	for name := range l.project {
		s.run(s.root, "", "git", "add", name)
	}
	s.writeAll(s.root, map[string]string{"swarmforge/handoff.conf": l.settings})
	s.run(s.root, "", "git", "add", "README")
	s.run(s.root, "", "git", "commit", "-m", "Start")
	return s
}

func (s *swarm) up() {
	s.Cleanup(func() {
		s.run(s.root, "", "swarmbox", "down")
		log, _ := os.ReadFile(filepath.Join(s.root, ".swarmforge/daemon/handoffd.log"))
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, "waking coder:") {
				s.Errorf("a wake-up went wrong: %s", line)
			}
		}
		if s.mu.Lock(); s.Failed() && len(s.turns) > 0 {
			last := s.turns[len(s.turns)-1]
			s.Logf("the model last heard %q, with the results %q", last.said, last.results)
		}
		s.mu.Unlock()
	})
	s.run(s.root, "", "swarmbox", "up", "--keep")
	var err error
	if s.proj, err = project.Load(s.root); err != nil {
		s.Fatal(err)
	}
	s.server = tmuxcli.Server{Socket: s.proj.Socket()}
	s.resize(80)
}

func (s *swarm) writeAll(dir string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			s.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			s.Fatal(err)
		}
	}
}

func (s *swarm) run(dir, input string, args ...string) string {
	s.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin = dir, s.environment, strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%q: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *swarm) tmux(command string, args ...string) string {
	s.Helper()
	return s.run(s.root, "", append([]string{"tmux", "-u", "-S", s.server.Socket, command, "-t", "=" + session + ":"}, args...)...)
}

// keys presses keys at a person's pace: clients take faster ones for a paste.
func (s *swarm) keys(keys ...string) {
	for _, key := range keys {
		s.tmux("send-keys", key)
		time.Sleep(400 * time.Millisecond)
	}
}

func (s *swarm) resize(width int) { s.tmux("resize-window", "-x", fmt.Sprint(width), "-y", "24") }

func (s *swarm) lead() string { return filepath.Join(s.root, ".worktrees", "lead") }

func (s *swarm) sendNote() {
	s.run(s.lead(), "type: note\nto: coder\npriority: 50\nmessage: hello\n", "swarmbox", "swarm_handoff", "-")
}

// takeNote empties the coder's inbox, as its model would have.
func (s *swarm) takeNote() {
	s.run(s.worktree, "", "env", "SWARMFORGE_ROLE=coder", "swarmbox", "ready_for_next")
	s.run(s.worktree, "", "env", "SWARMFORGE_ROLE=coder", "swarmbox", "done_with_current")
}

func (s *swarm) answer(t turn) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turns = append(s.turns, t)
	if strings.Contains(t.said, protocol.WakeText) && len(t.results) == 0 {
		s.wakeAt = append(s.wakeAt, time.Now())
	}
	if s.model == nil {
		return reply{}
	}
	return s.model(t)
}

func (s *swarm) setModel(model func(turn) reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.model = model
}

// wakes returns when each wake-up reached the model.
func (s *swarm) wakes() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.wakeAt)
}

// heard waits for the model to be told text, and returns the latest such turn.
func (s *swarm) heard(text string) (found turn) {
	s.Helper()
	s.until("the model to hear "+text, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, t := range s.turns {
			if strings.Contains(t.said, text) {
				found = t
			}
		}
		return found.said != ""
	})
	return found
}

func (s *swarm) pane() pane.Status {
	return pane.Survey(s.Context(), s.server, []pane.Role{{Name: "coder", Session: session, Agent: s.name}})["coder"]
}

func (s *swarm) report() protocol.WakeReport {
	q, err := queue.Open(s.proj, s.worktree)
	if err != nil {
		s.Fatal(err)
	}
	defer q.Close()
	return rolestate.Of(q, "coder").WakeReport()
}

func (s *swarm) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain for %s\npane: %+v\nreport: %+v\n%s", what, s.pane(), s.report(), s.tmux("capture-pane", "-p"))
		}
	}
}

func (s *swarm) untilState(want pane.State) {
	s.Helper()
	s.until("the state "+string(want), func() bool { return s.pane().State == want })
}

// untilSettled waits for an idle client that has printed nothing for a while.
func (s *swarm) untilSettled() {
	s.Helper()
	s.until("a settled client", func() bool {
		p := s.pane()
		return p.State == pane.Idle && p.Quiet > 1600*time.Millisecond
	})
}

// capture keeps the screen for the table test of the verdict. The name starts
// with what the proof did to the client, not with what swarmbox made of it.
func (s *swarm) capture(name string) {
	if !*update {
		return
	}
	panes, err := s.server.AgentPanes(s.Context())
	if err != nil {
		s.Fatal(err)
	}
	captures, err := s.server.Capture(s.Context(), panes[session])
	if err != nil {
		s.Fatal(err)
	}
	c := captures[0]
	host, _ := os.Hostname()
	if c.Title == host {
		c.Title = ""
	}
	text := fmt.Sprintf("cursor %d,%d shown %t alternate %t title %q\n%s\n",
		c.CursorX, c.CursorY, c.CursorShown, c.Alternate, strings.TrimSpace(c.Title), strings.Join(c.Rows, "\n"))
	// The same length keeps the columns.
	random := strings.TrimPrefix(filepath.Base(s.dir), "proof")
	text = strings.ReplaceAll(text, random, strings.Repeat("0", len(random)))
	s.writeAll("../../../testdata/screens", map[string]string{s.name + "/" + name + s.variant + ".txt": text})
}
