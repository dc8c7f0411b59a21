package queue

import (
	"cmp"
	"slices"
	"strings"

	"swarmbox/protocol"
)

// Owner returns the role that a file in this inbox is for, or "" for none here.
func (q *Queue) Owner(h *protocol.Handoff) string {
	if len(q.Residents) == 1 {
		return q.Residents[0]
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
	if len(q.Residents) == 1 || err != nil {
		return map[string][]string{strings.Join(q.Residents, ""): names}, err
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
	names, err := q.withoutHeldBack(role, waiting[role])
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

// Backlog returns the names of the mail that waits in a worker's own queue, and
// whether it has work in process.
func (q *Queue) Backlog() (names []string, busy bool, err error) {
	names, err = q.Handoffs(NewDir)
	// Second, so that work that is being accepted is seen in one place or the other.
	current, errCurrent := q.Dir.ListSome(InProcessDir, 1)
	return names, len(current) > 0, cmp.Or(err, errCurrent)
}
