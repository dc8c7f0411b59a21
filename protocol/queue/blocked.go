package queue

import "time"

// ReportBlocked tells status that only a person can let the role's work go on.
// An empty cause withdraws that, and so does completing the work.
func (q *Queue) ReportBlocked(role, cause string) error {
	if cause == "" {
		return q.Dir.Remove(RoleFile(role, blockedFile))
	}
	return q.Dir.WriteUnsynced(RoleFile(role, blockedFile), []byte(cause))
}

// Blocked returns the cause that ReportBlocked gave, and when.
func (q *Queue) Blocked(role string) (cause string, since time.Time) {
	data, info, err := q.Dir.Read(RoleFile(role, blockedFile), MaxCopy)
	if err != nil {
		return "", time.Time{}
	}
	return string(data), info.ModTime()
}
