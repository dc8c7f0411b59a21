package gitcli

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// query is run for a command that reads one line and answers with one, which
// every git_handoff waits for. It starts git without os/exec, whose first use
// makes a trial process, and does not wait for git to exit: together, half a
// millisecond. Whatever goes wrong is left for run to explain.
func (r Repo) query(line string, args ...string) (string, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return "", err
	}
	stdin, question, errIn := os.Pipe()
	answer, stdout, errOut := os.Pipe()
	discard, errNull := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	for _, file := range []*os.File{stdin, question, answer, stdout, discard} {
		defer file.Close()
	}
	// The line must fit the pipe, since nothing reads it yet.
	if errIn == nil && errOut == nil && errNull == nil && len(line) < 512 {
		_, _ = question.WriteString(line) // no answer comes if this fails
		question.Close()
		// The first of two values counts, and git starts sooner without a locale.
		pid, err := syscall.ForkExec(git, append([]string{"git"}, args...), &syscall.ProcAttr{Dir: r.Dir,
			Env: append([]string{"LC_ALL=C"}, os.Environ()...), Files: []uintptr{stdin.Fd(), stdout.Fd(), discard.Fd()}})
		if stdout.Close(); err == nil {
			out, err := bufio.NewReaderSize(answer, 256).ReadString('\n')
			go syscall.Wait4(pid, nil, 0, nil)
			if err == nil {
				return strings.TrimSuffix(out, "\n"), nil
			}
		}
	}
	return r.run(line, args...)
}
