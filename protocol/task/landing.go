package task

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A Change is what a task that waits to land would put on the branch: Base to Head.
type Change struct {
	Name, Run  string
	Base, Head string // Base may be ""
	// What the person has approved for this very Head.
	MayTouchProtected, MayBeEmpty bool
}

// Trailers are the lines by which a task's commit is found on the branch. An agent writes only
// the commit's one-line subject, so it cannot forge two lines in a row.
func (c Change) Trailers() []string { return []string{"Task: " + c.Name, "Run: " + c.Run} }

// WaitsToLand reports whether the record, which may be nil, is parked for the lander.
func (r *Record) WaitsToLand() bool { return r != nil && r.End == nil && r.Last().Parked == Landing }

// Change returns what a task that waits to land would put on the branch.
func (r *Record) Change() Change {
	last := r.Last()
	c := Change{Name: r.Name, Run: r.Run, Base: last.Base, Head: last.Commit}
	for i, step := range r.Steps[1:] {
		if step.Action == protocol.Approve && step.Commit == c.Head {
			c.MayTouchProtected = c.MayTouchProtected || r.Steps[i].Parked == Protected
			c.MayBeEmpty = c.MayBeEmpty || r.Steps[i].Parked == Unchanged
		}
	}
	return c
}

// WaitingToLand returns the changes of the tasks that wait to land, the longest waiting first.
func WaitingToLand(p *project.Project) (changes []Change, err error) {
	records, err := read(p, (*Reader).openRecords)
	records = slices.DeleteFunc(records, func(r *Record) bool { return !r.WaitsToLand() })
	slices.SortFunc(records, func(a, b *Record) int {
		return cmp.Or(a.Last().At.Compare(b.Last().At), strings.Compare(a.Last().ID, b.Last().ID))
	})
	for _, r := range records {
		changes = append(changes, r.Change())
	}
	return changes, err
}

// WatchRecords watches what WaitingToLand reads.
func WatchRecords(p *project.Project) *safedir.Watch { return queue.Watch([]string{p.Root}, openDir) }

// A Check is one run of the project's check. It is zero where there was none.
type Check struct {
	Command string `json:"command"`
	Failure string `json:"failure,omitempty"` // how it ended, such as "exited 2"; "" if it passed
	Log     string `json:"log"`               // the file with its output
	Tail    string `json:"-"`                 // the end of that, if it failed
}

// A Verdict is what the lander made of a change.
type Verdict string

const (
	Landed         Verdict = "landed"          // as Commit, or with none if it changes nothing
	Conflicts      Verdict = "conflicts"       // in Files; the role must merge Commit, which is then the base
	FailsCheck     Verdict = "fails the check" // and the tip passes
	TouchesProtect Verdict = "changes protected files"
	ChangesNothing Verdict = "changes nothing"
)

// An Outcome ends a task's wait to land.
type Outcome struct {
	Change
	Verdict Verdict
	Commit  string
	Files   []string
	Check   Check
}

// ErrWithdrawn means that a task has stopped waiting to land.
var ErrWithdrawn = errors.New("the task no longer waits to land")

// A Stall is why tasks cannot land, through no fault of theirs.
type Stall struct {
	Tasks  []string  `json:"tasks"` // none, if it was the trial on the tip that failed
	Cause  string    `json:"cause"`
	Remedy string    `json:"remedy"`
	Since  time.Time `json:"since"`
}

const (
	stallsFile = "tasks/stalls.json"
	retryFile  = "tasks/stalls.retry" // stallsFile is renamed to this when the person asks for another try
)

// ReportStalls replaces what Stalls returns.
func ReportStalls(p *project.Project, stalls []Stall) error {
	return inRoot(p, func(dir safedir.Dir) error {
		if len(stalls) == 0 {
			return dir.Remove(stallsFile)
		}
		return dir.ReplaceJSON(stallsFile, stalls)
	})
}

// Stalls returns what the lander last reported.
func Stalls(p *project.Project) (stalls []Stall) {
	_ = inRoot(p, func(dir safedir.Dir) error { // most often there is no such file
		_, err := dir.ReadJSON(stallsFile, maxRecord, &stalls)
		return err
	})
	return stalls
}

// RetryLanding has the lander start afresh, and reports whether it was stalled.
func RetryLanding(p *project.Project) (stalled bool, err error) {
	err = queue.With(p, p.Root, func(q *queue.Queue) error { return q.Dir.Rename(stallsFile, retryFile) })
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// TakeRetry reports whether RetryLanding has been called since it was last asked.
func TakeRetry(p *project.Project) (asked bool) {
	_ = inRoot(p, func(dir safedir.Dir) error { // or else the next call finds it
		there, err := dir.Exists(retryFile)
		asked = there && dir.Remove(retryFile) == nil
		return err
	})
	return asked
}
