// Package wake tells an agent that it has mail, without ever answering a
// dialog, touching a person's draft or typing into a shell.
//
// It works from state, not from events: a wake-up is owed while the inbox says
// so (schedule.go), and is given when package pane finds the agent idle.
// Otherwise it is held, with a reason, and the pane is looked at again.
//
// Text and Enter are separate steps (submit.go), and Enter follows only a look
// that shows the text alone in the prompt. A daemon that dies between the two
// leaves just that, and the next one presses Enter.
package wake

import (
	"cmp"
	"context"
	"time"

	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
)

// A Role is one agent to wake, and the daemon's ways to learn and tell about it.
type Role struct {
	Name, Session, Agent string // from roles.tsv
	How                  protocol.WakeMode
	Remind               time.Duration // 0 for never

	LastTurn func() clients.Turn // nil if its client does not tell
	Socket   func() string       // tmux's socket now; "" if there is none
	Mail     func() (protocol.Mail, error)
	Report   func(protocol.WakeReport) // called on each change; the zero value clears
	Log      func(format string, args ...any)
}

const (
	// A hold is looked at again after a quarter of its age, within these
	// bounds: most end at once, and some last for hours.
	quickestLook = 5 * time.Millisecond
	slowestLook  = time.Second

	// recheck is how often mail is read while a helper should be taking it,
	// since nothing tells the daemon when that helper dies.
	recheck = 2 * time.Second

	// A client at work keeps its screen moving. A hold on a screen that has stood
	// still for frozenAfter may come of a misreading, so a person is told.
	frozenAfter = 2 * time.Minute
	// reminderLook is how often a held reminder's pane is looked at: often enough
	// that a spinner is not caught in the same place every time.
	reminderLook = 5 * time.Second
)

// A Waker wakes one role, on a goroutine of its own so that no slow pane delays
// another. While the role has no work it has no timer and starts no process.
type Waker struct {
	// Poke says that the inbox may have changed. Stop lets a wake-up that has begun be finished.
	process.Background
	role  Role
	agent agent

	schedule schedule
	outage   outage
	hold     hold
	heldAt   time.Time
	reported protocol.WakeReport
}

// An agent is whatever receives wake-ups: a pane, or a test's double.
type agent interface {
	// wake gives the wake-up, or says why not. It asks owed at the last moment,
	// since the agent may just have taken its mail unprompted.
	wake(ctx context.Context, a attempt, owed func() bool) (woken bool, why hold)
}

// An attempt is one try at waking.
type attempt struct {
	idleFor  time.Duration // how long the agent must have been idle
	arrivals int           // grows whenever mail comes
	moved    time.Time     // when work was last taken or finished
	working  bool          // work is in process
	reminds  bool          // it is about that work
}

// A hold is why a wake-up was not given.
type hold struct {
	reason  string
	ends    time.Duration // how soon it ends if nothing changes; 0 if unknown
	still   time.Duration // how long the screen has stood still; 0 if that means nothing
	routine bool          // not worth a report unless the screen is frozen
}

// Start begins waking the role, for mail that already waits too.
func Start(role Role) *Waker { return start(role, &paneAgent{role: role}) }

func start(role Role, a agent) *Waker {
	w := &Waker{role: role, agent: a, schedule: schedule{remind: role.Remind}}
	w.Begin(w.run)
	return w
}

func (w *Waker) run(ctx context.Context) {
	if w.role.How == protocol.WakeOff {
		return
	}
	for ctx.Err() == nil {
		var alarm <-chan time.Time
		at := w.step(ctx)
		// Nothing tells the daemon when a client meets an outage.
		soon := time.Now().Add(recheck)
		if w.role.LastTurn != nil && w.schedule.open() && (at.IsZero() || at.After(soon)) {
			at = soon
		}
		if !at.IsZero() {
			alarm = time.After(time.Until(at))
		}
		select {
		case <-ctx.Done():
		case <-w.Poked:
		case <-alarm:
		}
	}
}

// step does what is due, and returns when to step again; zero for not until poked.
func (w *Waker) step(ctx context.Context) time.Time {
	why, at, err := w.read()
	now := time.Now()
	switch {
	case err != nil:
		w.publish(hold{reason: "cannot read the inbox: " + err.Error()}, now)
		return now.Add(recheck)
	case w.sitOut(ctx):
		return now.Add(slowestLook)
	case why == nothing:
		return w.publish(hold{}, now)
	case w.schedule.mail.Listening:
		w.publish(hold{}, now)
		return now.Add(recheck)
	case now.Before(at):
		if changes := w.publish(hold{}, now); !changes.IsZero() && changes.Before(at) {
			return changes
		}
		return at
	}

	a := attempt{arrivals: w.schedule.arrivals, moved: w.schedule.moved, working: w.schedule.working()}
	if why == reminder {
		a.idleFor = w.role.Remind
		a.reminds = true
	}
	woken, held := w.agent.wake(ctx, a, func() bool {
		still, at, err := w.read()
		return err == nil && still == why && !at.After(time.Now()) && !w.schedule.mail.Listening
	})
	now = time.Now()
	switch {
	case woken && why == reminder:
		w.role.Log("reminded %s of its work in process", w.role.Name)
		w.schedule.woke(why, now)
	case woken:
		w.role.Log("woke %s", w.role.Name)
		w.schedule.woke(why, now)
	case ctx.Err() != nil, held.reason == "":
	case why == reminder:
		held.routine = true // the agent is most likely busy with its work
		w.publish(held, now)
		return now.Add(cmp.Or(held.ends, min(w.role.Remind, reminderLook)))
	default:
		w.publish(held, now)
		gap := min(max(now.Sub(w.heldAt)/4, quickestLook), slowestLook)
		if held.ends > 0 {
			gap = min(held.ends, slowestLook)
		}
		return now.Add(gap)
	}
	return now
}

func (w *Waker) read() (reason, time.Time, error) {
	mail, err := w.role.Mail()
	if err != nil {
		return nothing, time.Time{}, err
	}
	w.schedule.observe(mail, time.Now())
	why, at := w.schedule.next()
	return why, at, nil
}

// publish reports the hold and the unanswered wake-ups if they have changed,
// and returns when time alone will change them.
func (w *Waker) publish(h hold, now time.Time) (changes time.Time) {
	if h.reason != w.hold.reason {
		w.heldAt = now
	}
	w.hold = h
	report, changes := w.schedule.report(now)
	report.Outage = w.outage.Outage
	report.Frozen = min(h.still, now.Sub(w.heldAt)) >= frozenAfter
	if h.reason != "" && (!h.routine || report.Frozen) {
		report.Hold, report.Since = h.reason, w.heldAt
	}
	if report.Stuck && !w.reported.Stuck {
		w.role.Log("%s has answered none of %d wake-ups", w.role.Name, report.Tries)
	}
	if report != w.reported {
		w.reported = report
		w.role.Report(report)
	}
	return changes
}

// An outage is what a client in a pane has said of its model's service. Such a
// client stops in the middle of its work, and stays idle until it is woken.
type outage struct {
	protocol.Outage
	turn  time.Time // the end of the last turn that was taken in
	woken bool      // since then
}

// observe takes in how the last turn ended. moved is when work last did.
func (o *outage) observe(client string, turn clients.Turn, moved, now time.Time) {
	if o.woken && moved.After(o.Until) {
		o.Outage = protocol.Outage{}
	}
	if turn.Ended.IsZero() || turn.Ended.Equal(o.turn) {
		return
	}
	o.turn, o.woken = turn.Ended, false
	if turn.Outage == "" || !o.Lasts(now) {
		o.Outage = protocol.Outage{}
	}
	if turn.Outage != "" {
		o.Extend(protocol.WithLastWords(client+" met "+string(turn.Outage), turn.LastWords), turn.Reset, now)
	}
}

// sitOut takes the place of all other wake-ups from the start of an outage until the
// agent has been woken from it. It reports whether it did.
func (w *Waker) sitOut(ctx context.Context) bool {
	now := time.Now()
	if w.role.LastTurn == nil || !w.schedule.open() {
		return false
	}
	w.outage.observe(w.role.Agent, w.role.LastTurn(), w.schedule.moved, now)
	if w.outage.Cause == "" || w.outage.woken {
		return false
	}
	w.schedule.tries = 0 // the agent is not to blame for those that went unanswered
	var held hold
	if !now.Before(w.outage.Until) {
		a := attempt{working: w.schedule.working(), reminds: w.schedule.working()}
		w.outage.woken, held = w.agent.wake(ctx, a, func() bool { return true })
	}
	if w.outage.woken {
		w.role.Log("woke %s after: %s", w.role.Name, w.outage.Cause)
		w.schedule.woke(reminder, now)
	}
	held.routine = true // the client may be going on by itself
	w.publish(held, now)
	return true
}
