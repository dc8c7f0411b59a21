package queue

import (
	"slices"
	"strings"

	"swarmbox/protocol"
)

// owner returns the role that a file in this inbox is for, or "" for none here.
func (q *Queue) owner(h *protocol.Handoff) string {
	if len(q.residents) == 1 {
		return q.residents[0]
	}
	candidates := h.Recipients()
	if recipient := h.Get(protocol.Recipient); recipient != "" {
		candidates = []string{recipient}
	} else if len(candidates) == 0 {
		candidates = q.residents
	}
	if at := slices.IndexFunc(candidates, func(role string) bool { return slices.Contains(q.residents, role) }); at >= 0 {
		return candidates[at]
	}
	return ""
}

// waiting returns the names in inbox/new by role, with "" for nobody's. Only a
// shared worktree's files have to be read for that.
func (q *Queue) waiting(damaged func(*Damage) error) (map[string][]string, error) {
	names, err := q.handoffs(newDir)
	if len(q.residents) == 1 || err != nil {
		return map[string][]string{strings.Join(q.residents, ""): names}, err
	}
	byRole := map[string][]string{}
	for item, err := range q.each(newDir, slices.Values(names), damaged) {
		if err != nil {
			return nil, err
		}
		role := q.owner(item.Handoff)
		byRole[role] = append(byRole[role], item.Name())
	}
	return byRole, nil
}

// Mail returns the state of a role's inbox, without taking the lock.
func (q *Queue) Mail(role string) (protocol.Mail, error) {
	waiting, err := q.waiting(ignoreDamage)
	if err != nil {
		return protocol.Mail{}, err
	}
	// A lock is probed by its path, so first see that no link leads that out of the queue.
	inside, _ := q.exists(roleFile(role, listeningFile))
	mail := protocol.Mail{Waiting: waiting[role], Listening: inside && q.Listening(role)}
	w, err := q.Current(role)
	if w != nil {
		mail.Current, mail.Unseen = w.Name(), w.Unseen
	}
	return mail, err
}
