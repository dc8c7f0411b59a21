package gitcli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
)

// A Difference is a file in which two trees differ. On a side that lacks it, its id is "".
type Difference struct {
	Path, Old, New string
	Mode           string // the new one
}

// The modes of a link, and of another repository's commit.
const (
	LinkMode      = "120000"
	SubmoduleMode = "160000"
)

// Differences lists the files in which two trees differ.
func (r Repo) Differences(from, to string) (all []Difference, err error) {
	records, err := r.List("diff-tree", "-r", "--raw", "--ignore-submodules=none", "-z", from, to, "--")
	for record := range slices.Chunk(records, 2) {
		fields := strings.Fields(record[0]) // both modes, both ids and a letter
		for i, field := range fields {
			if strings.Trim(field, "0") == "" {
				fields[i] = ""
			}
		}
		all = append(all, Difference{Path: record[1], Old: fields[2], New: fields[3], Mode: fields[1]})
	}
	return all, err
}

// A Reader reads objects one after another, through one git.
type Reader struct {
	cmd     *exec.Cmd
	ask     io.WriteCloser
	answers *bufio.Reader
	err     error
}

// Reader starts that git.
func (r Repo) Reader() (*Reader, error) {
	cmd := r.Command("cat-file", "--batch-command", "-z")
	ask, errIn := cmd.StdinPipe()
	answers, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	return &Reader{cmd: cmd, ask: ask, answers: bufio.NewReader(answers)}, cmd.Start()
}

// Info returns an object's id and size, or "" if there is none of that name. Close reports a failure.
func (r *Reader) Info(name string) (id string, size int64) { return r.command("info", name) }

// Text returns the content of an object, or "" if there is none or it is larger than a limit.
func (r *Reader) Text(name string, limit int64) string {
	id, size := r.Info(name)
	if id == "" || size > limit {
		return ""
	}
	r.command("contents", id)
	content := make([]byte, size+1) // a line break follows it
	if _, err := io.ReadFull(r.answers, content); err != nil {
		r.err = err
	}
	return string(content[:size])
}

func (r *Reader) command(verb, name string) (id string, size int64) {
	// git repeats a name that it does not know, and its answer must be one line.
	if name == "" || strings.Contains(name, "\n") || r.err != nil {
		return "", 0
	}
	var answer string
	if _, r.err = io.WriteString(r.ask, verb+" "+name+"\x00"); r.err == nil {
		answer, r.err = r.answers.ReadString('\n')
	}
	var kind string
	if _, err := fmt.Sscanf(answer, "%s %s %d\n", &id, &kind, &size); err != nil {
		return "", 0
	}
	return id, size
}

// Close ends the git, and reports whether every answer was whole.
func (r *Reader) Close() error {
	r.ask.Close()
	_, _ = io.Copy(io.Discard, r.answers) // after a failure, it may be waiting to write
	return errors.Join(r.err, r.cmd.Wait())
}

// A Logged is a commit's message, with the files that it changes.
type Logged struct {
	Message string
	Files   []string
}

// Log returns the commits that were made on the way from base to head, the oldest first, and not
// those that were merged in.
func (r Repo) Log(base, head string) (commits []Logged, err error) {
	// An empty field, which no file's name can be, starts each commit.
	out, err := r.Run("", "-c", "log.showRoot=true", "log", "--first-parent", "--no-merges", "--reverse",
		"--no-show-signature", "--no-notes", "--no-renames", "--encoding=UTF-8", "--format=%x00.%B", "--name-only", "-z",
		head, "^"+base, "--")
	for record := range strings.SplitSeq("\x00"+out, "\x00\x00.") {
		if message, files, found := strings.Cut(record+"\x00", "\x00"); found && record != "\x00" && record != "" {
			commits = append(commits, Logged{message, splitNUL(strings.TrimPrefix(files, "\n"))})
		}
	}
	return commits, err
}
