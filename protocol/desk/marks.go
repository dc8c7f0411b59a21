package desk

import "swarmbox/protocol/queue"

// markHeld sets or removes the mark that keeps a role from other work while its task is held.
// With only set to "", it does so for every role. Under `land` there are no marks, since tasks
// do not share a branch.
func (d *Desk) markHeld(task, only string, held bool) error {
	if d.Settings.Land != "" {
		return nil
	}
	for _, role := range d.project.Roles {
		if only != "" && role.Name != only {
			continue
		}
		q, err := queue.Open(d.project, role.Path)
		if err != nil {
			continue // it takes no work there either
		}
		err = q.MarkHeld(role.Name, task, held)
		q.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// freeSender removes the mark that a helper set because it expected its handoff to be held.
// That handoff was refused, so nothing else would remove it.
func (d *Desk) freeSender(name, sender string) error {
	r, err := d.records.Record(name)
	if err != nil || d.remote || r != nil && r.End == nil && r.Last().Parked.IsHold() {
		return err
	}
	return d.markHeld(name, sender, false)
}

// clearHeld tells every role that a task is not held.
func (d *Desk) clearHeld(name string) error { return d.markHeld(name, "", false) }
