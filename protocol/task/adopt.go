package task

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/safedir"
)

// fromHistory rebuilds records from the mail in the inboxes, for the task named only or, given
// "", for all. It is for mail that was never recorded: SwarmForge's, that of swarmbox 0.1.0,
// and any from before there was a chain.
func fromHistory(m *Mail, chain protocol.Chain, only string) ([]*Record, error) {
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

// replay adds one recipient's copy to the record, which is nil for a task's first.
func replay(r *Record, name string, step Step, h *protocol.Handoff, m *Mail) *Record {
	switch {
	case r != nil && r.Last().ID == step.ID:
		last := &r.Steps[len(r.Steps)-1]
		last.To = append(slices.Clip(last.To), step.To...)
		return r
	case r != nil && step.From != protocol.Operator:
		return r.WithStep(step)
	case r != nil && m.isOpen(r.Last()):
		return r // a remark from the person
	}
	if step.From == protocol.Operator {
		step.Action = protocol.Start
	}
	return NewRecord(name, h).WithStep(step)
}

// Adopt stores records for the tasks that are known only from their mail. It does so once.
// From then on, neither pruning nor a change of the chain alters what became of them.
func (st Store) Adopt(chain protocol.Chain) error {
	if chain.Roles == nil || st.adopted() {
		return nil
	}
	rd := st.Reader()
	rd.mail = ReadMail(st.project)
	records, err := fromHistory(rd.mail, chain, "")
	if err != nil {
		return err
	}
	statuses, err := rd.judgeAll(records)
	if err != nil {
		return err
	}
	byFolder := map[string][]*Record{}
	for _, s := range statuses {
		s.End = s.Ending()
		dir := openDir
		if s.IsOver() {
			dir = endedDir
		}
		byFolder[dir] = append(byFolder[dir], s.Record)
	}
	for _, dir := range []string{openDir, endedDir} {
		if err := st.addMissing(dir, byFolder[dir]); err != nil {
			return err
		}
	}
	return cmp.Or(st.root.Dir.Touch(adoptedFile), st.root.Dir.Sync(tasksDir))
}

// addMissing stores records durably, and skips the tasks that have one already.
func (st Store) addMissing(dir string, records []*Record) error {
	if err := st.root.Dir.MakeDir(dir); err != nil {
		return err
	}
	err := safedir.Parallel(len(records), func(i int) error {
		if old, err := st.Record(records[i].Name); old != nil || err != nil {
			return err
		}
		return st.root.Dir.ReplaceJSON(path.Join(dir, fileName(records[i].Name)), records[i])
	})
	return cmp.Or(err, st.root.Dir.Sync(dir))
}
