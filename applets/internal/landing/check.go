package landing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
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
	proj     *project.Project
	secrets  protocol.Secrets
	progress io.Writer // is shown the output too
	trial    task.Trial
	passed   map[string]task.Check // by tree
}

func newChecker(proj *project.Project, settings config.Settings, progress io.Writer) *checker {
	c := &checker{Settings: settings, proj: proj, secrets: setup.Secrets(settings), progress: progress}
	c.passed = map[string]task.Check{}
	c.reload()
	return c
}

// reload takes up what `up`, or an earlier lander, has found of the tip.
func (c *checker) reload() {
	if c.trial = task.LastTrial(c.proj, c.Settings); c.trial.Tree != "" && !c.trial.IsRed() {
		c.passed[c.trial.Tree] = c.trial.Check
	}
}

// TryTip checks the branch's tip, unless its tree has passed with these settings.
func TryTip(ctx context.Context, proj *project.Project, settings config.Settings, progress io.Writer) (
	task.Check, error) {
	tip, err := gitcli.Repo{Dir: proj.Root}.Tip(settings.Land)
	if err != nil {
		return task.Check{}, err
	}
	return newChecker(proj, settings, progress).tryTip(ctx, tip)
}

func (c *checker) tryTip(ctx context.Context, tip gitcli.Tip) (task.Check, error) {
	check, err := c.run(ctx, tip.Commit, tip.Commit, tip.Tree)
	if err != nil {
		return check, err
	}
	return check, c.noteTip(tip.Tree, check)
}

// noteTip records the verdict on the tree that the branch has now, by which workers start tasks or wait.
func (c *checker) noteTip(tree string, check task.Check) error {
	if c.Check == "" || c.trial.Tree == tree && c.trial.Check.Log == check.Log {
		return nil
	}
	c.trial.Tree, c.trial.Check, c.trial.Tail = tree, check, check.Tail
	return c.trial.Store(c.proj)
}

// limit is how long `setup` or the check may take.
func (c *checker) limit() time.Duration {
	if c.CheckTimeout == 0 && c.trial.Longest > 0 {
		return max(5*c.trial.Longest, 10*time.Minute)
	}
	return cmp.Or(c.CheckTimeout, c.Timeout)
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
	output := &protocol.Blanker{Secrets: c.secrets, To: io.MultiWriter(log, c.progress)}
	err = c.execute(ctx, &check, workspace.Want{Run: check.Log, Head: commit, Base: tip}, output)
	_ = output.Flush() // neither writer fails
	if err := errors.Join(err, log.close()); err != nil {
		return check, err
	}
	if check.Failure != "" {
		check.Tail = log.tail(Prompt + check.Command + "\n")
		return check, nil
	}
	if len(c.passed) >= 100 {
		clear(c.passed)
	}
	c.passed[tree] = check
	return check, nil
}

// Prompt starts the line that names each command in a check's output.
const Prompt = "$ "

// execute fills in a check's failure with the command that failed, or else the files that it changed.
func (c *checker) execute(ctx context.Context, check *task.Check, want workspace.Want, output io.Writer) error {
	store, err := workspace.Open(c.proj.Root, c.Settings)
	if err != nil {
		return err
	}
	folder, err := store.Throwaway(ctx, "the check")
	if err != nil {
		return err
	}
	defer folder.Close()
	mark := process.CheckMark(c.proj.Root)
	if folder.Run != "" {
		process.EndCommands(mark) // the last check was killed, and may have left something running
	}
	defer folder.Remove()           // or else the next check replaces it
	defer process.EndCommands(mark) // no later check may find a server that this one has left
	if err := folder.Ready(want); err != nil {
		return err
	}
	if folder.Trouble != nil {
		fmt.Fprintln(output, folder.Trouble)
		check.Failure = "could not be given its files"
		return nil
	}

	run := setup.InClone{Project: c.proj, Settings: c.Settings, Folder: folder, Mark: mark, Output: output}
	run.Settings.Timeout = c.limit()
	began := time.Now()
	step := func(command string, do func(context.Context) (string, error)) (err error) {
		fmt.Fprintln(output, Prompt+command)
		started := time.Now()
		check.Command = command
		check.Failure, err = do(ctx)
		check.Hung = run.Settings.Timeout > 0 && time.Since(started) >= run.Settings.Timeout
		return err
	}
	if c.Setup != "" {
		if err := step(c.Setup, run.Setup); check.Failure != "" || err != nil {
			return err
		}
	}
	if err := step(c.Check, run.Check); check.Failure != "" || err != nil {
		return err
	}
	c.trial.Longest = max(c.trial.Longest, time.Since(began))
	if check.Changed, err = folder.Changed(); err != nil {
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

// tail returns the last lines that follow a heading, as plain text.
func (l *checkLog) tail(heading string) string {
	text := string(l.end[max(0, len(l.end)-tailBytes):])
	if _, own, found := strings.Cut(text, heading); found {
		text = own
	} else if _, whole, _ := strings.Cut(text, "\n"); l.size > tailBytes && strings.TrimSpace(whole) != "" {
		text = whole
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", "    ").Replace(protocol.Uncoloured(text))
	return protocol.PrintableLines(strings.TrimRight(text, " \n"))
}
