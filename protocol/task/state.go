package task

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/queue"
)

// A State is how a task stands.
type State string

const (
	Blocked   State = "blocked" // on a prerequisite
	Working   State = "working"
	Held      State = "held" // for the person
	Finished  State = "finished"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether nothing more happens unless the person retries the task
// or sends it again.
func (s State) Ended() bool { return s == Finished || s == Failed || s == Cancelled }

// A Status is a task's state, with where it is or why it stopped.
type Status struct {
	*Record
	State  State
	Role   string        // who has it, or had it last; "" while it waits to land, and once finished
	Worker int           // which of that role's workers has it; 0 if none does
	Stage  history.Stage // of the mail that Role has or had; "" if there is none
	Cause  string        // why it is blocked, held, failed or stuck
	Commit string        // its latest work, or for a landed task the commit on the branch
	Since  time.Time     // when it came to this
	// Stuck means that it waits behind a task that cannot finish by itself, or that
	// its files cannot be read.
	Stuck bool
	// Behind names the task, if any, that it is stuck behind.
	Behind string

	// Gone means that it has finished, and its commit has left the branch since. Only git can tell.
	Gone bool

	// doubtful means that it seems to have failed because a file was not found. That file
	// may only have been on the move.
	doubtful bool
}

// Judge is the one function that gives a task's state.
func Judge(r *Record, m *Mail) Status {
	last := r.Last()
	s := Status{Record: r, State: Working, Role: strings.Join(last.To, ","), Commit: last.Commit, Since: last.At}
	if item := m.Unrouted(r); item != nil {
		s.Role = protocol.RoleOf(item.Get(protocol.From))
		s.Stage = history.Queued
		s.Since = item.Since(protocol.CreatedAt)
		return s
	}
	// The stored end holds, unless it is a failure that `retry` may have undone. The retried
	// mail could even be completed by now, if no daemon is running, so the mail must decide.
	if r.IsOver() || r.End != nil && !r.End.CanRetry && !m.isOpen(last) {
		s.State = r.End.State
		s.Cause = r.End.Cause
		s.Commit = r.End.Commit
		s.Since = r.End.At
		if s.State == Finished {
			s.Role = ""
		}
		return s
	}
	switch {
	case last.Parked.IsHold():
		s.State = Held
		s.Role = r.Holder()
		s.Cause = holdText(r)
	case last.Parked == Prerequisites:
		s.State = Blocked
	case last.Parked == Landing:
		s.Role = ""
	default:
		s.judgeMail(m)
	}
	return s
}

// judgeMail takes the state from the copies of the last step's handoff. Where there are
// several, a failed one decides, or else the one that has come least far.
func (s *Status) judgeMail(m *Mail) {
	last := s.Last()
	order := []history.Stage{history.Undelivered, history.GaveUp, history.Queued, history.Waiting, history.Working,
		"", history.Cancelled, history.Completed}
	worst := sighting{stage: history.Completed}
	for _, role := range last.To {
		found, err := m.locate(last.ID, role)
		if err != nil {
			s.Role = role
			s.Cause = "its mail cannot be read: " + err.Error()
			s.Stuck = true
			return
		}
		if found.stage == history.Completed && !strings.HasPrefix(last.Commit, found.commit) {
			found = sighting{} // older mail, whose id the sender has used again
		}
		ahead := slices.Index(order, found.stage) - slices.Index(order, worst.stage)
		if ahead < 0 || ahead == 0 && found.at.After(worst.at) {
			worst = found
			s.Role = role
		}
	}
	s.Stage = worst.stage
	s.Worker = worst.worker
	if worst.stage.Open() {
		return
	}
	s.State = Failed
	s.Since = cmp.Or(worst.at, s.Since)
	switch {
	case worst.stage == history.GaveUp:
		s.Cause = s.Role + " gave up: " + worst.cause
	case worst.stage == history.Undelivered:
		s.Cause = "it was not delivered to " + s.Role + ": " + worst.cause
	case worst.stage == history.Cancelled:
		s.State = Cancelled
	case worst.stage == "":
		s.Cause = "its mail for " + s.Role + " has vanished"
		s.doubtful = true
	case last.Meaning != protocol.Final:
		s.Cause = "it ended with " + s.Role + ", which did not hand it on"
		s.doubtful = true
		if rejected := m.Rejected[s.Name]; len(rejected) > 0 {
			s.Cause = "the handoff of " + s.Role + " was refused: " + m.peek(rejected[0].Get(protocol.ID), "").cause
		}
	case len(s.Steps) > 1 && m.isOpen(s.Steps[len(s.Steps)-2]):
		// The last role may yet amend what it sent.
		s.State = Working
		s.Role = last.From
		s.Stage = history.Working
	default:
		s.State, s.Role = Finished, ""
	}
}

// AllMarks returns those that the task landed with, and `gone` if it is.
func (s Status) AllMarks() []Mark {
	if s.Gone {
		return append(slices.Clip(s.Marks), Mark(Gone))
	}
	return s.Marks
}

// holdText says what a held task needs from the person.
func holdText(r *Record) string {
	last := r.Last()
	text := last.Note
	switch last.Parked {
	case Question:
		text = last.Author() + " asks: " + text
	case Approval:
		text = fmt.Sprintf("the pass of %s, at %s, needs your approval: %s", last.Author(),
			protocol.Short(last.Commit), text)
	case Rounds:
		text = fmt.Sprintf("it has come back more often than `rounds` allows, now from %s: %s", last.Author(), text)
	}
	return strings.TrimSuffix(text, ": ")
}

// Ending returns what to store about a task that has ended, or nil if it has not.
func (s Status) Ending() *End {
	if !s.State.Ended() {
		return nil
	}
	canRetry := s.Stage == history.GaveUp || s.Stage == history.Undelivered
	return &End{State: s.State, At: s.Since, Commit: s.Commit, Cause: s.Cause, CanRetry: canRetry}
}

// IsStored reports whether the record's End agrees with this status.
func (s Status) IsStored() bool {
	if s.End == nil {
		return !s.State.Ended()
	}
	return s.End.State == s.State && s.End.Cause == s.Cause
}

// Unreadable returns why the task's state is not known, or nil.
func (s Status) Unreadable() error {
	if !s.Stuck || s.Behind != "" {
		return nil
	}
	return fmt.Errorf("task %s is stuck: %s", protocol.Quote(s.Name), s.Cause)
}

// Began returns when the task was sent.
func (s Status) Began() time.Time {
	if len(s.Steps) == 0 {
		return s.Since
	}
	return s.Steps[0].At
}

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
		case before.State == Finished, before.State == Cancelled && before.FollowUp:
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
