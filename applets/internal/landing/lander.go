// Package landing puts finished tasks on the branch: it applies each one's change to
// the tip, runs the project's check on the result, and moves the branch there.
//
// It keeps no state that a promise rests on. Which tasks wait is the desk's to know,
// and whether one has landed is written in the branch's own commits.
package landing

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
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
	checker  *checker
	tried    bool   // the tip has had its trial
	flaked   bool   // a check has failed, and then passed on the same tree
	hooks    string // the folder that git's settings name for hooks
	stalls   []*stall

	// Mending, if set, returns the tasks that have the turn on their files.
	Mending      func() []task.Change
	mayBeMending bool
	waitsForTurn bool                // some task does
	files        map[string][]string // what each commit that waits changes
}

// SettingsOf picks out those that a Lander goes by.
func SettingsOf(s config.Settings) config.Settings {
	return config.Settings{
		Land: s.Land, Branches: s.Branches, Check: s.Check, Setup: s.Setup, Keep: s.Keep, Protect: s.Protect, Trust: s.Trust,
		CheckTimeout: s.CheckTimeout, Timeout: s.Timeout,
		Unconfined: s.Unconfined, OpenNetwork: s.OpenNetwork, Allow: s.Allow,
	}
}

// New returns a project's lander.
func New(proj *project.Project, settings config.Settings, desk Desk) *Lander {
	// An object that a power cut left empty would keep its name, and git would never write it again.
	repo := gitcli.Repo{Dir: proj.Root}.WithoutHooks().With("-c", "core.fsync=objects")
	return &Lander{Settings: settings, proj: proj, desk: desk, repo: repo, checker: newChecker(proj, settings, io.Discard),
		mayBeMending: true}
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
		if l.hooks, err = (gitcli.Repo{Dir: l.proj.Root}).Setting("core.hooksPath"); err != nil {
			return err
		}
		l.hooks = path.Clean(l.hooks)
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
	l.repaired, l.tried = false, false
	clear(l.checker.passed)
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
	if len(waiting) == 0 && !l.Stalled() && l.tried && l.repaired {
		return false
	}
	r := &round{Lander: l, ctx: ctx, before: l.stalls, failures: map[string]int{}, turns: map[string][]string{}}
	if !l.waitsForTurn {
		l.files = map[string][]string{}
	}
	l.stalls, l.waitsForTurn = nil, false
	err := l.start()
	if err == nil {
		r.known, err = l.tip()
	}
	tip := r.known
	if err != nil {
		r.stall(tip, waiting, err)
		return false
	}
	if l.checker.trial.IsRed() {
		l.checker.reload() // `up` may have found it mended
	}

	due := slices.Clone(waiting)
	for _, s := range r.before {
		switch {
		case s.stands(tip, waiting):
			r.resume(s)
		case s.isRedTip() && s.isAbout(tip, waiting) && r.stall(tip, s.changes, r.checkTip(tip)) != nil:
			// Its pause is over, and the tip still fails. The tasks have failed on it before.
		default:
			l.tried = l.tried && len(s.changes) > 0
			continue
		}
		due = slices.DeleteFunc(due, func(c task.Change) bool { return slices.Contains(s.changes, c) })
	}
	r.landAll(tip, due)
	// No task starts while the tip is red, so that verdict must not stand without a stall that renews it.
	isRedUnwatched := l.checker.trial.IsRed() && !slices.ContainsFunc(l.stalls, (*stall).isRedTip)
	if len(waiting) == 0 && !l.tried || isRedUnwatched && !r.again {
		if tip, err = l.tip(); err == nil {
			err = r.checkTip(tip)
		}
		r.stall(tip, nil, err)
		l.tried = ctx.Err() == nil
	}
	return r.again || ctx.Err() != nil
}

// maxGroup bounds how many tasks are checked together. Hundreds are all but sure to hold a
// red one, so they would be applied again at each halving, and a restart would lose all that.
const maxGroup = 16

// A round is one call of Work.
type round struct {
	*Lander
	ctx      context.Context
	known    gitcli.Tip          // the tip, unless something slow has happened since it was read
	before   []*stall            // those of the last round
	failures map[string]int      // of the check in this one, by tree
	turns    map[string][]string // by file, the tasks that have the turn on it
	hung     bool                // a group of tasks has outlasted the limit
	again    bool
}

func (r *round) freshTip() (gitcli.Tip, error) {
	tip := r.known
	r.known = gitcli.Tip{}
	if tip.Commit != "" {
		return tip, nil
	}
	return r.tip()
}

func (r *round) landAll(tip gitcli.Tip, due []task.Change) {
	if r.Branches != "" {
		for _, change := range due {
			r.landApart(change)
		}
		return
	}
	if len(due) > 0 {
		r.takeTurns(tip)
	}
	for group := range slices.Chunk(due, maxGroup) {
		r.land(group)
	}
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
	if len(c.outcomes) == 1 {
		r.landAlone(c)
		return
	}
	if r.failures[c.tree] > 0 {
		r.divide(c, 2)
		return
	}
	switch check, err := r.check(c); {
	case err != nil:
		r.stall(tip, c.tasks(), err)
	case check.Failure == "":
		r.pass(c, check)
	case check.Hung:
		r.hung = true
		r.divide(c, len(c.outcomes)) // each halving would cost the whole limit again
	default:
		r.divide(c, 2)
	}
}

func (r *round) divide(c *candidate, parts int) {
	for part := range slices.Chunk(c.tasks(), (len(c.outcomes)+parts-1)/parts) {
		r.land(part)
	}
}

// landAlone gives a task's check a second try, which is far cheaper than an agent's run. Once the
// check has shown that it is flaky, it gets a third.
func (r *round) landAlone(c *candidate) {
	tries := 2
	if r.flaked {
		tries++
	}
	for {
		check, err := r.check(c)
		switch {
		case err != nil:
			r.stall(c.tip, c.tasks(), err)
		case check.Failure == "":
			r.pass(c, check)
		case r.failures[c.tree] >= tries, check.Hung && (r.hung || r.failures[c.tree] > 1):
			r.blame(c, check)
		default:
			continue
		}
		return
	}
}

// check also fails a candidate whose check has changed files, as by mending a stale lockfile or
// the formatting. What passed would then not be what lands.
func (r *round) check(c *candidate) (task.Check, error) {
	r.report() // it may take long, and a stall that has cleared must not show meanwhile
	check, err := r.checker.run(r.ctx, c.tip.Commit, c.commit, c.tree)
	if err == nil && check.Failure == "" && len(check.Changed) > 0 {
		var usual task.Check
		usual, err = r.checker.tryTip(r.ctx, c.tip)
		isUsual := func(file string) bool { return usual.Failure != "" || slices.Contains(usual.Changed, file) }
		if files := slices.DeleteFunc(slices.Clone(check.Changed), isUsual); len(files) > 0 {
			check.Failure = "changed " + protocol.Printable(gitcli.NameSome(files)) + ", which must be committed as it leaves them"
			delete(r.checker.passed, c.tree)
		}
	}
	if err == nil && check.Failure != "" {
		// What passed earlier may have stopped working, as when a database is down.
		if len(r.failures) == 0 {
			clear(r.checker.passed)
		}
		r.failures[c.tree]++
	}
	return check, err
}

// blame sends a task back, if the tip passes or the task is there to mend it.
func (r *round) blame(c *candidate, check task.Check) {
	// An outage that begins after a pass of the tip then costs at most one task a return.
	defer clear(r.checker.passed)
	var err error
	if !c.outcomes[0].Mend {
		err = r.checkTip(c.tip)
	}
	if err == nil {
		err = r.record([]task.Outcome{{Change: c.outcomes[0].Change, Verdict: task.FailsCheck, Check: check}}, nil)
	}
	r.stall(c.tip, c.tasks(), err)
}

// checkTip fails with a redTipError if the tip does not pass. One failure serves all tasks until
// its stall's pause is over.
func (r *round) checkTip(tip gitcli.Tip) error {
	for _, s := range r.stalls {
		if s.isRedTip() && s.tip.Tree == tip.Tree {
			return s.err
		}
	}
	r.report()
	wasRed := r.checker.trial.IsRed() && r.checker.trial.Tree == tip.Tree
	check, err := r.checker.tryTip(r.ctx, tip)
	if err == nil && check.Failure != "" {
		return &redTipError{check}
	}
	r.flaked = r.flaked || wasRed && err == nil
	return err
}

func (r *round) pass(c *candidate, check task.Check) {
	isFlaky := r.failures[c.tree] > 0
	r.flaked = r.flaked || isFlaky
	for i := range c.outcomes {
		outcome := &c.outcomes[i]
		outcome.Check, outcome.Check.With = check, nil
		for _, other := range slices.Delete(c.tasks(), i, i+1) {
			outcome.Check.With = append(outcome.Check.With, other.Name)
		}
		if isFlaky {
			outcome.Marks = append(outcome.Marks, task.Flaky)
		}
	}
	r.move(c)
}

// move is the only way in which the branch moves.
func (r *round) move(c *candidate) {
	r.known = gitcli.Tip{}
	moved := false
	err := r.record(c.outcomes, func() error {
		if r.Branches != "" {
			return r.mover.Put(c.place.Branch, c.place.Was, c.commit, c.tip.Commit)
		}
		err := r.mover.Move(r.Land, c.tip, c.commit)
		moved = err == nil
		r.repaired = moved
		if moved {
			// Before the tasks are finished, so that those which come after them can start.
			_ = r.checker.noteTip(c.tree, c.outcomes[0].Check) // or else the tip is checked once more
		}
		return err
	})
	if moved && c.tip.Checkout != "" {
		// One that cannot follow stays behind as after `git pull`, and `git status` shows it.
		_ = gitcli.Repo{Dir: c.tip.Checkout}.WithoutHooks().UpdateSubmodulesSince(c.tip.Commit)
	}
	if _, ok := errors.AsType[*checkout.InTheWayError](err); ok && len(c.outcomes) > 1 {
		r.divide(c, 2) // the person's file may be in the way of only one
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
