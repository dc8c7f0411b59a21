package proofs

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// Every swarm has a role of each receive mode in a worktree of its own, and
// another of each in the root, which they share.
const (
	lead    = "lead"
	scribe  = "scribe"
	coder   = "coder"
	cleaner = "cleaner"
)

var roles = []string{lead, scribe, coder, cleaner}

func takesBatches(role string) bool { return role == scribe || role == cleaner }

// A swarm is a project in a real repository, and the account of its mail.
type swarm struct {
	t      *testing.T
	root   string
	commit string
	env    []string
	lands  bool   // it has `land`, so its roles have no worktrees
	folder string // the task's, if calls are made there
	doing  string // for the message, if the test fails

	mu sync.Mutex
	ledger
}

func tempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	return dir
}

// memoryDir is in memory where it can be. What a killed process leaves is the
// same on any file system.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "swarmbox-proof-")
	if err != nil {
		return tempDir(t)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// newSwarm makes a project in dir, with lines for handoff.conf. Unless one of
// them says otherwise nobody is woken, and so no tmux is needed.
func newSwarm(t *testing.T, dir string, settings ...string) *swarm {
	s := &swarm{t: t, root: filepath.Join(dir, "project"), env: rig.Environ(dir), ledger: newLedger()}
	// The same commit every time, which the stored queue of format 1 names.
	s.env = append(s.env, "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z")
	s.env = append(s.env, "GORACE=halt_on_error=1 atexit_sleep_ms=0") // for a binary built with -race
	var table strings.Builder
	for _, role := range roles {
		name, mode := role, "task"
		if s.worktree(role) == s.root {
			name = "master"
		}
		if takesBatches(role) {
			mode = "batch"
		}
		fmt.Fprintf(&table, "%s\t%s\t%s\tswarmforge-%[1]s\t%[1]s\tsh\t%[4]s\n", role, name, s.worktree(role), mode)
	}
	conf := strings.Join(append(settings, "wake off\n"), "\n")
	s.write(".swarmforge/roles.tsv", table.String())
	s.write(".swarmforge/handoff.conf", conf)
	s.write("swarmforge/handoff.conf", conf)
	s.tool("git", "init", "--template=")
	s.write(".git/info/exclude", "job-*\n") // the drafts
	s.tool("git", "commit", "--allow-empty", "-m", "start")
	s.tool("git", "worktree", "add", s.worktree(coder))
	s.tool("git", "worktree", "add", s.worktree(cleaner))
	s.commit = s.tool("git", "rev-parse", "HEAD")[:10]
	return s
}

func (s *swarm) fatalf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("%s\n%s", s.doing, fmt.Sprintf(format, args...))
}

func (s *swarm) tool(name string, args ...string) string {
	s.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = s.root, s.env
	return output(s.t, cmd)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}

// write takes a path within the root, or an absolute one, and returns the latter.
func (s *swarm) write(path, text string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.root, path)
	}
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o777))
	check(s.t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (s *swarm) worktree(role string) string {
	if s.lands && role != lead {
		return filepath.Join(s.root, ".swarmforge/roles", role) // it holds only the role's queue
	}
	if role == coder || role == cleaner {
		return filepath.Join(s.root, ".worktrees", role)
	}
	return s.root
}

// queueOwners has one role for each worktree.
var queueOwners = []string{lead, coder, cleaner}

func (s *swarm) runtime(role string) string { return filepath.Join(s.worktree(role), ".swarmforge") }

func (s *swarm) queue(role string, name ...string) string {
	return filepath.Join(s.runtime(role), "handoffs", filepath.Join(name...))
}

// A call is a command as a role types it. The operator's have no role.
type call struct {
	role string
	args []string
}

func ready(role string, args ...string) call {
	return call{role, append([]string{"ready_for_next.sh"}, args...)}
}

func done(role string, args ...string) call {
	return call{role, append([]string{"done_with_current.sh"}, args...)}
}

func operator(args ...string) call { return call{"", append([]string{"swarmbox"}, args...)} }

func handoffd() call { return call{"", []string{"handoffd"}} }

// note writes the draft of a new job, and returns the call that sends it.
func (s *swarm) note(from string, priority int, to ...string) call {
	return s.draft(from, "type: note\nmessage: ", priority, to)
}

// commitFor is note for a git_handoff.
func (s *swarm) commitFor(from string, priority int, to ...string) call {
	return s.draft(from, "type: git_handoff\ncommit: "+s.commit+"\ntask: ", priority, to)
}

func (s *swarm) draft(from, head string, priority int, to []string) call {
	job := s.newJob(to...)
	text := fmt.Sprintf("%s%s\nto: %s\npriority: %02d\n", head, job, strings.Join(to, ","), priority)
	return call{from, []string{"swarm_handoff.sh", s.write(filepath.Join(s.worktree(from), job), text)}}
}

// start starts a call, under the tracer if there is something to decide.
func (s *swarm) start(c call, decide func(step) fate) *process {
	cmd := exec.Command(filepath.Join(rig.Bin, c.args[0]), c.args[1:]...)
	cmd.Dir, cmd.Env = s.worktree(c.role), append(slices.Clip(s.env), "SWARMFORGE_ROLE="+c.role)
	if s.lands {
		cmd.Dir = cmp.Or(s.folder, s.root)
	}
	p := newProcess(cmd)
	if decide == nil {
		check(s.t, p.start())
	} else if err := p.trace(decide); err != nil {
		s.t.Skipf("cannot trace a process here: %v", err)
	}
	return p
}

// finish waits for a process, and enters what it printed in the ledger.
func (s *swarm) finish(role string, p *process) *process {
	s.t.Helper()
	if p.wait(waitLimit) {
		s.fatalf("wedged: %v", p)
	}
	if p.says("panic:") || p.says("fatal error:") || p.says("DATA RACE") {
		s.fatalf("crashed: %v", p)
	}
	s.recordOutput(role, p.stdout.String())
	return p
}

func (s *swarm) try(c call) *process { return s.finish(c.role, s.start(c, nil)) }

// must makes a call that may not be refused, except with one of the given words.
func (s *swarm) must(c call, refusals ...string) *process {
	s.t.Helper()
	p := s.try(c)
	if !p.ok() && !slices.ContainsFunc(refusals, p.says) {
		s.fatalf("refused: %v", p)
	}
	return p
}

// send repeats a send while its draft is there, as a killed or audited sender does.
func (s *swarm) send(c call) {
	s.t.Helper()
	for tries := 0; exists(c.args[1]); tries++ {
		p := s.must(c)
		if tries == 2 {
			s.fatalf("never queued: %v", p)
		}
	}
}

// post sends and delivers.
func (s *swarm) post(sends ...call) {
	for _, c := range sends {
		s.send(c)
	}
	s.deliver()
}

func (s *swarm) outboxesEmpty() bool {
	return !slices.ContainsFunc(queueOwners, func(role string) bool {
		entries, _ := os.ReadDir(s.queue(role, "outbox"))
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return isHandoff(e.Name()) })
	})
}

// daemon starts a handoffd, which the end of the test ends if nothing else has.
func (s *swarm) daemon(decide func(step) fate) *process {
	p := s.start(handoffd(), decide)
	s.t.Cleanup(func() { p.wait(0) })
	return p
}

func (s *swarm) log() string {
	log, _ := os.ReadFile(filepath.Join(s.root, ".swarmforge/daemon/handoffd.log"))
	return string(log[max(0, len(log)-4096):])
}

// await waits for something that a daemon should bring about, or for its end.
func (s *swarm) await(daemon *process, condition func() bool) {
	s.t.Helper()
	if !eventually(func() bool { return condition() || !daemon.running() }) {
		s.fatalf("the daemon is wedged:\n%s", s.log())
	}
}

// stop ends a daemon in the ordinary way, once it has started.
func (s *swarm) stop(daemon *process) {
	s.t.Helper()
	s.await(daemon, func() bool {
		pid, _ := os.ReadFile(filepath.Join(s.root, ".swarmforge/daemon/handoffd.pid"))
		return string(pid) == strconv.Itoa(daemon.cmd.Process.Pid)+"\n"
	})
	daemon.signal(syscall.SIGTERM)
	if !s.finish("", daemon).ok() {
		s.fatalf("the daemon failed: %v\n%s", daemon, s.log())
	}
}

// deliver runs a daemon until no mail is left to deliver.
func (s *swarm) deliver() {
	s.t.Helper()
	daemon := s.daemon(nil)
	s.await(daemon, s.allDelivered)
	s.stop(daemon)
}

func (s *swarm) allDelivered() bool {
	return s.outboxesEmpty() && !slices.ContainsFunc(queueOwners, s.hasStaged)
}

func (s *swarm) hasStaged(role string) bool {
	entries, _ := os.ReadDir(s.queue(role, "inbox/staged"))
	return len(entries) > 0
}

// drain has each role that has mail work until it has none.
func (s *swarm) drain() {
	s.t.Helper()
	for _, role := range roles {
		for open, tries := s.open(role), 0; open > 0 && !s.must(ready(role)).says("NO_TASK"); {
			tries++
			if tries > open {
				s.fatalf("%s never comes to the end of its mail", role)
			}
			if s.must(done(role)).says("NO_TASK") {
				break
			}
		}
	}
}
