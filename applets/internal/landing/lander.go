// Package landing puts finished tasks on the branch: it applies each one's change to
// the tip, runs the project's check on the result, and moves the branch there.
//
// It keeps no state that a promise rests on. Which tasks wait is the desk's to know,
// and whether one has landed is written in the branch's own commits.
package landing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"swarmbox/gitcli"
)

// A Task waits to land. Its change is Base to Head.
type Task struct {
	Name, Run  string
	Base, Head string // Base may be ""
	Approved   bool   // it lands even if it changes a protected file, or nothing
}

// A Verdict is what became of a task.
type Verdict int

const (
	Landed     Verdict = iota // as Commit, or with none if nothing changed
	Conflicted                // in Files; the role must merge Commit, which is then the base
	Red                       // it fails Check, and the tip passes
	Protected                 // it changes Files
	Unchanged
)

// An Outcome takes a task out of the lander's hands.
type Outcome struct {
	Task
	Verdict Verdict
	Commit  string
	Files   []string
	Check   Check // the run that decided, if there was one
}

// A Desk records outcomes. Unless each of their tasks still waits, it fails with
// ErrWithdrawn. It calls move first, if there is one, under the lock that keeps a
// task from being cancelled, and records nothing if that fails.
type Desk func(outcomes []Outcome, move func() error) error

// ErrWithdrawn means that a task has stopped waiting to land.
var ErrWithdrawn = errors.New("the task no longer waits to land")

// Settings are the published ones. A Lander lasts only as long as they do.
type Settings struct {
	Branch, Check, Setup string
	Protect              []string
	Timeout              time.Duration
}

// A Lander lands a project's tasks. It is for one goroutine.
type Lander struct {
	Settings
	desk    Desk
	repo    gitcli.Repo
	mover   *gitcli.Mover
	checker checker
	stalls  []*Stall
}

// New returns the lander of the project at root, once it has repaired what a crash left.
func New(root string, settings Settings, desk Desk) (*Lander, error) {
	if err := CheckGit(); err != nil {
		return nil, err
	}
	repo := gitcli.Repo{Dir: root}.WithoutHooks()
	mover, err := repo.NewMover()
	if err != nil {
		return nil, err
	}
	l := &Lander{Settings: settings, desk: desk, repo: repo, mover: mover, checker: newChecker(root, settings, mover)}
	return l, mover.Repair()
}

// CheckGit refuses a git that is too old to land with.
func CheckGit() error {
	version, err := gitcli.Version()
	if err == nil && !gitcli.CanApply(version) {
		err = fmt.Errorf("`land` needs git %s or newer, and this is %s", gitcli.OldestForApply, version)
	}
	return err
}

func (l *Lander) tip() (gitcli.Tip, error) {
	tip, err := l.repo.Tip(l.Branch)
	if errors.Is(err, gitcli.ErrMissing) {
		err = errNoBranch
	}
	return tip, err
}

// Land does what can be done now for the tasks that wait, the oldest first, and for
// the stalls. If it reports true, it should be called again at once.
func (l *Lander) Land(ctx context.Context, waiting []Task) (again bool) {
	tip, _ := l.tip() // if there is none, the round finds out why
	before := l.stalls
	l.stalls = nil
	r := &round{Lander: l, ctx: ctx, known: tip, before: before, red: map[string]bool{}}
	due := slices.Clone(waiting)
	for _, stall := range before {
		if stall.stands(tip, waiting) {
			due = slices.DeleteFunc(due, func(t Task) bool { return slices.Contains(stall.Tasks, t) })
			r.review(stall)
		}
	}
	r.land(due)
	return r.again
}

// Try runs the check on the tip, so that one which cannot work is known early.
func (l *Lander) Try(ctx context.Context) {
	r := &round{Lander: l, ctx: ctx}
	tip, err := r.tip()
	if err == nil {
		err = r.checkTip(tip)
	}
	r.stall(tip, nil, err)
}

// A round is one call of Land.
type round struct {
	*Lander
	ctx    context.Context
	known  gitcli.Tip      // the tip, unless something slow has happened since it was read
	before []*Stall        // those of the last round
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
func (r *round) land(tasks []Task) {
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
	check, err := r.checker.run(r.ctx, tip.Commit, c.commit, c.tree)
	switch {
	case err != nil:
		r.stall(tip, c.tasks(), err)
	case check.Failure == "":
		for i := range c.outcomes {
			c.outcomes[i].Check = check
		}
		r.move(c)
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

func (r *round) halve(c *candidate) {
	tasks := c.tasks()
	r.land(tasks[:len(tasks)/2])
	r.land(tasks[len(tasks)/2:])
}

func (r *round) blame(c *candidate, check Check) {
	task := c.outcomes[0].Task
	err := r.checkTip(c.tip)
	if err == nil {
		err = r.record([]Outcome{{Task: task, Verdict: Red, Check: check}}, nil)
	}
	r.stall(c.tip, c.tasks(), err)
}

// checkTip fails with a redTipError if the tip does not pass.
func (r *round) checkTip(tip gitcli.Tip) error {
	for _, stall := range r.stalls {
		if red, ok := errors.AsType[*redTipError](stall.err); ok && stall.tip.Tree == tip.Tree && len(stall.Tasks) > 0 {
			return red
		}
	}
	check, err := r.checker.run(r.ctx, tip.Commit, tip.Commit, tip.Tree)
	if err == nil && check.Failure != "" {
		return &redTipError{check}
	}
	return err
}

// move is the only way in which the branch moves.
func (r *round) move(c *candidate) {
	r.known = gitcli.Tip{}
	moved := false
	err := r.record(c.outcomes, func() error {
		if r.checker.isAgents(c.tip.Checkout) {
			return errAgentHasBranch
		}
		err := r.mover.Move(r.Branch, c.tip, c.commit)
		moved = err == nil
		return err
	})
	if moved && c.tip.Checkout != "" {
		// One that cannot follow stays behind as after `git pull`, and `git status` shows it.
		_ = gitcli.Repo{Dir: c.tip.Checkout}.WithoutHooks().UpdateSubmodulesSince(c.tip.Commit)
	}
	if _, ok := errors.AsType[*gitcli.InTheWayError](err); ok && len(c.outcomes) > 1 {
		r.halve(c) // the person's file may be in the way of only one
		return
	}
	if stall := r.stall(c.tip, c.tasks(), err); stall != nil && clearsByItself(err) {
		stall.ready = c
	}
}

func (r *round) record(outcomes []Outcome, move func() error) error {
	err := r.desk(outcomes, move)
	if err == nil || errors.Is(err, ErrWithdrawn) || errors.Is(err, gitcli.ErrMoved) {
		r.again = true
		return nil
	}
	return err
}
