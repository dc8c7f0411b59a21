package task

import (
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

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
		_, err := dir.ReadJSON(stallsFile, maxRecord, &stalls)
		return err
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

// TakeRetry reports whether RetryLanding has been called since it was last asked.
func TakeRetry(p *project.Project) (asked bool) {
	_ = inRoot(p, func(dir safedir.Dir) error { // or else the next call finds it
		there, err := dir.Exists(retryFile)
		asked = there && dir.Remove(retryFile) == nil
		return err
	})
	return asked
}
