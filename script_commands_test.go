package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"swarmbox/applets/e2e/rig"

	"github.com/rogpeppe/go-internal/testscript"
)

type command = func(ts *testscript.TestScript, neg bool, args []string)

// commands are the words that stories have beyond testscript's own.
func commands() map[string]command {
	all := map[string]command{"await": await, "patience": patience}
	for name, check := range checks() {
		all[name] = func(ts *testscript.TestScript, neg bool, args []string) {
			if err := check(ts, args); (err != nil) != neg {
				ts.Fatalf("%s: %v", name, err)
			}
		}
	}
	for name, do := range map[string]func(*testscript.TestScript, []string){
		"project": project, "as": as, "daemon": daemon, "note": note, "commit": commit, "handoff": handoff,
		"plant": plant, "signal": sendSignal, "keep": keep, "snapshot": snapshot, "expand": expand,
		"work": work, "take": take, "leave": leave, "pass": pass, "send": sendTasks, "crash": crash,
	} {
		all[name] = func(ts *testscript.TestScript, _ bool, args []string) { do(ts, args) }
	}
	return all
}

// checks can be negated, and waited for with await.
func checks() map[string]func(*testscript.TestScript, []string) error {
	return map[string]func(*testscript.TestScript, []string) error{
		"exits": exits, "files": files, "holds": holds, "prints": prints, "screen": screen,
		"unchanged": unchanged, "gone": gone,
	}
}

// exits CODE PROGRAM ARGS... is exec with an exact exit code.
func exits(ts *testscript.TestScript, args []string) error {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else if err != nil {
		return err
	}
	if strings.Contains(ts.ReadFile("stderr"), "goroutine ") {
		ts.Fatalf("it panicked")
	} else if strconv.Itoa(code) != args[0] {
		return fmt.Errorf("exit code %d, want %s", code, args[0])
	}
	return nil
}

func glob(ts *testscript.TestScript, pattern string) []string {
	paths, err := filepath.Glob(ts.MkAbs(pattern))
	ts.Check(err)
	return paths
}

// files COUNT GLOB counts paths, and sets $FILE to the first.
func files(ts *testscript.TestScript, args []string) error {
	paths := glob(ts, args[1])
	if strconv.Itoa(len(paths)) != args[0] {
		return fmt.Errorf("want %s of %s, found %q", args[0], args[1], paths)
	} else if len(paths) > 0 {
		ts.Setenv("FILE", paths[0])
	}
	return nil
}

func match(pattern, text string) error {
	if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
		return fmt.Errorf("no match for %#q in:\n%s", pattern, text)
	}
	return nil
}

// holds REGEXP GLOB is grep over the files that match.
func holds(ts *testscript.TestScript, args []string) error {
	var text []byte
	for _, path := range glob(ts, args[1]) {
		data, _ := os.ReadFile(path) // it may have moved on
		text = append(text, data...)
	}
	return match(args[0], string(text))
}

// prints REGEXP PROGRAM ARGS... looks at stdout, whatever the exit code.
func prints(ts *testscript.TestScript, args []string) error {
	_ = ts.Exec(args[1], args[2:]...)
	return match(args[0], ts.ReadFile("stdout"))
}

// screen ROLE REGEXP looks at a role's pane, and sets $SOCKET.
func screen(ts *testscript.TestScript, args []string) error {
	socket := strings.TrimSpace(ts.ReadFile(ts.Getenv("ROOT") + "/.swarmforge/tmux-socket"))
	ts.Setenv("SOCKET", socket)
	pane := "=swarmforge-" + args[0] + ":"
	return prints(ts, []string{args[1], "tmux", "-S", socket, "capture-pane", "-p", "-J", "-S", "-", "-t", pane})
}

// gone PID passes once a process has ended, reaped or not.
func gone(ts *testscript.TestScript, args []string) error {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", args[0]).Output() // it fails if there is none
	if len(state) > 0 && !strings.Contains(string(state), "Z") {
		return fmt.Errorf("process %s is %s", args[0], state)
	}
	return nil
}

// signal NAME PID signals a process that the story started.
func sendSignal(ts *testscript.TestScript, args []string) {
	pid, err := strconv.Atoi(args[1])
	ts.Check(err)
	signals := map[string]syscall.Signal{
		"TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "INT": syscall.SIGINT,
		"KILL": syscall.SIGKILL, "STOP": syscall.SIGSTOP, "CONT": syscall.SIGCONT,
	}
	ts.Check(syscall.Kill(pid, signals[args[0]]))
}

// crash kills every process that the story has started.
func crash(ts *testscript.TestScript, _ []string) { ts.Check(rig.KillAll(ts.Getenv("HOME"))) }

// keep NAME FILE [REGEXP] sets a variable to a file's text, or to the group that
// a pattern finds in it. FILE may be stdout or stderr.
func keep(ts *testscript.TestScript, args []string) {
	text := strings.TrimSpace(ts.ReadFile(args[1]))
	if len(args) > 2 {
		ts.Check(match(args[2], text))
		text = regexp.MustCompile("(?m)" + args[2]).FindStringSubmatch(text)[1]
	}
	ts.Setenv(args[0], text)
}

// expand FROM TO copies a file, filling in $VARIABLES.
func expand(ts *testscript.TestScript, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o666))
}

func describeTree(ts *testscript.TestScript, dir string) string {
	var tree strings.Builder
	ts.Check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		fmt.Fprintf(&tree, "%s %q\n", path, data)
		return err
	}))
	return tree.String()
}

// snapshot DIR remembers every name and byte below a folder.
func snapshot(ts *testscript.TestScript, args []string) {
	ts.Setenv("SNAPSHOT_OF", ts.MkAbs(args[0]))
	ts.Check(os.WriteFile(ts.Getenv("HOME")+"/snapshot", []byte(describeTree(ts, ts.MkAbs(args[0]))), 0o666))
}

// unchanged passes if the folder is as the snapshot has it.
func unchanged(ts *testscript.TestScript, _ []string) error {
	before, now := ts.ReadFile(ts.Getenv("HOME")+"/snapshot"), describeTree(ts, ts.Getenv("SNAPSHOT_OF"))
	for _, pair := range [][2]string{{before, now}, {now, before}} {
		for line := range strings.Lines(pair[0]) {
			if !strings.Contains(pair[1], line) {
				return fmt.Errorf("this differs: %.300s", line)
			}
		}
	}
	return nil
}
