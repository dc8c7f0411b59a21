package queue

import "swarmbox/protocol"

// InUse returns the ids of the handoffs whose files prune must keep: a delivery that may be
// retried, the forward of current work, or a send that was killed.
func (q *Queue) InUse() (ids []string, err error) {
	dirs := []string{OutboxDir, FailedDir, outboxTmpDir}
	for _, role := range q.Residents {
		dirs = append(dirs, RoleFile(role, ""))
	}
	for _, dir := range dirs {
		names, err := q.Dir.List(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			// Marks and receipts put their own words before the name, without underscores.
			if id := protocol.IDOf(name); id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}
