package queue

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"swarmbox/protocol"
)

// Counts are the numbers of files in inbox/completed that were not cancelled, by role. They are
// kept in a file with that folder's timestamp, so that status need not read history. When
// anything else has changed the folder, only a bounded part of it is counted.
type Counts struct {
	Done    map[string]int
	AtLeast bool // there is more than was counted
}

// recountEffort is how many names a recount may list; opening a file or a batch
// costs about as much as listing openCost of them.
const (
	recountEffort = 2000
	openCost      = 40
)

func (q *Queue) completedVersion() string {
	return strconv.FormatInt(q.Dir.Modified(CompletedDir).UnixNano(), 10)
}

// Counts returns the stored count if it is current, and otherwise a recount.
func (q *Queue) Counts() Counts {
	data, _, _ := q.Dir.Read(countsFile, MaxCopy)
	line, _, whole := strings.Cut(string(data), "\n")
	words := strings.Fields(line)
	if !whole || len(words) < 2 || words[0] != q.completedVersion() {
		return q.recount(recountEffort)
	}
	t := Counts{Done: map[string]int{}, AtLeast: words[1] == "true"}
	for words = words[2:]; len(words) >= 2; words = words[2:] {
		t.Done[words[0]], _ = strconv.Atoi(words[1])
	}
	return t
}

func (q *Queue) recount(effort int) Counts {
	t := Counts{Done: map[string]int{}}
	names, _ := q.Dir.ListSome(CompletedDir, effort+1)
	// Only a file's header says that it was cancelled, and reading many is beyond a small effort.
	readAll := len(names) <= effort/(2*openCost+1)
	for _, name := range names {
		effort--
		if effort < 0 {
			t.AtLeast = true
			break
		}
		if protocol.IsBatch(name) {
			effort -= openCost
		}
		files, _ := q.Files(CompletedDir, name)
		if len(files) == 0 {
			continue
		}
		if readAll {
			for item := range q.each("", slices.Values(files), IgnoreDamage) {
				if item != nil && item.Get(protocol.CancelledAt) == "" {
					t.Done[q.Owner(item.Handoff)]++
				}
			}
		} else if role := q.onlyRole(); role != "" {
			t.Done[role] += len(files)
		} else if item, err := q.Load(files[0]); err == nil {
			effort -= openCost
			t.Done[q.Owner(item.Handoff)] += len(files)
		}
	}
	return t
}

// RefreshCounts counts all of inbox/completed anew, after files were removed from it.
func (in *Inbox) RefreshCounts() { in.storeCounts(in.recount(math.MaxInt32)) }

// storeCounts may fail or be cut short: the next reader then recounts.
func (in *Inbox) storeCounts(t Counts) {
	line := fmt.Append(nil, in.completedVersion(), " ", t.AtLeast)
	for _, role := range in.Residents {
		line = fmt.Append(line, " ", role, " ", t.Done[role])
	}
	// In place, which spares the file system a new file for every task.
	if file, err := in.Dir.OpenFile(countsFile, os.O_WRONLY|os.O_CREATE); err == nil {
		_, _ = file.Write(append(line, '\n'))
		file.Close()
	}
}
