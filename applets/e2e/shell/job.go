package shell

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// A Job is a script in the background, in a process group of its own.
type Job struct {
	PID   int
	shell Shell
	log   string
	ended chan struct{}
	code  int
}

// Start starts a job, which the end of the test kills.
func (s Shell) Start(script string) *Job {
	s.T.Helper()
	log, err := os.Create(filepath.Join(s.T.TempDir(), "output"))
	if err != nil {
		s.T.Fatal(err)
	}
	defer log.Close()
	ctx, kill := context.WithCancel(context.Background())
	cmd := s.command(ctx, script)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	j := &Job{PID: cmd.Process.Pid, shell: s, log: log.Name(), ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the exit code tells
		j.code = cmd.ProcessState.ExitCode()
		close(j.ended)
	}()
	s.T.Cleanup(func() {
		kill()
		<-j.ended
		if output := j.Output(); s.T.Failed() && output != "" {
			s.T.Logf("%s\nended with:\n%s", script, output[max(0, len(output)-2000):])
		}
	})
	return j
}

// Output returns what the job has printed so far.
func (j *Job) Output() string {
	data, _ := os.ReadFile(j.log)
	return string(data)
}

// Running reports whether the job has not ended.
func (j *Job) Running() bool {
	select {
	case <-j.ended:
		return false
	default:
		return true
	}
}

// Signal signals the job's process group.
func (j *Job) Signal(signal syscall.Signal) {
	j.shell.T.Helper()
	if !j.Running() || syscall.Kill(-j.PID, signal) != nil {
		j.shell.T.Fatalf("the job had ended, with:\n%s", j.Output())
	}
}

// Prints waits until the job's output Matches the patterns.
func (j *Job) Prints(patterns ...string) {
	j.shell.T.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(5 * time.Millisecond) {
		running := j.Running()
		if Matches(j.Output(), patterns...) {
			return
		} else if !running || time.Now().After(deadline) {
			j.shell.T.Fatalf("want %q; the job printed:\n%s", patterns, j.Output())
		}
	}
}

// Killed is the exit code of a job that a signal ended.
const Killed = -1

// Exits waits for the job to end, as Shell.Exits does for a script.
func (j *Job) Exits(want int, patterns ...string) {
	j.shell.T.Helper()
	got := "no exit"
	select {
	case <-j.ended:
		if got = strconv.Itoa(j.code); j.code == want {
			j.Prints(patterns...)
			return
		}
	case <-time.After(Patience):
	}
	j.shell.T.Fatalf("want exit %d; got %s and:\n%s", want, got, j.Output())
}
