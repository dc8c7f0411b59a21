package desk

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/history"
	"swarmbox/protocol/task"
)

// An Order is a draft of the person's, and what Plan has decided about it.
type Order struct {
	protocol.Draft
	Source    string // the file or item that it is from, if it is named after one
	Again     bool   // it starts a new run of a task that has ended
	MayRemark bool   // if the task is open, it is a note on the side

	Refusal  error
	Skipped  task.State // of the task, if this was sent before
	Replaces bool       // a task that has not started

	old *task.Record
}

// Has reports whether a task has a record. It reads no mail, so it is quick however long the history.
func (d *Desk) Has(name string) bool {
	r, err := d.records.Record(name)
	return r != nil || err != nil // Plan reports the error
}

// Plan decides what becomes of each order, and sends nothing. It returns the orders with each
// after its prerequisites, so that none starts on an older run of one.
func (d *Desk) Plan(orders []*Order) ([]*Order, error) {
	var names []string
	for _, o := range orders {
		if o.After != nil && len(d.Settings.Chain.Among(o.To)) == 0 {
			return nil, errors.New("only a task that goes down a `chain` can wait for others")
		}
		if o.Task != "" {
			names = append(append(names, o.Task), o.After...)
		}
	}
	if names == nil || d.Settings.Chain.Roles == nil {
		return orders, nil
	}
	d.routeQueued(names)
	rd := d.records.Reader()
	for _, o := range orders {
		s, err := rd.Status(o.Task)
		if err != nil {
			return nil, err
		}
		o.Action = protocol.Start
		if s != nil {
			o.old = s.Record
			o.compare(s)
		}
		if o.Replaces && d.planned == nil {
			d.planned = task.ReadMail(d.project)
		}
	}
	return d.inOrder(orders), nil
}

// compare decides about an order whose name a task has already.
func (o *Order) compare(s *task.Status) {
	isFile, isSame := o.Source != "", hasRequest(s.Record, o.Text)
	canReplace := isFile && !hasStarted(s)
	// A prerequisite that is added, or ticked off, still matters to a task that waits.
	isReordered := canReplace && !s.State.Ended() && o.Refusal == nil && !slices.Equal(o.After, s.After)
	steer := "`swarmbox answer " + config.ShellWord(s.Name) + " TEXT`"
	switch {
	case isFile && isSame && !o.Again && !isReordered:
		o.Skipped, o.Refusal = s.State, nil
	case o.Refusal != nil:
	case s.Unreadable() != nil:
		o.Refusal = s.Unreadable()
	case canReplace:
		o.Replaces = !s.State.Ended()
	case s.State.Ended() && isFile && !o.Again:
		o.Refusal = fmt.Errorf("it has changed since it was sent, and its task is %s; "+
			"send it alone with --again, or follow up with %s", s.State, steer)
	case s.State.Ended():
	case o.MayRemark:
		o.Action = protocol.Remark
	default:
		o.Refusal = fmt.Errorf("task %s is still %s, so nothing was sent for it; correct it with %s, "+
			"or cancel it and send it with --again", protocol.Quote(s.Name), s.State, steer)
	}
}

// hasRequest reports whether a text is what a task was last sent with, or what an earlier run has carried out.
func hasRequest(r *task.Record, text string) bool {
	isLatest := true
	for _, run := range slices.Backward(append(slices.Clip(r.Earlier), *r)) {
		if (isLatest || run.EndedAs(task.Finished)) && strings.TrimSpace(run.Request) == strings.TrimSpace(text) {
			return true
		}
		isLatest = isLatest && run.FollowUp
	}
	return false
}

// hasStarted reports whether a role has taken a task, or the person has added words to it that a new run would lose.
func hasStarted(s *task.Status) bool {
	isWork := func(step task.Step) bool { return step.Action != protocol.Start && step.Action != protocol.Release }
	isUntaken := s.State == task.Blocked || s.State == task.Cancelled ||
		s.Stage == history.Queued || s.Stage == history.Waiting
	return !isUntaken || s.FollowUp || slices.ContainsFunc(s.Steps, isWork)
}

// inOrder sorts orders by their prerequisites. It refuses one that comes after an unknown task,
// after itself, or after one that is refused.
func (d *Desk) inOrder(orders []*Order) []*Order {
	byName := map[string]*Order{}
	for _, o := range orders {
		byName[o.Task] = o
	}
	place, onTrail := map[string]int{}, map[string]bool{}
	faults := map[string]error{} // what each task that was visited means for its dependants
	var visit func(name string, trail []string) error
	visit = func(name string, trail []string) error {
		if onTrail[name] {
			circle := append(trail[slices.Index(trail, name):], name)
			return fmt.Errorf("these tasks wait for each other: %s", strings.Join(circle, " -> "))
		}
		if _, visited := place[name]; visited {
			return faults[name]
		}
		o := byName[name]
		after, err := d.waitsFor(name, o)
		onTrail[name] = true
		for i := 0; i < len(after) && err == nil; i++ {
			err = visit(after[i], append(trail, name))
		}
		if o != nil && o.Skipped == "" {
			if o.Refusal = cmp.Or(o.Refusal, err); o.Refusal != nil {
				err = fmt.Errorf("it comes after %s, which is refused", protocol.Quote(name))
			}
		}
		onTrail[name], place[name], faults[name] = false, len(place), err
		return err
	}
	for _, o := range orders {
		_ = visit(o.Task, nil) // the order keeps its own refusal
	}
	slices.SortStableFunc(orders, func(a, b *Order) int { return place[a.Task] - place[b.Task] })
	return orders
}

// waitsFor returns the prerequisites that a task will have once its order, which may be nil, is sent.
func (d *Desk) waitsFor(name string, o *Order) ([]string, error) {
	if o != nil && o.Skipped == "" {
		return o.After, nil
	}
	r, err := d.records.Record(name)
	switch {
	case r == nil:
		return nil, cmp.Or(err, fmt.Errorf("it comes after %s, which is no task", protocol.Quote(name)))
	case r.Last().Parked == task.Prerequisites && !r.IsOver():
		return r.After, nil
	}
	return nil, nil
}

// Send queues an order that Plan has neither refused nor skipped, and returns the file's path.
func (d *Desk) Send(o *Order) (string, error) {
	if o.Replaces {
		// Routing the new start withdraws the old run's mail.
		o.old.End = &task.End{State: task.Cancelled, At: d.now(), Cause: task.Replaced}
		if err := d.save(o.old); err != nil {
			return "", err
		}
	}
	inChain := d.Settings.Chain.Among(o.To)
	if o.Action == protocol.Remark && d.Settings.Land != "" && len(inChain) > 0 {
		// As mail of its own, the note would get a run in a folder that is thrown away.
		text, err := protocol.CleanNote(o.Text)
		if err != nil {
			return "", fmt.Errorf("the note %w", err)
		}
		if err := d.Answer(o.Task, text); err != nil {
			return "", err
		}
		if o.To = slices.DeleteFunc(o.To, d.Settings.Chain.Has); len(o.To) == 0 {
			return d.posted, nil
		}
	}
	return d.post(&o.Draft)
}
