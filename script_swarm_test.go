package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"swarmbox/applets/e2e/rig"
)

// The commands here stand for the few lines that an agent or a person would
// type, so that a story shows only what it is about.

const usualWindows = `window specifier cat master
window coder cat coder
window cleaner cat cleaner batch
window architect cat architect
window QA cat QA
`

func write(ts *testscript.TestScript, path, text string) {
	ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(path)), 0o777))
	ts.Check(os.WriteFile(ts.MkAbs(path), []byte(text), 0o666))
}

func run(ts *testscript.TestScript, program string, args ...string) string {
	ts.Check(ts.Exec(program, args...))
	return strings.TrimSpace(ts.ReadFile("stdout"))
}

// project [-bare] [SETTING...] makes $ROOT a repository with one commit, unless it is one, and
// goes there. Unless it is bare it prepares it, with the usual roles if the story brings none.
// Under `land`, those are the chain's, and there is no sandbox.
func project(ts *testscript.TestScript, args []string) {
	root := ts.Getenv("ROOT")
	ts.Check(os.MkdirAll(root, 0o777))
	ts.Check(ts.Chdir(root))
	if len(glob(ts, ".git")) == 0 {
		write(ts, "README", "A project.\n")
		run(ts, "git", "init", "--quiet")
		run(ts, "git", "add", "README")
		run(ts, "git", "commit", "--quiet", "-m", "Begin")
	}
	if len(args) > 0 && args[0] == "-bare" {
		return
	}
	windows := usualWindows
	if slices.ContainsFunc(args, func(setting string) bool { return strings.HasPrefix(setting, "land ") }) {
		args, windows = append(args, "confine off"), ""
		for role := range strings.FieldsSeq(strings.TrimPrefix(args[0], "chain ")) {
			windows += "window " + role + " cat " + role + "\n"
		}
	}
	if len(glob(ts, "swarmforge/swarmforge.conf")) == 0 {
		write(ts, "swarmforge/swarmforge.conf", windows)
	}
	if len(args) > 0 {
		write(ts, "swarmforge/handoff.conf", strings.Join(args, "\n")+"\n")
	}
	run(ts, "swarmbox", "prepare")
}

func worktreeOf(ts *testscript.TestScript, role string) string {
	for line := range strings.Lines(ts.ReadFile(ts.Getenv("ROOT") + "/.swarmforge/roles.tsv")) {
		if columns := strings.Split(strings.TrimSpace(line), "\t"); columns[0] == role {
			return columns[2]
		}
	}
	ts.Fatalf("no role %s", role)
	return ""
}

// as WORKER takes a role and goes to its worktree, or under `land` to the project. $Q is its queue.
func as(ts *testscript.TestScript, args []string) {
	dir := worktreeOf(ts, args[0])
	role, number, _ := strings.Cut(args[0], "@")
	ts.Setenv("SWARMFORGE_ROLE", role)
	ts.Setenv("SWARMFORGE_WORKER", number)
	ts.Setenv("Q", dir+"/.swarmforge/handoffs")
	if strings.Contains(dir, "/.swarmforge/roles/") {
		dir = ts.Getenv("ROOT")
	}
	ts.Check(ts.Chdir(dir))
}

// background starts one of our programs in the project, until the story ends, and returns its pid.
// What it says on stderr is added to $HOME/stderr.
func background(ts *testscript.TestScript, program string, args ...string) string {
	stderr, err := os.OpenFile(ts.Getenv("HOME")+"/stderr", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	ts.Check(err)
	defer stderr.Close()
	cmd := exec.Command(filepath.Join(rig.Bin, program), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = ts.Getenv("ROOT"), rig.Environ(ts.Getenv("HOME")), stderr
	ts.Check(cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	ts.Defer(func() {
		_ = cmd.Process.Kill() // it may have stopped
		<-exited
	})
	return fmt.Sprint(cmd.Process.Pid)
}

// daemon starts handoffd, and returns when it serves. $PID is its pid.
func daemon(ts *testscript.TestScript, _ []string) {
	ts.Setenv("PID", background(ts, "handoffd", ts.Getenv("ROOT")))
	pidFile := ts.Getenv("ROOT") + "/.swarmforge/daemon/handoffd.pid"
	await(ts, false, []string{"holds", "^" + ts.Getenv("PID") + "$", pidFile})
}

// sendDraft sends as the current role. $NAME and $ID are the handoff's.
func sendDraft(ts *testscript.TestScript, draft string) {
	path := ts.Getenv("HOME") + "/draft"
	write(ts, path, draft)
	name := filepath.Base(run(ts, "swarm_handoff.sh", path))
	id, _, _ := strings.Cut(name[len("50_"):], "_to_")
	ts.Setenv("NAME", name)
	ts.Setenv("ID", id)
}

// note TO PRIORITY MESSAGE
func note(ts *testscript.TestScript, args []string) {
	sendDraft(ts, fmt.Sprintf("type: note\nto: %s\npriority: %s\nmessage: %s\n", args[0], args[1], args[2]))
}

// commit FILE TEXT commits a file here. $COMMIT is ten digits of it.
func commit(ts *testscript.TestScript, args []string) {
	write(ts, args[0], args[1]+"\n")
	run(ts, "git", "add", args[0])
	run(ts, "git", "commit", "--quiet", "-m", "Write "+args[0])
	ts.Setenv("COMMIT", run(ts, "git", "rev-parse", "HEAD")[:10])
}

// handoff TO TASK sends the current commit.
func handoff(ts *testscript.TestScript, args []string) {
	ts.Setenv("COMMIT", run(ts, "git", "rev-parse", "HEAD")[:10])
	const draft = "type: git_handoff\nto: %s\npriority: 50\ntask: %s\ncommit: %s\n"
	sendDraft(ts, fmt.Sprintf(draft, args[0], args[1], ts.Getenv("COMMIT")))
}

// plant FOLDER PRIORITY NUMBER FROM TO [HEADER...] writes a note into a folder of
// $Q, as SwarmForge would have. Headers that are given take the place of its own.
func plant(ts *testscript.TestScript, args []string) {
	folder, priority, from, to := args[0], args[1], args[3], args[4]
	id := fmt.Sprintf("20260615T140531Z_%06s_from_%s", args[2], from)
	name := fmt.Sprintf("%s_%s_to_%s.handoff", priority, id, strings.ReplaceAll(to, ",", "_"))
	text := strings.Join(args[5:], "\n") + "\n"
	for _, header := range []string{
		"id: " + id, "from: " + from, "to: " + to, "priority: " + priority,
		"type: note", "created_at: 2026-06-15T14:05:31Z",
	} {
		if key, _, _ := strings.Cut(header, " "); !strings.Contains("\n"+text, "\n"+key) {
			text += header + "\n"
		}
	}
	// By a rename, since a daemon may be watching.
	path := filepath.Join(ts.Getenv("Q"), folder, name)
	body := "Re-read your role and constitution.\n\nNote " + args[2] + ".\n"
	write(ts, path+".tmp", strings.TrimPrefix(text, "\n")+"\n"+body)
	ts.Check(os.Rename(path+".tmp", path))
	ts.Setenv("NAME", name)
	ts.Setenv("ID", id)
}
