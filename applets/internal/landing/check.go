package landing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/task"
	"swarmbox/protocol/worklog"
)

// A checker runs each check in a clone of its own.
type checker struct {
	config.Settings
	proj   *project.Project
	tried  bool                  // a check has come to a verdict
	passed map[string]task.Check // by tree
}

// run checks a commit on the tip. An error means that there is no verdict.
func (c *checker) run(ctx context.Context, tip, commit, tree string) (task.Check, error) {
	if passed, ok := c.passed[tree]; ok || c.Check == "" {
		return passed, nil
	}
	log, err := newLog(c.proj.Root)
	if err != nil {
		return task.Check{}, err
	}
	check := task.Check{Command: c.Check, Log: log.file.Name()}
	err = c.execute(ctx, &check, workspace.Want{Run: log.file.Name(), Head: commit, Base: tip}, log)
	if err := errors.Join(err, log.close()); err != nil {
		return check, err
	}
	c.tried = true
	if check.Failure != "" {
		check.Tail = log.tail()
		return check, nil
	}
	if len(c.passed) >= 100 {
		clear(c.passed)
	}
	c.passed[tree] = check
	return check, nil
}

// execute fills in a check's failure, and the command that failed.
func (c *checker) execute(ctx context.Context, check *task.Check, want workspace.Want, log *checkLog) error {
	store, err := workspace.Open(c.proj.Root, c.Settings)
	if err != nil {
		return err
	}
	mark := process.CheckMark(c.proj.Root)
	if !c.tried {
		process.EndCommands(mark) // what a killed lander's check has left
	}
	folder, err := store.Throwaway(ctx, "the check")
	if err != nil {
		return err
	}
	defer folder.Close()
	defer folder.Remove()           // or else the next check replaces it
	defer process.EndCommands(mark) // no later check may find a server that this one has left
	if err := folder.Ready(want); err != nil {
		return err
	}
	if folder.Trouble != nil {
		fmt.Fprintln(log, folder.Trouble)
		check.Failure = "could not be given its files"
		return nil
	}
	run := setup.InClone{Project: c.proj, Settings: c.Settings, Folder: folder, Mark: mark, Output: log}
	if c.Setup != "" {
		if check.Failure, err = run.Setup(ctx); check.Failure != "" || err != nil {
			check.Command = c.Setup
			return err
		}
	}
	if check.Failure, err = run.Check(ctx); check.Failure != "" || err != nil {
		return err
	}
	return folder.Keep()
}

// A check's log keeps the start of its output and the end, and the newest logs stay.
const (
	logStart  = 256 << 10
	logEnd    = 256 << 10
	mostLogs  = 500
	tailBytes = 3000
)

// A checkLog writes the start as it comes, and the end when it is closed.
type checkLog struct {
	file *os.File
	size int64  // of all the output
	end  []byte // at least the last logEnd bytes of it
	err  error
}

func newLog(root string) (*checkLog, error) {
	dir := queue.Path(root, worklog.ChecksDir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	old, err := os.ReadDir(dir)
	for _, entry := range old[:max(0, len(old)+1-mostLogs)] {
		err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
	}
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, time.Now().UTC().Format("20060102T150405.000000Z.log")))
	return &checkLog{file: file}, err
}

// Write never fails, since a broken pipe would turn the check red.
func (l *checkLog) Write(data []byte) (int, error) {
	if room := logStart - l.size; room > 0 {
		_, err := l.file.Write(data[:min(int64(len(data)), room)])
		l.err = cmp.Or(l.err, err)
	}
	l.size += int64(len(data))
	if len(l.end) > 2*logEnd {
		l.end = slices.Delete(l.end, 0, len(l.end)-logEnd)
	}
	l.end = append(l.end, data...)
	return len(data), nil
}

func (l *checkLog) close() error {
	unwritten := max(0, l.size-logStart)
	end := l.end[int64(len(l.end))-min(unwritten, logEnd):]
	if unwritten > logEnd {
		end = append(fmt.Appendf(nil, "\n[%d bytes are left out]\n", unwritten-logEnd), end...)
	}
	_, err := l.file.Write(end)
	return errors.Join(l.err, err, l.file.Close())
}

// tail returns the last lines, as plain text.
func (l *checkLog) tail() string {
	text := string(l.end[max(0, len(l.end)-tailBytes):])
	if _, whole, _ := strings.Cut(text, "\n"); l.size > tailBytes && strings.TrimSpace(whole) != "" {
		text = whole
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", "    ").Replace(protocol.Uncoloured(text))
	return protocol.PrintableLines(strings.TrimRight(text, " \n"))
}
