package queue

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

const maxMemo = 256 << 20 // one may hold a copy of git's index

func memoFile(role, name string) string { return roleFile(role, path.Join("worktree", name)) }

// Remember durably stores something about a role's worktree, or for nil forgets it.
// Callers take turns.
func (q *Queue) Remember(role, name string, memo any) error {
	file := memoFile(role, name)
	if memo == nil {
		return q.Dir.Remove(file)
	}
	if err := q.Dir.ReplaceJSON(file, memo); err != nil {
		return err
	}
	return q.Dir.Sync(path.Dir(file))
}

// Recall reads what Remember stored. If there is nothing sound, memo stays as it is.
func (q *Queue) Recall(role, name string, memo any) error {
	data, _, err := q.Dir.Read(memoFile(role, name), maxMemo)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_ = json.Unmarshal(data, memo)
	return nil
}

// PutDownMemo names the memo of the unfinished work on a task, which was given to
// a role at those commits.
func PutDownMemo(task, run, head, base string) string { return protocol.Digest(task, run, head, base) }
