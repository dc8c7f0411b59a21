package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"swarmbox/applets/e2e/rig"
)

func command(dir, program string, args ...string) *exec.Cmd {
	if _, err := os.Stat(filepath.Join(rig.Bin, program)); err == nil {
		program = filepath.Join(rig.Bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, rig.Environ(scratch)
	return cmd
}

// timed runs a command that must succeed. Its output goes to a pipe, as an agent's does.
func timed(cmd *exec.Cmd) time.Duration {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	began := time.Now()
	err := cmd.Run()
	took := time.Since(began)
	if err != nil {
		panic(fmt.Sprintf("%v: %v\n%s", cmd.Args, err, &output))
	}
	return took
}

// background runs a command until the end of the benchmark.
func background(cmd *exec.Cmd) *os.Process {
	check(cmd.Start())
	cleanUps = append(cleanUps, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()
	})
	return cmd.Process
}

func until(condition func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			panic("waited in vain")
		}
	}
}

// settle keeps a set-up's writes out of the times that follow it.
func settle() {
	dir := must(os.Open(scratch))
	defer dir.Close()
	check(unix.Syncfs(int(dir.Fd())))
}

// A swarm is a project with the roles r0, r1 and so on.
type swarm struct {
	root    string
	lands   bool     // so its roles have no worktrees
	env     []string // for the commands of run, beyond the usual
	planted int
}

type layout struct {
	roles    int    // by default 2
	agent    string // by default cat
	batch    bool   // for all but r0
	settings string
	bare     bool // not prepared
}

func newSwarm(l layout) *swarm {
	s := newRepository()
	s.lands = strings.Contains(l.settings, "land ")
	var windows string
	for i := range cmp.Or(l.roles, 2) {
		program, args, _ := strings.Cut(l.agent, " ")
		if program == "" {
			program = "cat"
		}
		windows += fmt.Sprintf("window r%d %s r%[1]d %[3]s %s\n", i, program,
			map[bool]string{false: "task", true: "batch"}[l.batch && i > 0], args)
	}
	write(s.root+"/swarmforge/swarmforge.conf", windows)
	write(s.root+"/swarmforge/handoff.conf", l.settings)
	if !l.bare {
		s.run("swarmbox", "prepare")
	}
	return s
}

func newRepository() *swarm {
	s := &swarm{root: must(os.MkdirTemp(scratch, "project"))}
	s.run("git", "init", "--quiet")
	s.run("git", "commit", "--quiet", "--allow-empty", "-m", "Begin")
	// Its files stay until the end: ext4 is slow to make new ones just after many were deleted.
	cleanUps = append(cleanUps, func() {
		_ = command(s.root, "swarmbox", "down").Run() // there may be nothing to stop
	})
	return s
}

// alone makes a row of one trial in a new swarm.
func alone(l layout, setUp func(*swarm) trial) func() row {
	return func() row { return row{ours: setUp(newSwarm(l))} }
}

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o777))
	check(os.WriteFile(path, []byte(text), 0o666))
}

func (s *swarm) run(program string, args ...string) time.Duration {
	return s.runIn(s.root, program, args...)
}

func (s *swarm) runIn(dir, program string, args ...string) time.Duration {
	cmd := command(dir, program, args...)
	cmd.Env = append(cmd.Env, s.env...)
	return timed(cmd)
}

// worktree is where a role calls the helpers.
func (s *swarm) worktree(role int) string {
	if s.lands {
		return s.root
	}
	return fmt.Sprintf("%s/.worktrees/r%d", s.root, role)
}

// folder is one of a role's queue.
func (s *swarm) folder(role int, name string) string {
	if s.lands {
		return fmt.Sprintf("%s/.swarmforge/roles/r%d/.swarmforge/handoffs/%s", s.root, role, name)
	}
	return s.worktree(role) + "/.swarmforge/handoffs/" + name
}

func (s *swarm) helper(role int, name string, args ...string) *exec.Cmd {
	cmd := command(s.worktree(role), name, args...)
	cmd.Env = append(cmd.Env, fmt.Sprint("SWARMFORGE_ROLE=r", role))
	return cmd
}

func (s *swarm) ready(role int) time.Duration { return timed(s.helper(role, "ready_for_next.sh")) }
func (s *swarm) done(role int) time.Duration  { return timed(s.helper(role, "done_with_current.sh")) }

// sender writes a draft, and returns the command that sends it.
func (s *swarm) sender(role int, draft string) *exec.Cmd {
	write(s.worktree(role)+"/draft", draft)
	return s.helper(role, "swarm_handoff.sh", "draft")
}

func noteTo(to string) string {
	return "type: note\nto: " + to + "\npriority: 50\nmessage: The build is green again.\n"
}

func (s *swarm) commitDraft(to string) string {
	head := git(s.root, "rev-parse", "HEAD")
	return fmt.Sprintf("type: git_handoff\nto: %s\npriority: 50\ntask: cave\ncommit: %.10s\n", to, head)
}

func (s *swarm) daemon() *os.Process {
	process := background(command(s.root, "handoffd", s.root))
	until(func() bool { return count(s.root+"/.swarmforge/daemon/*.pid") > 0 })
	return process
}

// plant writes notes from r0 to r1 into a folder, and returns the last one's id.
func (s *swarm) plant(folder string, n int, headers string) (id string) {
	for range n {
		s.planted++
		id = fmt.Sprintf("20260615T140531Z_%06d_from_r0", s.planted)
		const note = "id: %s\nfrom: r0\nto: r1\npriority: 50\ntype: note\nmessage: Note %d.\n" +
			"created_at: 2026-06-15T14:05:31Z\n%s\nRe-read your role and constitution.\n\nNote %[2]d.\n"
		write(fmt.Sprintf("%s/50_%s_to_r1.handoff", folder, id),
			fmt.Sprintf(note, id, s.planted, strings.ReplaceAll(headers, "#", fmt.Sprint(s.planted/5))))
	}
	settle()
	return id
}

const finished = "task: task-#\ndequeued_at: 2026-06-15T14:05:41Z\ncompleted_at: 2026-06-15T14:06:31Z\n"

// withHistory gives r0 so many sent files, and r1 so many completed ones.
func (s *swarm) withHistory(n int) *swarm {
	s.plant(s.folder(0, "sent"), n, "")
	s.plant(s.folder(1, "inbox/completed"), n, finished)
	return s
}

func count(pattern string) int { return len(must(filepath.Glob(pattern))) }

func empty(folder string) {
	for _, path := range must(filepath.Glob(folder + "/*.handoff")) {
		check(os.Remove(path))
	}
}

func git(dir string, args ...string) string {
	return strings.TrimSpace(string(must(command(dir, "git", args...).Output())))
}

// taskFiles writes so many new tasks, and returns the arguments that send them.
func (s *swarm) taskFiles(n int, text func(i int) string) []string {
	dir := must(os.MkdirTemp(scratch, "tasks"))
	args := []string{"send"}
	for i := range n {
		s.planted++
		args = append(args, fmt.Sprintf("%s/task-%04d.md", dir, s.planted))
		write(args[i+1], text(i))
	}
	return args
}
