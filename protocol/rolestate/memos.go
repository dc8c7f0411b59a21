package rolestate

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"

	"swarmbox/protocol"
)

// BackupsDir has an empty file, named after the commit, for each backup that a
// helper could not put among the repository's shared refs.
const BackupsDir = "backups"

const memosDir = "worktree"

const maxMemo = 256 << 20 // one may hold a copy of git's index

// Remember durably stores something about a role's worktree, or for nil forgets it.
// Callers take turns.
func (f Files) Remember(name string, memo any) error {
	file := f.file(path.Join(memosDir, name))
	if memo == nil {
		return f.dir.Remove(file)
	}
	if err := f.dir.ReplaceJSON(file, memo); err != nil {
		return err
	}
	return f.dir.Sync(path.Dir(file))
}

// Recall reads what Remember stored. If there is nothing sound, memo stays as it is.
func (f Files) Recall(name string, memo any) error {
	data, _, err := f.dir.Read(f.file(path.Join(memosDir, name)), maxMemo)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = json.Unmarshal(data, memo)
	return nil
}

// PutDownMemo names the memo of the unfinished work on a task, which was given to
// a role at those commits.
func PutDownMemo(task, run, head, base string) string { return protocol.Digest(task, run, head, base) }
