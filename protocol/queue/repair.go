package queue

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/safedir"
)

// A Repair mends a state of an inbox that the helpers refuse or never serve.
// No repair deletes a handoff.
type Repair struct {
	Role    string // "" if it is no one role's
	Problem string
	Action  string
	Since   time.Time
	mend    func(*Inbox) error
}

// Repairs lists what must be mended in a state of this queue.
func (q *Queue) Repairs(s *State, roles config.Roles) (repairs []Repair) {
	setAside := func(problem, name string, cause error) {
		repairs = append(repairs, Repair{
			Problem: fmt.Sprintf("%s: %s (%v)", problem, q.Dir.Path(name), cause),
			Action:  "move it to failed/",
			Since:   q.Dir.Modified(name),
			mend:    func(in *Inbox) error { return in.MoveAside(name, &safedir.Damage{Cause: cause}) },
		})
	}
	for _, file := range slices.Sorted(maps.Keys(s.damagedInProcess)) {
		setAside("a file in process is damaged", file, s.damagedInProcess[file].Cause)
	}
	notResident := errors.New("its recipient does not work in this worktree")
	for _, name := range s.Waiting[""] {
		setAside("mail waits for nobody", path.Join(NewDir, name), notResident)
	}
	for _, w := range s.WorkOf("") {
		for _, item := range w.Items {
			setAside("work is in process for nobody", item.File, notResident)
		}
	}
	for _, name := range q.Residents {
		role, _ := roles.Find(name)
		repairs = append(repairs, surplus(role, s.WorkOf(name))...)
	}
	return repairs
}

// surplus keeps the first piece of work that fits the role's mode.
func surplus(role config.Role, works []*Work) (repairs []Repair) {
	fits := func(w *Work) bool { return w.Batch == (role.Mode == config.BatchMode) }
	kept := slices.IndexFunc(works, fits)
	for i, w := range works {
		problem := fmt.Sprintf("%s: more than one piece of work is in process, among them %s",
			protocol.AmbiguousTaskState, w.Name())
		switch {
		case fits(w):
		case w.Batch:
			problem = fmt.Sprintf("%s: %s is in process, and the role takes tasks", protocol.InProcessIsBatch, w.Name())
		default:
			problem = fmt.Sprintf("%s: %s is in process, and the role takes batches",
				protocol.InProcessIsSingle, w.Name())
		}
		if i != kept {
			repairs = append(repairs, Repair{Role: role.Name, Problem: problem, Action: "return it to inbox/new/",
				Since: w.Items[0].Modified, mend: func(in *Inbox) error {
					// The agent may have had this in mind, and must not complete the other for it.
					return errors.Join(in.Dir.Touch(RoleFile(role.Name, unseenMark)), in.Requeue(w))
				}})
		}
	}
	return repairs
}

// RepairAll makes every repair, judging the inbox anew now that it is locked.
func (in *Inbox) RepairAll(roles config.Roles) error {
	s, err := in.Inspect()
	if err != nil {
		return err
	}
	for _, repair := range in.Repairs(s, roles) {
		if err := repair.mend(in); err != nil {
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
