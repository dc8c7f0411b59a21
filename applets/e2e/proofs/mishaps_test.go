package proofs

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A mishap has the nth step of some kind go wrong in the processes that a swarm starts next. It
// returns what the tracer is to decide, or nil if the step is one of git's.
type mishap func(s *landSwarm, n int) func(step) fate

// hit reports whether the mishap has found its step.
func (s *landSwarm) hit() bool {
	step, err := os.ReadFile(s.home + "/hit")
	s.doing += ", " + string(step)
	return err == nil
}

// atStep counts the steps on some paths of the home, from the first whose path has some text.
func atStep(from string, counts func(path string) bool, f fate) mishap {
	return func(s *landSwarm, n int) func(step) fate {
		begun := false
		return func(next step) fate {
			begun = begun || strings.Contains(next.path, from)
			path, atHome := strings.CutPrefix(next.path, s.home+"/")
			// A kill before a sync leaves what a kill after it does.
			if !begun || next.kind == looks || next.kind == syncs && f.kill || !atHome || !counts(path) {
				return fate{}
			}
			if n--; n != 0 {
				return fate{}
			}
			_ = os.WriteFile(s.home+"/hit", []byte(next.String()), 0o666) // or else the proof finds no step
			return f
		}
	}
}

func inProject(path string) bool { return strings.HasPrefix(path, "project") }

func inStore(path string) bool { return strings.HasPrefix(path, ".local") }

// outsideTrash leaves out what goes on in the background, and has a proof of its own.
func outsideTrash(path string) bool { return !strings.Contains(path, "/trash/") }

// withGit puts a script in git's place. In it, $git is the real one.
func (s *landSwarm) withGit(script string) {
	text := fmt.Sprintf("#!/bin/sh\ngit=%s home=%s\n%s\nexec $git \"$@\"\n", s.git, s.home, script)
	shim := s.write(s.home+"/shim/git", text)
	check(s.t, os.Chmod(shim, 0o755))
	s.env = append(slices.Clip(s.plain), "PATH="+s.home+"/shim:"+os.Getenv("PATH"))
}

// atCallOfGit counts the gits that have some text in their arguments.
func atCallOfGit(having, instead string) mishap {
	return func(s *landSwarm, n int) func(step) fate {
		s.withGit(fmt.Sprintf(`case "$*" in *"%s"*) echo $$ >>$home/calls
			if [ "$(sed -n %dp $home/calls)" = $$ ]; then echo "git $*" >$home/hit; %s; fi; esac`, having, n, instead))
		return nil
	}
}

// withinGit counts the system calls of the first git that has some text in its arguments.
func withinGit(having, how string) mishap {
	return func(s *landSwarm, n int) func(step) fate {
		self, err := os.Executable()
		check(s.t, err)
		s.withGit(fmt.Sprintf(`case "$*" in *"%s"*)
			if mkdir $home/calls 2>/dev/null; then %s="%d %s $home/hit" exec %s $git "$@"; fi; esac`,
			having, gitFateVariable, n, how, self))
		return nil
	}
}

func withinGits(commands ...string) map[string]mishap {
	ways := map[string]mishap{}
	for _, command := range commands {
		ways[command+" is killed"] = withinGit(command, "kill")
		ways[command+" is killed with its caller"] = withinGit(command, "both")
		ways[command+" finds the disk full"] = withinGit(command, "full")
	}
	return ways
}

// gitFateVariable makes the test binary a git that has a fate: "STEP FATE HIT-FILE".
const gitFateVariable = "PROOF_GIT_FATE"

func init() {
	words := strings.Fields(os.Getenv(gitFateVariable))
	if len(words) == 0 {
		return
	}
	os.Unsetenv(gitFateVariable)
	n, _ := strconv.Atoi(words[0])
	errno := map[string]syscall.Errno{"full": syscall.ENOSPC, "faulty": syscall.EIO}[words[1]]
	p := newProcess(exec.Command(os.Args[1], os.Args[2:]...))
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := p.trace(func(s step) fate {
		if s.kind != changes || errno != 0 && s.action != creates && s.action != writes {
			return fate{}
		}
		if n--; n != 0 {
			return fate{}
		}
		_ = os.WriteFile(words[2], []byte(s.String()), 0o666) // or else the proof finds no step
		if errno != 0 {
			return fate{skip: true, errno: errno}
		}
		if words[1] == "both" {
			_ = syscall.Kill(os.Getppid(), syscall.SIGKILL)
		}
		return fate{kill: true}
	})
	if err != nil {
		panic(err)
	}
	<-p.ended
	if p.killed() {
		// By the same signal, since a caller tells a git that was killed from one that gave up.
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	os.Exit(p.status.ExitStatus())
}
