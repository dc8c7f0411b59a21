package queue

import (
	"slices"

	"swarmbox/protocol"
)

// onlyRole returns the first resident if all are workers of one role, and else "".
func (q *Queue) onlyRole() string {
	if len(q.Residents) == 0 || protocol.RoleOf(q.Residents[0]) != protocol.RoleOf(q.Residents[len(q.Residents)-1]) {
		return ""
	}
	return q.Residents[0]
}

// Owner returns the role that a file in this inbox is for, or "" for none here. Once
// one of the role's workers has accepted the file, it returns that worker.
func (q *Queue) Owner(h *protocol.Handoff) string {
	if role := q.onlyRole(); role != "" {
		if worker := h.Get(protocol.Worker); slices.Contains(q.Residents, worker) {
			return worker
		}
		return role
	}
	candidates := h.Recipients()
	if recipient := h.Get(protocol.Recipient); recipient != "" {
		candidates = []string{recipient}
	} else if len(candidates) == 0 {
		candidates = q.Residents
	}
	worksHere := func(role string) bool { return slices.Contains(q.Residents, role) }
	if at := slices.IndexFunc(candidates, worksHere); at >= 0 {
		return candidates[at]
	}
	return ""
}

// waiting returns the names in inbox/new by role, with "" for nobody's. Only a
// shared worktree's files have to be read for that.
func (q *Queue) waiting(damaged OnDamage) (map[string][]string, error) {
	names, err := q.Handoffs(NewDir)
	if role := q.onlyRole(); role != "" || err != nil {
		return map[string][]string{role: names}, err
	}
	byRole := map[string][]string{}
	for item, err := range q.each(NewDir, slices.Values(names), damaged) {
		if err != nil {
			return nil, err
		}
		role := q.Owner(item.Handoff)
		byRole[role] = append(byRole[role], item.Name())
	}
	return byRole, nil
}

// Mail returns the state of a role's inbox, without taking the lock.
func (q *Queue) Mail(role string) (protocol.Mail, error) {
	waiting, err := q.waiting(IgnoreDamage)
	if err != nil {
		return protocol.Mail{}, err
	}
	names, err := q.withoutHeldBack(role, waiting[protocol.RoleOf(role)])
	if err != nil {
		return protocol.Mail{}, err
	}
	mail := protocol.Mail{Waiting: names, Listening: q.Listening(role)}
	w, err := q.Current(role)
	if w != nil {
		mail.Current, mail.Unseen = w.Name(), w.Unseen
	}
	return mail, err
}

// withoutHeldBack leaves out the mail that waits behind a task that is held.
func (q *Queue) withoutHeldBack(role string, names []string) (free []string, err error) {
	held, err := q.marks(role, heldMark)
	if len(held) == 0 {
		return names, err
	}
	for item, err := range q.each(NewDir, slices.Values(names), IgnoreDamage) {
		if err != nil {
			return nil, err
		}
		if mayTake(item, held) {
			free = append(free, item.Name())
		}
	}
	return free, nil
}
