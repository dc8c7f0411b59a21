package task

import (
	"cmp"
	"fmt"
	"path"

	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/queue"
)

// explainHeldBack marks a task as stuck if its role can take no work until another task is
// released.
func (rd *Reader) explainHeldBack(s *Status) (err error) {
	if s.State != Working || s.Stage != history.Waiting || !s.Last().Meaning.Owes() {
		return nil
	}
	held, known := rd.heldAt[s.Role]
	if !known {
		if held, err = rd.heldTask(s.Role); err != nil {
			return err
		}
		rd.heldAt[s.Role] = held
	}
	if held != "" && held != s.Name {
		s.stickBehind(held, "it waits behind %s, which is held")
	}
	return nil
}

// heldTask returns the held task that keeps a role from other work, or "". It also returns ""
// if one of the role's marks is for a task that was answered, since the role is about to go
// on.
func (rd *Reader) heldTask(name string) (held string, err error) {
	role, _ := rd.project.Roles.Find(name)
	digests, err := queue.Ask(rd.project, role.Path, func(q *queue.Queue) ([]string, error) {
		return q.HeldTasks(name)
	})
	for _, digest := range digests {
		r, err := rd.load(path.Join(openDir, digest+extension), "")
		if r == nil || Judge(r, rd.mail).State != Held {
			return "", err
		}
		held = r.Name
	}
	return held, err
}

// explainBlocked sets the cause of a blocked task to the prerequisite that it waits for. If
// all have finished, the cause stays empty, which tells the desk to release it.
func (rd *Reader) explainBlocked(s *Status) error {
	if s.State != Blocked || s.Cause != "" {
		return nil
	}
	s.Cause = "-" // not empty, so that a circle of prerequisites cannot recurse for ever
	cause := ""
	for _, name := range s.After {
		before, err := rd.Status(name)
		switch {
		case err != nil:
			return err
		case before == nil:
			s.stickBehind(name, "it waits for %s, which is unknown")
			return nil
		case before.State == Finished:
			continue
		case before.State.Ended() || before.State == Held || before.Stuck:
			state := string(before.State)
			if before.State == Working {
				state = "stuck"
			}
			s.stickBehind(name, "it waits for %s, which is "+state)
			return nil
		}
		cause = cmp.Or(cause, "it waits for "+protocol.Quote(name))
	}
	s.Cause = cause
	return nil
}

// stickBehind marks a task as stuck behind another, whose name goes into the cause.
func (s *Status) stickBehind(other, cause string) {
	s.Stuck = true
	s.Behind = other
	s.Cause = fmt.Sprintf(cause, protocol.Quote(other))
}
