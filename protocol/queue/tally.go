package queue

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
)

// A Tally counts the files in inbox/completed by role. It is kept in a file with
// that folder's timestamp, so that status need not read history. When anything
// else has changed the folder, only a bounded part of it is counted.
type Tally struct {
	Done    map[string]int
	AtLeast bool // there is more than was counted
}

// tallyEffort is how many names a recount may list; opening a file or a batch
// costs about as much as listing tallyOpen of them.
const (
	tallyEffort = 2000
	tallyOpen   = 40
)

func (q *Queue) completedVersion() string {
	info, err := q.root.Lstat(completedDir)
	if err != nil {
		return "none"
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 10)
}

// Tally returns the stored count if it is current, and otherwise a recount.
func (q *Queue) Tally() Tally {
	data, _, _ := q.read(tallyFile, maxCopy)
	line, _, whole := strings.Cut(string(data), "\n")
	words := strings.Fields(line)
	if !whole || len(words) < 2 || words[0] != q.completedVersion() {
		return q.recount(tallyEffort)
	}
	t := Tally{Done: map[string]int{}, AtLeast: words[1] == "true"}
	for words = words[2:]; len(words) >= 2; words = words[2:] {
		t.Done[words[0]], _ = strconv.Atoi(words[1])
	}
	return t
}

func (q *Queue) recount(effort int) Tally {
	t := Tally{Done: map[string]int{}}
	names, _ := q.listSome(completedDir, effort+1)
	for _, name := range names {
		if effort--; effort < 0 {
			t.AtLeast = true
			break
		}
		files := []string{path.Join(completedDir, name)}
		if isBatch(name) {
			effort -= tallyOpen
			batch := files[0]
			if files, _ = q.handoffs(batch); len(files) == 0 {
				continue
			}
			files[0] = path.Join(batch, files[0])
		} else if !isHandoff(name) {
			continue
		}
		if len(q.residents) == 1 {
			t.Done[q.residents[0]] += len(files)
		} else if item, err := q.load(files[0]); err == nil {
			effort -= tallyOpen
			t.Done[q.owner(item.Handoff)] += len(files)
		}
	}
	return t
}

// storeTally may fail or be cut short: the next reader then recounts.
func (in *Inbox) storeTally(t Tally) {
	line := fmt.Append(nil, in.completedVersion(), " ", t.AtLeast)
	for _, role := range in.residents {
		line = fmt.Append(line, " ", role, " ", t.Done[role])
	}
	// In place, which spares the file system a new file for every task.
	if file, err := in.root.OpenFile(tallyFile, os.O_WRONLY|os.O_CREATE, 0o666); err == nil {
		_, _ = file.Write(append(line, '\n'))
		file.Close()
	}
}
