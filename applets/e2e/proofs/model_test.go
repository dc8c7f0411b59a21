package proofs

import (
	"slices"
	"strings"
)

// A model is the protocol without files: what each role should be given next.
// taskmodel_test.go has the one for a chain.
type model struct {
	audit, report, batchAll, stale bool

	boxes map[string]*mailbox
}

type handoff struct {
	job, name, from string
	to              []string
	commit          bool
}

func (l handoff) priority() string { return l.name[:2] }

func (l handoff) id() string { return l.name[3:strings.Index(l.name, "_to_")] }

type mailbox struct {
	waiting, current, gaveUp []handoff
}

// An answer is a word that a helper prints, and the work that it shows.
type answer struct {
	word string
	work []handoff
}

func (m *model) settings() (lines []string) {
	for line, on := range map[string]bool{
		"audit on": m.audit, "done report": m.report, "batch all": m.batchAll, "stale 1ns": m.stale,
	} {
		if on {
			lines = append(lines, line)
		}
	}
	return lines
}

func (m *model) deliver(l handoff) {
	for _, role := range l.to {
		m.boxes[role].waiting = append(m.boxes[role].waiting, l)
	}
}

func (m *model) ready(role string) answer {
	b := m.boxes[role]
	if m.stale {
		b.waiting = append(b.waiting, b.current...)
		b.current = nil
	}
	if len(b.current) == 0 {
		if len(b.waiting) == 0 {
			return answer{word: "NO_TASK"}
		}
		slices.SortFunc(b.waiting, func(a, b handoff) int { return strings.Compare(a.name, b.name) })
		n := 1
		for takesBatches(role) && n < len(b.waiting) &&
			(m.batchAll || b.waiting[n].priority() == b.waiting[0].priority()) {
			n++
		}
		b.current, b.waiting = slices.Clone(b.waiting[:n]), b.waiting[n:]
	}
	if takesBatches(role) {
		return answer{"BATCH: ", b.current}
	}
	return answer{"TASK: ", b.current}
}

func (m *model) done(role string, fail bool) (a answer, completed []handoff) {
	b := m.boxes[role]
	switch {
	case len(b.current) == 0:
		return answer{word: "NO_CURRENT_"}, nil
	case fail:
		b.gaveUp = append(b.gaveUp, b.current...)
	}
	completed, b.current = b.current, nil
	return m.afterDone(role), completed
}

func (m *model) afterDone(role string) answer {
	if b := m.boxes[role]; m.report && len(b.current) == 0 && len(b.waiting) > 0 {
		return answer{word: "MAIL_WAITING"}
	}
	return m.ready(role)
}

// retry and cancel return how many copies they change.
func (m *model) retry(l handoff) (changed int) {
	for _, b := range m.boxes {
		taken := take(&b.gaveUp, l)
		b.waiting = append(b.waiting, taken...)
		changed += len(taken)
	}
	return changed
}

func (m *model) cancel(l handoff) (changed int) {
	for _, b := range m.boxes {
		changed += len(take(&b.waiting, l)) + len(take(&b.current, l)) + len(take(&b.gaveUp, l))
	}
	return changed
}

func take(from *[]handoff, l handoff) (taken []handoff) {
	if at := slices.IndexFunc(*from, func(other handoff) bool { return other.job == l.job }); at >= 0 {
		taken = append(taken, (*from)[at])
		*from = slices.Delete(*from, at, at+1)
	}
	return taken
}

func jobsOf(handoffs []handoff) (jobs []string) {
	for _, l := range handoffs {
		jobs = append(jobs, l.job)
	}
	return jobs
}
