// Package landing puts finished tasks on the branch: it applies each one's change to
// the tip, runs the project's check on the result, and moves the branch there.
//
// It keeps no state that a promise rests on. Which tasks wait is the desk's to know,
// and whether one has landed is written in the branch's own commits.
package landing

import (
	"context"
	"errors"
	"slices"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A Desk is where a Lander's results go.
type Desk interface {
	// Conclude is task.Desk's, with the desk opened for that long.
	Conclude(outcomes []task.Outcome, move func() error) error
	// Report replaces the stalls that were reported before.
	Report(stalls []task.Stall)
}

// A Lander lands a project's tasks, for as long as its roles and settings stay as they
// are. It is for one goroutine.
type Lander struct {
	config.Settings
	proj     *project.Project
	desk     Desk
	repo     gitcli.Repo
	mover    *checkout.Mover // nil until it has started
	repaired bool
	checker  checker
	stalls   []*stall
}

// SettingsOf picks out those that a Lander goes by.
func SettingsOf(s config.Settings) config.Settings {
	return config.Settings{
		Land: s.Land, Check: s.Check, Setup: s.Setup, Keep: s.Keep, Protect: s.Protect, Timeout: s.Timeout,
		Unconfined: s.Unconfined, OpenNetwork: s.OpenNetwork, Allow: s.Allow,
	}
}

// New returns a project's lander.
func New(proj *project.Project, settings config.Settings, desk Desk) *Lander {
	return &Lander{Settings: settings, proj: proj, desk: desk, repo: gitcli.Repo{Dir: proj.Root}.WithoutHooks()}
}

// start also repairs what a crash, or a move that failed, has left.
func (l *Lander) start() (err error) {
	if l.mover == nil {
		if err := gitcli.CheckCanApply(); err != nil {
			return err
		}
		if l.mover, err = checkout.NewMover(l.repo); err != nil {
			return err
		}
		l.checker = checker{Settings: l.Settings, proj: l.proj, passed: map[string]task.Check{}}
	}
	if !l.repaired {
		err = l.mover.Repair()
		l.repaired = err == nil
	}
	return err
}

// StartAfresh forgets every stall and verdict.
func (l *Lander) StartAfresh() {
	l.stalls = nil
	l.mover = nil
	l.repaired = false
}

func (l *Lander) tip() (gitcli.Tip, error) {
	tip, err := l.repo.Tip(l.Land)
	if errors.Is(err, gitcli.ErrMissing) {
		err = errNoBranch
	}
	return tip, err
}

// Work does what can be done now for the tasks that wait, and for the stalls. With
// nothing else to do it tries the check on the tip, once, so that one which cannot
// work is known early. If it reports true, it should be called again at once.
func (l *Lander) Work(ctx context.Context, waiting []task.Change) (again bool) {
	defer l.report()
	if len(waiting) == 0 && len(l.stalls) == 0 && l.checker.tried && l.repaired {
		return false
	}
	r := &round{Lander: l, ctx: ctx, before: l.stalls, red: map[string]bool{}}
	l.stalls = nil
	err := l.start()
	if err == nil {
		r.known, err = l.tip()
	}
	tip := r.known
	if err != nil {
		r.stall(tip, waiting, err)
		return false
	}
	due := slices.Clone(waiting)
	for _, s := range r.before {
		switch {
		case s.stands(tip, waiting):
			due = slices.DeleteFunc(due, func(c task.Change) bool { return slices.Contains(s.changes, c) })
			r.review(s)
		case len(s.changes) == 0:
			l.checker.tried = false
		}
	}
	for group := range slices.Chunk(due, maxGroup) {
		r.land(group)
	}
	if len(waiting) == 0 && !l.checker.tried {
		r.stall(tip, nil, r.checkTip(tip))
		l.checker.tried = ctx.Err() == nil
	}
	return r.again || ctx.Err() != nil
}

// maxGroup bounds how many tasks are checked together. Hundreds are all but sure to hold a
// red one, so they would be applied again at each halving, and a restart would lose all that.
const maxGroup = 16

// A round is one call of Work.
type round struct {
	*Lander
	ctx    context.Context
	known  gitcli.Tip      // the tip, unless something slow has happened since it was read
	before []*stall        // those of the last round
	red    map[string]bool // the trees that have failed in this one
	again  bool
}

func (r *round) freshTip() (gitcli.Tip, error) {
	tip := r.known
	r.known = gitcli.Tip{}
	if tip.Commit != "" {
		return tip, nil
	}
	return r.tip()
}

// land checks tasks together, and halves a group that fails until it has the culprit.
func (r *round) land(tasks []task.Change) {
	if len(tasks) == 0 || r.ctx.Err() != nil {
		return
	}
	tip, err := r.freshTip()
	if err != nil {
		r.stall(tip, tasks, err)
		return
	}
	c := r.build(tip, tasks)
	if len(c.outcomes) == 0 {
		return
	}
	alone := len(c.outcomes) == 1
	// A task is blamed only by a run of its own, which gives a flaky check a second try.
	if r.red[c.tree] && !alone {
		r.halve(c)
		return
	}
	check, err := r.check(tip, c.commit, c.tree)
	switch {
	case err != nil:
		r.stall(tip, c.tasks(), err)
	case check.Failure == "":
		r.pass(c, check)
	default:
		// What passed earlier may have stopped working, as when a database is down.
		if len(r.red) == 0 {
			clear(r.checker.passed)
		}
		r.red[c.tree] = true
		if alone {
			r.blame(c, check)
		} else {
			r.halve(c)
		}
	}
}

func (r *round) check(tip gitcli.Tip, commit, tree string) (task.Check, error) {
	r.report() // it may take long, and a stall that has cleared must not show meanwhile
	return r.checker.run(r.ctx, tip.Commit, commit, tree)
}

func (r *round) halve(c *candidate) {
	tasks := c.tasks()
	r.land(tasks[:len(tasks)/2])
	r.land(tasks[len(tasks)/2:])
}

// blame sends a task back, if the tip passes.
func (r *round) blame(c *candidate, check task.Check) {
	// An outage that begins after a pass of the tip then costs at most one task a return.
	defer clear(r.checker.passed)
	for _, s := range r.stalls {
		if s.isRedTip() && s.tip.Tree == c.tip.Tree && len(s.changes) > 0 {
			r.stall(c.tip, c.tasks(), s.err)
			return
		}
	}
	err := r.checkTip(c.tip)
	if err == nil {
		err = r.record([]task.Outcome{{Change: c.outcomes[0].Change, Verdict: task.FailsCheck, Check: check}}, nil)
	}
	r.stall(c.tip, c.tasks(), err)
}

// checkTip fails with a redTipError if the tip does not pass.
func (r *round) checkTip(tip gitcli.Tip) error {
	check, err := r.check(tip, tip.Commit, tip.Tree)
	if err == nil && check.Failure != "" {
		return &redTipError{check}
	}
	return err
}

func (r *round) pass(c *candidate, check task.Check) {
	for i := range c.outcomes {
		c.outcomes[i].Check = check
	}
	r.move(c)
}

// move is the only way in which the branch moves.
func (r *round) move(c *candidate) {
	r.known = gitcli.Tip{}
	moved := false
	err := r.record(c.outcomes, func() error {
		err := r.mover.Move(r.Land, c.tip, c.commit)
		moved = err == nil
		r.repaired = moved
		return err
	})
	if moved && c.tip.Checkout != "" {
		// One that cannot follow stays behind as after `git pull`, and `git status` shows it.
		_ = gitcli.Repo{Dir: c.tip.Checkout}.WithoutHooks().UpdateSubmodulesSince(c.tip.Commit)
	}
	if _, ok := errors.AsType[*checkout.InTheWayError](err); ok && len(c.outcomes) > 1 {
		r.halve(c) // the person's file may be in the way of only one
		return
	}
	if stall := r.stall(c.tip, c.tasks(), err); stall != nil && clearsByItself(err) {
		stall.ready = c
	}
}

func (r *round) record(outcomes []task.Outcome, move func() error) error {
	err := r.desk.Conclude(outcomes, move)
	if err == nil || errors.Is(err, task.ErrWithdrawn) || errors.Is(err, checkout.ErrMoved) {
		r.again = true
		return nil
	}
	return err
}
