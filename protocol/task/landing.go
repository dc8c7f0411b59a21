package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/review"
	"swarmbox/protocol/safedir"
)

// A Change is what a task that waits to land would put on the branch: Base to Head.
type Change struct {
	Name, Run  string
	Base, Head string // Base may be ""
	Start      string // its first base, if a conflict has moved that since
	Title      string // the subject that an agent gave it, or ""
	Mend       bool
	MayBeEmpty bool   // the person has approved that for this very Head
	approved   string // the holds for review that the person has approved, as JSON, which can be compared
}

// Approvals returns whether the person has approved a file that would land with some id: they were
// asked about it, and neither the task nor the file has changed since.
func (c Change) Approvals() func(file, id string) bool {
	var holds []Step
	_ = json.Unmarshal([]byte(c.approved), &holds) // there may be none
	return func(file, id string) bool {
		return slices.ContainsFunc(holds, func(hold Step) bool {
			seen, listed := hold.Reviewed[file]
			// A hold of format 2 lists no files.
			return listed && seen == id || hold.Commit == c.Head && (listed || hold.Reviewed == nil)
		})
	}
}

// Trailers are the lines by which a task's commit is found on the branch. Such lines are dropped
// from what agents wrote, so that none can be forged.
func (c Change) Trailers() []string { return []string{"Task: " + c.Name, "Run: " + c.Run} }

// WaitsToLand reports whether the record, which may be nil, is parked for the lander.
func (r *Record) WaitsToLand() bool { return r != nil && r.End == nil && r.Last().Parked == Landing }

// Change returns what a task that waits to land would put on the branch.
func (r *Record) Change() Change {
	last := r.Last()
	c := Change{Name: r.Name, Run: r.Run, Base: last.Base, Head: last.Commit, Mend: r.Mend}
	var approved []Step
	for i, step := range r.Steps[1:] {
		before := r.Steps[i]
		c.Title = cmp.Or(step.Title, c.Title)
		switch {
		case step.Action == protocol.Conflict:
			c.Start = cmp.Or(c.Start, before.Base)
		case step.Action != protocol.Approve:
		case before.Parked == Protected:
			approved = append(approved, before)
		case before.Parked == Unchanged && step.Commit == c.Head:
			c.MayBeEmpty = true
		}
	}
	holds, _ := json.Marshal(approved) // plain fields
	c.approved = string(holds)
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

// Mending returns the change of each task that has gone back for a conflict, and has stayed with the
// last role or the lander since. isStuck is asked about those that the role has.
func Mending(p *project.Project, isStuck func(name string) bool) (changes []Change) {
	records, _ := read(p, (*Reader).openRecords) // WaitingToLand reports a failure
	for _, r := range records {
		for i := len(r.Steps) - 1; i > 0 && r.End == nil; i-- {
			step := r.Steps[i]
			if step.Action == protocol.Conflict && (r.WaitsToLand() || !isStuck(r.Name)) {
				changes = append(changes, Change{Name: r.Name, Base: r.Steps[i-1].Base, Head: step.Commit})
			}
			if step.Parked != Landing && (step.Action != protocol.CheckFailed || step.Parked != "") {
				break
			}
		}
	}
	return changes
}

// WatchRecords watches what WaitingToLand and TakeRetry read.
func WatchRecords(p *project.Project) *safedir.Watch {
	return queue.Watch([]string{p.Root}, openDir, retryFile)
}

// A Check is one run of the project's check. It is zero where there was none.
type Check struct {
	Command string   `json:"command"`
	Failure string   `json:"failure,omitempty"` // how it ended, such as "exited 2"; "" if it passed
	Log     string   `json:"log"`               // the file with its output
	With    []string `json:"with,omitempty"`    // the other tasks that were checked in the same run
	Changed []string `json:"changed,omitempty"` // the tracked files that it changed
	Hung    bool     `json:"-"`                 // it was ended at its time limit
	Tail    string   `json:"-"`                 // the end of that, if it failed
}

// A Verdict is what the lander made of a change.
type Verdict string

const (
	Landed         Verdict = "landed"          // as Commit, or with none if it changes nothing
	Conflicts      Verdict = "conflicts"       // in Files; the role must merge Commit, which is then the base
	FailsCheck     Verdict = "fails the check" // and the tip passes
	NeedsReview    Verdict = "needs review"    // for Causes
	ChangesNothing Verdict = "changes nothing"
	HasNoPlace     Verdict = "has no place" // under `branches`: its prerequisites conflict, in Files
)

// An Outcome ends a task's wait to land.
type Outcome struct {
	Change
	Verdict Verdict
	Commit  string
	Branch  string // under `branches`, the one that has Commit
	Files   []string
	Check   Check
	Marks   []Mark

	Causes   []review.Cause
	Reviewed map[string]string // the id of each of their files
}

// ErrWithdrawn means that a task has stopped waiting to land.
var ErrWithdrawn = errors.New("the task no longer waits to land")

// A Trial is what the check last said of the branch's tip.
type Trial struct {
	Settings string        `json:"settings"` // their CheckDigest; by any others it says nothing
	Tree     string        `json:"tree"`
	Check    Check         `json:"check"`
	Tail     string        `json:"tail,omitempty"`    // the Check's
	Longest  time.Duration `json:"longest,omitempty"` // of all the checks that have passed
}

// IsRed reports whether the tip fails. A task that began there would be work for nothing.
func (t Trial) IsRed() bool { return t.Check.Failure != "" }

const trialFile = "tasks/trial.json"

// LastTrial returns the zero Trial if there has been none with these settings.
func LastTrial(p *project.Project, settings config.Settings) (t Trial) {
	err := inRoot(p, func(dir safedir.Dir) error {
		_, err := dir.ReadJSON(trialFile, maxRecord, &t)
		return err
	})
	if err != nil || t.Settings != settings.CheckDigest() {
		return Trial{Settings: settings.CheckDigest()}
	}
	return t
}

// Store replaces what LastTrial returns. Without it, the tip is only checked once more.
func (t Trial) Store(p *project.Project) error {
	data, _ := json.Marshal(t) // plain fields
	return inRoot(p, func(dir safedir.Dir) error { return dir.ReplaceUnsynced(trialFile, data) })
}

// TrialPath is the file that changes when LastTrial does.
func TrialPath(p *project.Project) string { return queue.Path(p.Root, trialFile) }

// AskForTrial has the lander check the tip, which somebody has reason to doubt.
func AskForTrial(p *project.Project) error {
	return inRoot(p, func(dir safedir.Dir) error { return dir.Touch(retryFile) })
}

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
