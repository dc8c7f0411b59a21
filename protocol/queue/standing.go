package queue

// HeldTasks returns the digests of the tasks that keep a role from other work.
func (q *Queue) HeldTasks(role string) ([]string, error) { return q.marks(role, heldMark) }

// HadWorker reports whether `work` has ever run for a role.
func (q *Queue) HadWorker(role string) bool {
	had, _ := q.Dir.Exists(roleFile(role, workerFile))
	return had
}
