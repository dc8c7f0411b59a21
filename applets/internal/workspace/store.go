// Package workspace keeps the git clones in which tasks are worked on and checked. They lie
// in the user's state folder, outside the project:
//
//	history-FORMAT/       a bare copy of the branch and the tags, whose objects all clones borrow
//	folders/NAME/PROJECT/ a clone; its lock and its State lie beside it, where no agent writes
//	kept/                 the folders that the setting `keep` names
//	trash/                what is being deleted
//
// A clone is a cache. The truth is the mail, and the commits that TakeIn has put in the
// person's repository, so whatever is lost or broken here is made again.
//
// Once anything else has run in a clone, its settings and hooks are an agent's. So from then
// on no git of ours opens it: its files are read directly, and its objects through the history.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// A Store is where one project has its clones on this machine.
type Store struct {
	root   gitcli.Repo // the person's repository
	branch string
	keep   []string
	dir    string
	layout gitcli.Layout // the root's, once it has been asked for
}

const (
	foldersDir = "folders"
	keptDir    = "kept"
	trashDir   = "trash"
)

// Open returns the store of a project whose settings have `land`. It is for one goroutine.
func Open(root string, settings config.Settings) (*Store, error) {
	state, err := project.StateDir(root)
	if err != nil {
		return nil, fmt.Errorf("there is no place for the tasks' folders: %w.\n"+
			"Set XDG_STATE_HOME to a folder of yours outside the project", err)
	}
	dir := filepath.Join(state, "projects", folderName(filepath.Base(root), root))
	repo := gitcli.Repo{Dir: root}.WithoutHooks()
	return &Store{root: repo, branch: settings.Land, keep: settings.Keep, dir: dir}, nil
}

// Dir is the folder that holds all of the store.
func (s *Store) Dir() string { return s.dir }

// folderName is a label that people can read and every tool can take, made distinct by a key.
func folderName(label string, key ...string) string {
	plain := strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '-'
	}, label)
	return fmt.Sprintf("%.24s-%.10s", plain, protocol.Digest(key...))
}

// makeDir opens a folder of the store, which only its user may enter.
func (s *Store) makeDir(name ...string) (safedir.Dir, error) {
	path := filepath.Join(s.dir, filepath.Join(name...))
	if err := os.MkdirAll(path, 0o700); err != nil {
		return safedir.Dir{}, err
	}
	return safedir.Open(path)
}

// commonDir is the git folder of the person's repository.
func (s *Store) commonDir() (dir string, err error) {
	if s.layout.Common == "" {
		s.layout, err = s.root.Layout()
	}
	return s.layout.Common, err
}

// discard takes a folder away in one step, and deletes it in the background. If this process
// ends first, Sweep finishes that.
func (s *Store) discard(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	trash, err := s.makeDir(trashDir)
	if err != nil {
		return err
	}
	defer trash.Close()
	to := trash.Path(fmt.Sprint(os.Getpid(), "-", time.Now().UnixNano()))
	if err := os.Rename(path, to); err != nil {
		return err
	}
	go removeAll(to)
	return nil
}

// removeAll also deletes read-only folders, such as those of Go's module cache.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // or else the removal says why
		}
		return nil
	})
	return os.RemoveAll(dir)
}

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
	settings, err := p.Settings(p.Root)
	room := len(slices.DeleteFunc(p.Roles.Names(), settings.IsRetired))
	for _, entry := range folders {
		if !entry.IsDir() {
			continue // such as Finder's .DS_Store
		}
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
