package task

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/safedir"
)

// fromHistory makes records from the recipients' copies, for one task or for ""
// all. It is for mail that no desk has seen: from SwarmForge, from format 1, or
// from before there was a chain.
func fromHistory(m *mail, chain protocol.Chain, only string) ([]*Record, error) {
	hops, _, err := history.Hops(m.project, history.Query{Ref: only, Bodies: true})
	if err != nil {
		return nil, err
	}
	records := map[string]*Record{}
	for _, hop := range hops {
		m.see(hop)
		meaning := chain.MeaningOf(hop.Handoff)
		if hop.Stage == history.Queued || meaning == protocol.Side || !slices.Contains(chain.Roles, hop.Role) {
			continue
		}
		step := Step{ID: hop.Get(protocol.ID), At: hop.Since(protocol.CreatedAt), From: hop.Get(protocol.From),
			Action: protocol.Pass, To: []string{hop.Role}, Meaning: meaning,
			Commit: cmp.Or(hop.Get(protocol.Head), hop.Get(protocol.Commit))}
		if meaning != protocol.Final && slices.Contains(chain.Before(step.From), hop.Role) {
			step.Action, step.Meaning = protocol.Back, protocol.Rework
		}
		for _, name := range hop.Tasks() {
			if only == "" || name == only {
				records[name] = replay(records[name], name, step, hop.Handoff, m)
			}
		}
	}
	return slices.Collect(maps.Values(records)), nil
}

func replay(r *Record, name string, step Step, h *protocol.Handoff, m *mail) *Record {
	switch {
	case r != nil && r.Last().ID == step.ID:
		last := &r.Steps[len(r.Steps)-1]
		last.To = append(slices.Clip(last.To), step.To...)
		return r
	case r != nil && step.From != protocol.Operator:
		return r.withStep(step)
	case r != nil && m.isOpen(r.Last()):
		return r // a remark from the person
	}
	if step.From == protocol.Operator {
		step.Action = protocol.Start
	}
	return newRecord(name, h).withStep(step)
}

// newRecord begins the run that a handoff starts.
func newRecord(name string, h *protocol.Handoff) *Record {
	r := &Record{Name: name, Run: h.Get(protocol.ID), Priority: h.Priority()}
	if h.Get(protocol.From) == protocol.Operator {
		r.After = h.List(protocol.After)
		if h.Get(protocol.Type) == protocol.Note {
			r.Request = strings.TrimSuffix(strings.TrimPrefix(string(h.Body), protocol.Preamble), "\n")
		}
	}
	return r
}

// adopt gives the tasks in history their records, once. From then on, neither
// pruning nor a change of the chain alters what became of them.
func (d *Desk) adopt() error {
	if d.remote || d.Settings.Chain.Roles == nil || d.adopted() {
		return nil
	}
	rd := d.reader()
	rd.mail = readMail(d.project)
	records, err := fromHistory(rd.mail, d.Settings.Chain, "")
	if err != nil {
		return err
	}
	statuses, err := rd.judgeAll(records)
	if err != nil {
		return err
	}
	byFolder := map[string][]*Record{}
	for _, s := range statuses {
		s.End = s.end()
		dir := openDir
		if s.isOver() {
			dir = endedDir
		}
		byFolder[dir] = append(byFolder[dir], s.Record)
	}
	for _, dir := range []string{openDir, endedDir} {
		if err := d.addMissing(dir, byFolder[dir]); err != nil {
			return err
		}
	}
	return cmp.Or(d.root.Dir.Touch(adoptedFile), d.root.Dir.Sync(tasksDir))
}

// addMissing stores records durably, but for those of tasks that have one.
func (d *Desk) addMissing(dir string, records []*Record) error {
	if err := d.root.Dir.MakeDir(dir); err != nil {
		return err
	}
	err := safedir.Parallel(len(records), func(i int) error {
		if old, err := d.find(records[i].Name); old != nil || err != nil {
			return err
		}
		return d.write(path.Join(dir, fileName(records[i].Name)), records[i])
	})
	return cmp.Or(err, d.root.Dir.Sync(dir))
}
