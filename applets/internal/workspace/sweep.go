package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// OwnDir, in a clone's .git, is for what the helpers keep there. In the checkout, git's
// commands and the project's tools would take it for the agent's work.
const OwnDir = "swarmbox"

// cleanMark says that the agent has ended its work, and left nothing but HEAD in the clone.
// An agent that forges it can lose only its own files.
const cleanMark = OwnDir + "/clean"

// MarkIfClean lets a clone be deleted while its task waits, unless something would be lost. It
// is for the agent's own helper, since it runs git in the clone.
func MarkIfClean(dir, branch string) error {
	clone, git := gitcli.Repo{Dir: dir}, filepath.Join(dir, ".git")
	files, err := clone.Uncommitted()
	if len(files) > 0 || err != nil || clone.InProgress(git) != "" {
		return err
	}
	aside, err := clone.Run("", "rev-list", "-1", "--exclude="+branch, "--branches", "--glob=refs/stas[h]", "^HEAD", "--")
	if aside != "" || err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(git, cleanMark), nil, 0o666)
}

// isSpare reports whether the person's repository has all that the clone holds.
func (f *Folder) isSpare() bool {
	head, _ := f.Head()
	return head == f.Taken && project.Exists(filepath.Join(f.Dir, ".git", cleanMark))
}

// Sweep deletes the folders of tasks that are over. Of the spare folders of tasks that wait, it
// keeps the latest, one for each worker. With a time, it also deletes whatever the tasks that
// failed before then have left. It reports whether it passed over a folder that is in use.
func Sweep(p *project.Project, failedBefore time.Time) (again bool, err error) {
	s, err := Open(p.Root, config.Settings{})
	if err != nil {
		return false, nil // so there is no folder either
	}
	folders, _ := os.ReadDir(filepath.Join(s.dir, foldersDir)) // there may be none yet
	modified := func(entry fs.DirEntry) (at time.Time) {
		if info, err := entry.Info(); err == nil {
			at = info.ModTime()
		}
		return at
	}
	slices.SortFunc(folders, func(a, b fs.DirEntry) int { return modified(b).Compare(modified(a)) })
	room := len(p.Roles)
	for _, entry := range folders {
		f, failed := s.tryLock(entry.Name())
		if errors.Is(failed, safedir.ErrHeld) {
			again = true
			continue
		}
		if failed != nil {
			err = errors.Join(err, failed)
			continue
		}
		due := f.isDue(p, failedBefore)
		if !due && f.isSpare() {
			room--
			due = room < 0
		}
		if due {
			err = errors.Join(err, f.Remove())
		}
		f.Close()
	}
	trash, _ := os.ReadDir(filepath.Join(s.dir, trashDir))
	for _, entry := range trash {
		err = errors.Join(err, removeAll(filepath.Join(s.dir, trashDir, entry.Name())))
	}
	return again, err
}

// isDue reports whether no work can come back to the folder.
func (f *Folder) isDue(p *project.Project, failedBefore time.Time) bool {
	pruning := !failedBefore.IsZero()
	if f.Task == "" {
		return f.Run == "" || pruning && f.home.Modified(stateFile).Before(failedBefore)
	}
	r, err := task.RecordOf(p, f.Task)
	switch {
	case err != nil:
		return false
	case r == nil:
		return pruning // the project's file system may only be unmounted
	case r.EndedAs(task.Failed):
		return r.Run != f.Run || r.End.At.Before(failedBefore)
	case r.EndedAs(task.Cancelled) && f.Work == "" && !pruning:
		// An agent that we did not start cannot be ended. It learns of this at its next call, from there.
		worker, _ := p.Roles.Find(f.Worker)
		unaware, _ := queue.Ask(p, worker.Path, func(q *queue.Queue) (bool, error) {
			return q.Cancelled(f.Worker, f.Task), nil
		})
		return !unaware
	}
	return r.Run != f.Run || r.IsOver()
}
