package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// A Folder is the place of one clone, with its lock held. The clone need not exist.
type Folder struct {
	Dir string // the top of the clone
	State

	// IsNew says that Ready has made the clone, and nothing has run in it. Trouble is then what it
	// lacks, such as a submodule, for which its commit may be to blame.
	IsNew   bool
	Trouble error

	store *Store
	home  safedir.Dir // the folder around Dir
	lock  *safedir.Lock

	filtersOff []string // git's options for that, once the clone has been made
}

// A State is what is known of a clone. It is written once the clone is whole, so it is
// zero for one that has to be made.
type State struct {
	Task  string `json:"task,omitempty"` // "" for a clone that is thrown away
	Run   string `json:"run"`
	Given string `json:"given,omitempty"` // the commit that its present role received, if any
	Base  string `json:"base"`            // where the branch stands in it
	Taken string `json:"taken"`           // its latest commit that the person's repository has

	// These are for the caller to keep, through Save.
	SetUp  string `json:"set_up,omitempty"` // the `setup` that has succeeded in it
	Worker string `json:"worker,omitempty"` // who has it, or had it last
	Work   string `json:"work,omitempty"`   // the piece of work that it is laid out for
}

const (
	lockFile  = ".lock"
	stateFile = ".state.json"
)

// OfTask waits for the folder of a task's run.
func (s *Store) OfTask(ctx context.Context, name, run string) (*Folder, error) {
	return s.await(ctx, folderName(name, name, run))
}

// Throwaway waits for the folder in which one owner, such as a worker, does what is no task.
func (s *Store) Throwaway(ctx context.Context, owner string) (*Folder, error) {
	return s.await(ctx, folderName(owner, owner))
}

func (s *Store) await(ctx context.Context, name string) (*Folder, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		f, err := s.tryLock(name)
		if !errors.Is(err, safedir.ErrHeld) || ctx.Err() != nil {
			return f, err
		}
		time.Sleep(pause)
	}
}

func (s *Store) tryLock(name string) (*Folder, error) {
	home, err := s.makeDir(foldersDir, name)
	if err != nil {
		return nil, err
	}
	lock, err := home.TryLock(lockFile)
	if err == nil && !lock.Intact() {
		lock.Close()
		err = fs.ErrNotExist
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = safedir.ErrHeld // by a process that has just deleted the folder
	}
	if err != nil {
		home.Close()
		return nil, err
	}
	// Some tools name what they build after the folder, so it has the project's name.
	f := &Folder{Dir: home.Path(filepath.Base(s.root.Dir)), store: s, home: home, lock: lock}
	_, err = home.ReadJSON(stateFile, protocol.MaxConfig, &f.State)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !safedir.IsDamage(err) {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close lets the next process have the folder.
func (f *Folder) Close() {
	f.lock.Close()
	f.home.Close()
}

// Save stores the State.
func (f *Folder) Save() error { return f.home.ReplaceJSON(stateFile, f.State) }

// Remove deletes the folder. It must still be closed.
func (f *Folder) Remove() error { return f.store.discard(f.home.Path(".")) }

// SandboxHome is the home of what runs in the clone. It lasts as long as the clone, since
// `setup` may install something there.
func (f *Folder) SandboxHome() string { return f.Dir + ".home" }

// History is the repository whose objects the clone borrows.
func (f *Folder) History() string { return f.store.historyOf(f.Base).Dir }

// A Want is what some work needs of a folder.
type Want struct {
	Task, Run string // without a Task, Run tells one piece of work from the next
	Head      string // the commit that the work begins at; "" for the branch's tip
	Base      string // where the task's change begins, if that is on record
	Also      string // a commit that the work is to merge, or the start of its id
}

func (s State) refs() (commit, base string) {
	r := task.Record{Name: s.Task, Run: s.Run}
	return r.Ref(), r.BaseRef()
}

// Ready gives the folder a clone for some work. It keeps the one that is there, with all that
// is uncommitted, unless that is broken, or behind the task's last commit.
func (f *Folder) Ready(w Want) error {
	h, err := f.store.updateHistory()
	if err != nil {
		return err
	}
	next := State{Task: w.Task, Run: w.Run, Given: w.Head}
	if next.Taken, next.Base, err = f.store.lastCommit(next); err != nil {
		return err
	}
	next.Base = cmp.Or(w.Base, next.Base)
	head, err := f.soundHead()
	if err != nil && !safedir.IsDamage(err) {
		return err
	}
	isOurs := err == nil && f.Run == w.Run
	isNewBase := w.Base != "" && w.Base != f.Base
	switch {
	case !isOurs, next.Taken != "" && next.Taken != f.Taken && next.Taken != head:
	case f.Given == w.Head && !isNewBase:
		return nil // the same work goes on, as after a question or a crash
	case isNewBase && project.Exists(filepath.Join(f.Dir, ".gitmodules")):
		// The submodules need the new base's commits, and only a git in the clone could get them.
	case head == w.Head:
		if err := f.handOver(h, head, cmp.Or(w.Base, f.Base)); !safedir.IsDamage(err) {
			return err
		}
	}
	return f.make(h, next, w.Also)
}

// lastCommit returns a task's latest commit that was taken in, and its base. Both are "" for
// a task that has none yet.
func (s *Store) lastCommit(of State) (commit, base string, err error) {
	if of.Task == "" {
		return of.Given, "", nil
	}
	ids, err := s.root.IDs(of.refs())
	if err != nil {
		return "", "", err
	}
	commit, base = cmp.Or(ids[0], of.Given), ids[1]
	if of.Given != "" && of.Given != commit {
		var contained bool
		if contained, err = s.root.Contains(commit, of.Given); !contained {
			commit = of.Given
		}
	}
	return commit, base, err
}

// handOver readies the clone for the next role, or for mending a conflict, which moves its branch.
func (f *Folder) handOver(h history, head, base string) error {
	if base != f.Base {
		if err := f.bringIn(h, base); err != nil {
			return err
		}
	}
	git, err := f.Git()
	if err != nil {
		return err
	}
	defer git.Close()
	// HEAD first, since the last agent may have left it on the branch.
	if err := git.Replace("HEAD", []byte(head+"\n")); err != nil {
		return err
	}
	// Not written in place, where git would take what a crash leaves for a broken ref.
	if err := git.Write("branch.tmp", []byte(base+"\n"), 0); err != nil {
		return err
	}
	if err := git.Rename("branch.tmp", "refs/heads/"+f.store.branch); err != nil {
		return f.Blame(err) // as when the agent has made a branch main/mine in place of main
	}
	f.Given, f.Taken, f.Base = head, head, base
	return f.Save()
}
