package queue

import (
	"encoding/json"
	"time"

	"swarmbox/protocol"
)

// ReportBlocked tells status that only a person can let the role's work go on.
// An empty cause withdraws that, and so does completing the work.
func (q *Queue) ReportBlocked(role, cause string) error {
	if cause == "" {
		return q.Dir.Remove(roleFile(role, blockedFile))
	}
	return q.Dir.WriteUnsynced(roleFile(role, blockedFile), []byte(cause))
}

// Blocked returns the cause that ReportBlocked gave, and when.
func (q *Queue) Blocked(role string) (cause string, since time.Time) {
	data, info, err := q.Dir.Read(roleFile(role, blockedFile), MaxCopy)
	if err != nil {
		return "", time.Time{}
	}
	return string(data), info.ModTime()
}

// ReportWake stores the daemon's account of a role's wake-ups, for status.
func (q *Queue) ReportWake(role string, report protocol.WakeReport) error {
	if report == (protocol.WakeReport{}) {
		return q.Dir.Remove(roleFile(role, wakeFile))
	}
	data, _ := json.Marshal(report) // plain fields
	return q.Dir.WriteUnsynced(roleFile(role, wakeFile), data)
}

// WakeReport returns the daemon's account of a role's wake-ups.
func (q *Queue) WakeReport(role string) (report protocol.WakeReport) {
	_, _ = q.Dir.ReadJSON(roleFile(role, wakeFile), MaxCopy, &report) // none, or half written: nothing to report
	return report
}
