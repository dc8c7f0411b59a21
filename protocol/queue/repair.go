package queue

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
)

// A Tangle is a state of an inbox that the helpers refuse or never serve, and
// the repair for it. No repair deletes a handoff.
type Tangle struct {
	Role    string // "" if it is no one role's
	Problem string
	Repair  string
	Since   time.Time
	mend    func(*Inbox) error
}

// Tangles lists what is wrong in a state of this queue.
func (q *Queue) Tangles(s *State, roles protocol.Roles) (tangles []Tangle) {
	setAside := func(problem, name string, cause error) {
		tangles = append(tangles, Tangle{Problem: fmt.Sprintf("%s: %s (%v)", problem, q.abs(name), cause), Repair: "move it to failed/",
			Since: q.modified(name), mend: func(in *Inbox) error { return in.setAside(in.damage(name, cause)) }})
	}
	for _, d := range s.Obstacles {
		setAside("a file in process is damaged", d.name, d.Cause)
	}
	stranger := errors.New("its recipient does not work in this worktree")
	for _, name := range s.Waiting[""] {
		setAside("mail waits for nobody", path.Join(newDir, name), stranger)
	}
	for _, w := range s.WorkOf("") {
		for _, item := range w.Items {
			setAside("work is in process for nobody", item.name, stranger)
		}
	}
	for _, name := range q.residents {
		role, _ := roles.Find(name)
		tangles = append(tangles, surplus(role, s.WorkOf(name))...)
	}
	return tangles
}

// surplus keeps the first piece of work that fits the role's mode.
func surplus(role protocol.Role, works []*Work) (tangles []Tangle) {
	fits := func(w *Work) bool { return w.Batch == (role.Mode == protocol.BatchMode) }
	kept := slices.IndexFunc(works, fits)
	for i, w := range works {
		problem := fmt.Sprintf("%s: more than one piece of work is in process, among them %s", protocol.AmbiguousTaskState, w.Name())
		if !fits(w) && w.Batch {
			problem = fmt.Sprintf("%s: %s is in process, and the role takes tasks", protocol.InProcessIsBatch, w.Name())
		} else if !fits(w) {
			problem = fmt.Sprintf("%s: %s is in process, and the role takes batches", protocol.InProcessIsSingle, w.Name())
		}
		if i != kept {
			tangles = append(tangles, Tangle{Role: role.Name, Problem: problem, Repair: "return it to inbox/new/",
				Since: w.Items[0].Modified, mend: func(in *Inbox) error {
					// The agent may have had this in mind, and must not complete the other for it.
					return errors.Join(in.touch(roleFile(role.Name, unseenMark)), in.Requeue(w))
				}})
		}
	}
	return tangles
}

// Untangle makes every repair, judging the inbox anew now that it is locked.
func (in *Inbox) Untangle(roles protocol.Roles) error {
	s, err := in.Inspect()
	if err != nil {
		return err
	}
	for _, tangle := range in.Tangles(s, roles) {
		if err := tangle.mend(in); err != nil {
			return err
		}
	}
	return nil
}

// CompleteForwarded completes a role's current work if it has been handed on. It
// accepts nothing: the next work must be shown to the agent, not to a person.
func (in *Inbox) CompleteForwarded(role string, now time.Time) error {
	w, err := in.Current(role)
	if w == nil || w.Forwarded == "" {
		return err
	}
	return in.Complete(w, Outcome{At: now})
}
