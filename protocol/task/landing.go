package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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

// Trailers are the lines by which a task's commit is known on the branch. They are
// two in a row, which no subject that an agent wrote can be.
func (c Change) Trailers() []string { return []string{"Task: " + c.Name, "Run: " + c.Run} }

func (r *Record) waitsToLand() bool { return r != nil && r.End == nil && r.Last().Parked == Landing }

func (r *Record) change() Change {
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

// WaitingToLand returns the changes that do, the one that has waited longest first.
func WaitingToLand(p *project.Project) (changes []Change, err error) {
	rd, err := newReader(p)
	if err != nil {
		return nil, err
	}
	defer rd.close()
	records, err := rd.openRecords()
	records = slices.DeleteFunc(records, func(r *Record) bool { return !r.waitsToLand() })
	slices.SortFunc(records, func(a, b *Record) int {
		return cmp.Or(a.Last().At.Compare(b.Last().At), strings.Compare(a.Last().ID, b.Last().ID))
	})
	for _, r := range records {
		changes = append(changes, r.change())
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

// Conclude records outcomes, unless one of them is ErrWithdrawn. It first calls move,
// if there is one, and records nothing if that fails. So a task can be cancelled for
// exactly as long as the branch has not moved.
func (d *Desk) Conclude(outcomes []Outcome, move func() error) error {
	if d.remote {
		return ErrWithdrawn
	}
	records := make([]*Record, len(outcomes))
	for i, outcome := range outcomes {
		r, err := d.find(outcome.Name)
		if err != nil {
			return err
		}
		if !r.waitsToLand() || r.change() != outcome.Change {
			return ErrWithdrawn
		}
		records[i] = r
	}
	if move != nil {
		if err := move(); err != nil {
			return err
		}
	}
	for i, outcome := range outcomes {
		if err := d.conclude(records[i], outcome); err != nil {
			return err
		}
	}
	return nil
}

func (d *Desk) conclude(r *Record, o Outcome) error {
	if o.Check.Command != "" {
		r.Check = &o.Check
	}
	switch o.Verdict {
	case Conflicts:
		if err := d.git().SetRef(r.BaseRef(), o.Commit); err != nil {
			return err
		}
		note := fmt.Sprintf("It conflicts with %s in:\n%s", d.Settings.Land, listFiles(o.Files))
		return d.follow(r, protocol.Draft{Action: protocol.Conflict, Note: note, Base: o.Commit})
	case FailsCheck:
		if err := d.save(r); err != nil {
			return err
		}
		note := fmt.Sprintf("With this work on %s, `%.500s` %s. Its output ends:\n%s",
			d.Settings.Land, o.Check.Command, o.Check.Failure, o.Check.Tail)
		note = fmt.Sprintf("%.*s", protocol.MaxNote, note)
		return d.follow(r, protocol.Draft{Action: protocol.CheckFailed, Note: note})
	case TouchesProtect:
		return d.hold(r, Protected, "it changes protected files:\n"+listFiles(o.Files))
	case ChangesNothing:
		return d.hold(r, Unchanged, "it changes nothing on "+d.Settings.Land)
	}
	if o.Check.Command == "" {
		r.Check = nil // an earlier one says nothing of what landed
	}
	r.End = &End{State: Finished, At: d.now(), Commit: o.Commit}
	return d.save(r)
}

// BaseRef is where the base that a conflict gave this run is kept.
func (r *Record) BaseRef() string { return r.Ref() + "-base" }

func (d *Desk) hold(r *Record, reason Reason, note string) error {
	step := r.Last()
	step.ID = ""
	step.At = d.now()
	step.From = protocol.Operator
	step.Action = protocol.Hold
	step.Parked = reason
	step.Note = note
	return d.save(r.withStep(step))
}

func listFiles(files []string) string {
	const most = 15
	var lines []string
	for _, file := range files[:min(len(files), most)] {
		lines = append(lines, fmt.Sprintf("%.200s", protocol.Printable(file)))
	}
	if len(files) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(files)-most))
	}
	return strings.Join(lines, "\n")
}

// noticeLanded finishes a task that is on the branch, though a crash kept that out of
// its record. It reports whether it did.
func (d *Desk) noticeLanded(r *Record) (bool, error) {
	if !r.waitsToLand() || d.remote {
		return false, nil
	}
	mover, err := d.git().NewMover()
	if err != nil {
		return false, err
	}
	c := r.change()
	commit, err := mover.Find(d.Settings.Land, c.Base, c.Trailers()...)
	if commit == "" || err != nil {
		return false, err
	}
	return true, d.conclude(r, Outcome{Change: c, Verdict: Landed, Commit: commit})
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
	retryFile  = "tasks/stalls.retry" // the same, once the person has asked for another try
)

// inRoot does nothing where the root has no queue yet.
func inRoot(p *project.Project, do func(safedir.Dir) error) error {
	rd, err := newReader(p)
	if err != nil || rd.root == nil {
		return err
	}
	defer rd.close()
	return do(rd.root.Dir)
}

// ReportStalls replaces what Stalls returns. It is not synced: a new lander looks again.
func ReportStalls(p *project.Project, stalls []Stall) error {
	return inRoot(p, func(dir safedir.Dir) error {
		if len(stalls) == 0 {
			return dir.Remove(stallsFile)
		}
		data, _ := json.Marshal(stalls) // plain fields
		if err := dir.WriteUnsynced(stallsFile+safedir.TmpExtension, data); err != nil {
			return err
		}
		return dir.Rename(stallsFile+safedir.TmpExtension, stallsFile)
	})
}

// Stalls returns what the lander last reported.
func Stalls(p *project.Project) (stalls []Stall) {
	_ = inRoot(p, func(dir safedir.Dir) error { // most often there is no such file
		data, _, err := dir.Read(stallsFile, maxRecord)
		return errors.Join(err, json.Unmarshal(data, &stalls))
	})
	return stalls
}

// RetryLanding has the lander start afresh, and reports whether it was stalled.
func RetryLanding(p *project.Project) (stalled bool, err error) {
	err = inRoot(p, func(dir safedir.Dir) error {
		err := dir.Rename(stallsFile, retryFile)
		stalled = err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return stalled, err
}

// TakeRetry reports, once, that RetryLanding was called.
func TakeRetry(p *project.Project) (asked bool) {
	_ = inRoot(p, func(dir safedir.Dir) error { // or else the next call finds it
		there, err := dir.Exists(retryFile)
		asked = there && dir.Remove(retryFile) == nil
		return err
	})
	return asked
}
