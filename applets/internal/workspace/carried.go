package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// CarriedDir, in the root's queue, holds what is on its way out of the roles' former worktrees.
const CarriedDir = "carried"

// Carried is a task's unfinished work from such a worktree, which its first clone gets.
type Carried struct {
	checkout.Snapshot
	Staged []byte `json:"staged,omitempty"` // as `git ls-files --stage -z` lists it, if anything was
}

// CarriedFile names that work by its commits too, so that it never replaces later work.
func (s State) CarriedFile() string {
	return path.Join(CarriedDir, protocol.Digest(s.Task, s.Run, s.Given, s.Taken))
}

// saveWithCarried is Save for a clone that has just been made.
func (f *Folder) saveWithCarried(h history) error {
	file := queue.Path(f.store.root.Dir, f.CarriedFile())
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return f.Save()
	}
	var c Carried
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err == nil {
		err = f.reopen(h, c)
	}
	if err == nil {
		err = f.Save()
	}
	if err != nil {
		return fmt.Errorf("cannot bring back the work in %s: %w", file, err)
	}
	f.IsNew = false // so that it is not thrown away if `setup` fails
	return os.Remove(file)
}

// reopen makes uncommitted again what was, and lets an operation that was in progress go on.
func (f *Folder) reopen(h history, c Carried) error {
	// During a conflict, no commit can hold what is staged, so each file is asked for by its id.
	wanted := []string{c.Commit()}
	for entry := range strings.SplitSeq(string(c.Staged), "\x00") {
		if fields := strings.Fields(entry); len(fields) > 1 {
			wanted = append(wanted, fields[1])
		}
	}
	wanted, err := f.store.known(wanted...)
	if err != nil {
		return err
	}
	clone := gitcli.Repo{Dir: f.Dir}.WithoutHooks()
	transfer := gitcli.Transfer{From: f.store.root, To: clone, Wanted: wanted, Except: []string{h.tip}}
	if err := transfer.Run(); err != nil {
		return err
	}
	if err := f.bringLargeFiles([]string{c.Commit()}); err != nil {
		return err
	}
	steps := [][]string{{"checkout", "--force", "--detach", c.Commit(), "--"}, {"reset", c.Head, "--"}}
	if c.Staged != nil {
		steps = append(steps, []string{"read-tree", "--empty"}, []string{"update-index", "-z", "--index-info"},
			[]string{"status"}) // which notes the files' times in the index
	}
	for _, step := range steps {
		if _, err := clone.Run(string(c.Staged), step...); err != nil {
			return err
		}
	}
	// An agent could write these, so no git of ours comes after them.
	git, err := f.Git()
	if err != nil {
		return err
	}
	defer git.Close()
	for name, data := range c.State {
		err = errors.Join(err, git.WriteUnsynced(name, data))
	}
	return err
}
