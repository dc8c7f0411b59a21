package desk

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/task"
)

// Send queues the person's drafts, and returns the files' paths. If any is
// refused, none is sent. For a task that is open, only a remark is allowed.
func (d *Desk) Send(drafts []*protocol.Draft, mayRemark bool) (paths []string, err error) {
	after := map[string][]string{}
	var names []string
	for _, draft := range drafts {
		if draft.After != nil && len(d.Settings.Chain.Among(draft.To)) == 0 {
			return nil, errors.New("only a task that goes down a `chain` can wait for others")
		}
		after[draft.Task] = draft.After
		if draft.Task != "" && d.Settings.Chain.Roles != nil {
			names = append(append(names, draft.Task), draft.After...)
		}
	}
	if names != nil {
		d.routeQueued(names)
	}
	rd := d.records.Reader()
	for _, draft := range drafts {
		if draft.Task == "" || d.Settings.Chain.Roles == nil {
			continue
		}
		s, err := rd.Status(draft.Task)
		switch {
		case err != nil:
			return nil, err
		case s == nil || s.State.Ended():
			draft.Action = protocol.Start
		case s.Unreadable() != nil:
			return nil, s.Unreadable()
		case mayRemark:
			draft.Action = protocol.Remark
		default:
			return nil, fmt.Errorf("task %s is still %s, so nothing was sent.\nCancel it first, choose another name, "+
				"or add a note with `--to ROLE --message TEXT`", protocol.Quote(s.Name), s.State)
		}
	}
	order, err := d.inOrder(drafts, after)
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was sent", err)
	}
	for _, draft := range order {
		path, err := d.post(draft)
		if err != nil {
			return paths, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// inOrder puts each draft after its prerequisites, so that none starts on an older
// run of one. It refuses an unknown prerequisite, and a circle.
func (d *Desk) inOrder(drafts []*protocol.Draft, after map[string][]string) (order []*protocol.Draft, err error) {
	sound := map[string]bool{}
	var visit func(name string, trail []string) error
	visit = func(name string, trail []string) error {
		if at := slices.Index(trail, name); at >= 0 {
			return fmt.Errorf("these tasks wait for each other: %s", strings.Join(append(trail[at:], name), " -> "))
		}
		if sound[name] {
			return nil
		}
		before, isNew := after[name]
		if !isNew {
			r, err := d.records.Record(name)
			if r == nil {
				return cmp.Or(err, noSuchPrerequisite(trail[len(trail)-1], name, after))
			}
			if r.Last().Parked == task.Prerequisites && !r.IsOver() {
				before = r.After
			}
		}
		for _, next := range before {
			if err := visit(next, append(trail, name)); err != nil {
				return err
			}
		}
		sound[name] = true
		if isNew {
			at := slices.IndexFunc(drafts, func(draft *protocol.Draft) bool { return draft.Task == name })
			order = append(order, drafts[at])
		}
		return nil
	}
	for _, draft := range drafts {
		if err := visit(draft.Task, nil); err != nil {
			return nil, err
		}
	}
	return order, nil
}

func noSuchPrerequisite(task, name string, sent map[string][]string) error {
	hint := ""
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(sent)), func(other string) bool { return other == task })
	if len(others) > 0 {
		hint = "; the nearest of the files is " + protocol.QuoteNearest(name, others)
	}
	return fmt.Errorf("%s comes after %s, which is no task%s", protocol.Quote(task), protocol.Quote(name), hint)
}
