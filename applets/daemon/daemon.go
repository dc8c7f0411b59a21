// Package daemon is handoffd: it leases outboxes, has their mail delivered, and
// keeps a waker beside each role.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/desk"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

const (
	// The rescan finds mail that came without a ring. Where that is the usual
	// way, as across machines, it sets the latency.
	rescan      = time.Second
	quickRescan = 200 * time.Millisecond
)

// A daemon is the state of a running handoffd. Only its loop touches it.
type daemon struct {
	env      *cli.Env
	proj     *project.Project
	roles    []string // nil for all
	name     delivery.DaemonName
	log      *logger
	lock     *process.DaemonLock
	runtime  *safedir.Watch
	courier  *delivery.Courier
	served   []*outbox
	notify   *notifier
	wakers   wakers
	lander   *lander
	sweeper  sweeper
	rung     chan struct{}
	desk     *desk.Desk // open from the first handoff of a task until the end of the turn
	tasks    *safedir.Watch
	settings config.Settings // the last that could be read

	deskTaken bool      // someone else had it in this turn
	restUntil time.Time // the open records are not read again before this
}

// Run is handoffd.
func Run(env *cli.Env) error {
	d, err := fromArguments(env)
	if err != nil {
		return err
	}
	ctx, stop := cli.UntilStopped(process.RenewSignal)
	defer stop()
	// Whoever reads our stderr may go away, and the mail must not stop for that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	// The daemon waits on the disk, and mostly sleeps. A second processor would only
	// double the cost of each waking, and the usual 4 MB of garbage its size.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)
	ended := make(chan error, 1)
	go func() { ended <- d.run(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(process.StopTimeout):
		return errors.New("stopped while waiting for the file system; the next start finishes any delivery")
	}
}

// Stop is stop_handoff_daemon.sh.
func Stop(env *cli.Env) error {
	d, err := fromArguments(env)
	if err != nil {
		return err
	}
	stopped, err := process.StopDaemons(d.proj, d.roles)
	switch {
	case err != nil:
	case stopped == 0:
		env.Sayf("handoffd is not running.")
	default:
		env.Sayf("handoffd has stopped.")
	}
	return err
}

func (d *daemon) files() process.Daemon { return process.Daemon{Project: d.proj, Name: d.name} }

func fromArguments(env *cli.Env) (*daemon, error) {
	flags := env.Flags()
	list := flags.Roles()
	root, err := flags.Optional()
	if err != nil {
		return nil, err
	}
	d := &daemon{env: env, lander: &lander{}, rung: make(chan struct{}, 1)}
	if d.proj, err = env.WholeProject(root); err != nil {
		return nil, err
	}
	d.roles, err = d.proj.ParseShare(*list)
	d.name = delivery.DaemonFor(d.roles)
	return d, err
}

func (d *daemon) run(ctx context.Context) (err error) {
	settings, edited, err := project.ReadSettings(d.proj.Root, d.proj.Roles.Names())
	// With `land`, the settings decide what reaches the branch, and the root may be on any other.
	keepPublished := d.env.Getenv(process.RestartVariable) != "" || d.proj.Lands()
	if err == nil && edited.Land != "" {
		err = cli.Failf("`land` is new in %s.\n`swarmbox up` or `swarmbox prepare` applies it.", project.SettingsFile)
	}
	if err != nil && !keepPublished {
		return err
	}
	if err := d.proj.CheckCanLand(); err != nil && d.proj.Lands() {
		return err
	}
	d.lock, err = d.files().Lock()
	if errors.Is(err, safedir.ErrHeld) {
		return cli.Failf("handoffd is already running for %s.\n`stop_handoff_daemon.sh` stops it.", d.proj.Root)
	}
	if err != nil {
		return err
	}
	d.log = &logger{env: d.env, files: d.files(), complaints: map[string]string{}}
	d.courier = &delivery.Courier{Project: d.proj, Now: d.env.Now, Report: d.report, Route: d.route, Holds: d.holds}
	d.runtime = d.proj.WatchRuntime()
	d.tasks = task.Watch(d.proj)
	d.notify = startNotifier(d.log)
	defer d.shutDown()
	if err := d.leaseAll(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	if !keepPublished {
		d.publish(settings)
	}
	d.reload()
	d.log.complain("pid file", d.lock.Announce())
	d.log.printf("started: version %s, pid %d", d.env.Version, os.Getpid())
	d.loop(ctx)
	d.log.printf("stopped")
	return nil
}

func (d *daemon) shutDown() {
	d.lander.Stop()
	d.sweeper.Stop()
	d.wakers.stop()
	d.notify.Stop()
	for _, o := range d.served {
		o.Release(d.proj)
	}
	d.log.flush()
	d.lock.Release()
}

func (d *daemon) loop(ctx context.Context) {
	timer := time.NewTimer(0)
	var nextLook, nextBeat time.Time
	mustPause := func() bool { return len(d.rung) > 0 || ctx.Err() != nil || time.Now().After(nextLook) }
	for ctx.Err() == nil && !d.lock.StopAsked() {
		// Before every delivery, so that mail for a role just added is not refused.
		if d.runtime.Changed() {
			d.reload()
		}
		if now := time.Now(); !now.Before(nextLook) {
			// Before the leases, so that `down` finds any daemon that status shows.
			if !d.keepLock() {
				return
			}
			beat := !now.Before(nextBeat)
			if beat {
				// A little early, so that it falls on a rescan and costs no waking.
				nextBeat = now.Add(delivery.BeatEvery - quickRescan/2)
			}
			d.look(beat)
			nextLook = now.Add(d.interval())
		}
		more := d.courier.Deliver(mustPause)
		timer.Reset(time.Until(nextLook))
		d.tendLander()
		d.tendSweeper()
		d.syncTasks(more)
		d.reportBlockages()
		d.log.flush()
		if more && len(d.rung) == 0 {
			continue
		}
		select {
		case <-ctx.Done():
		case <-d.rung:
		case <-timer.C:
		}
	}
}

func (d *daemon) interval() time.Duration {
	if d.roles != nil || slices.ContainsFunc(d.served, func(o *outbox) bool { return o.Held() && !o.HasBell() }) {
		return quickRescan
	}
	return rescan
}

func (d *daemon) report(event delivery.Event) {
	switch {
	case event.Kind == delivery.Published:
		d.wakers.poke(event.Role)
		d.log.printf("%s %s to %s", event.Kind, event.Name, event.Role)
	case event.Err != nil:
		d.log.printf("%s %s: %v", event.Kind, event.Name, event.Err)
	default:
		d.log.printf("%s %s", event.Kind, event.Name)
	}
}

// openDesk takes the desk for the rest of this turn of the loop. Only the daemon
// with the operator's outbox may change the records.
func (d *daemon) openDesk() (err error) {
	switch {
	case d.desk != nil:
		return nil
	case d.deskTaken:
		return delivery.ErrUndecided // or later mail would pass what has had to wait
	}
	opener := desk.OtherDaemon
	if d.holds(d.proj.Root) {
		opener = desk.Daemon
	}
	d.desk, err = desk.Open(d.proj, opener, d.env.Now)
	d.deskTaken = errors.Is(err, safedir.ErrHeld)
	if d.deskTaken {
		return delivery.ErrUndecided // whoever has it rings when done
	}
	return err
}

func (d *daemon) route(h *protocol.Handoff) ([]delivery.Copy, error) {
	if h.Get(protocol.Task) == "" {
		return desk.PlainCopies(h), nil
	}
	if err := d.openDesk(); err != nil {
		return nil, err
	}
	return d.desk.Route(h)
}

// restPerHundred is the pause after reading that many open records. Read at every turn, a
// long backlog would leave the lander no time. The next rescan makes up for what is missed.
// Blocked ones are read only once, and a chain of them would wait for the pause at every link.
const restPerHundred = 100 * time.Millisecond

func (d *daemon) resting() bool { return time.Now().Before(d.restUntil) }

// syncTasks ends a turn of the loop. Unless mail is left to deliver, it brings the
// records up to date.
func (d *daemon) syncTasks(busy bool) {
	var ours *project.Project
	if d.settings.Chain.Roles != nil && d.holds(d.proj.Root) {
		ours = d.proj
	}
	d.notify.proj.Store(ours)
	if !busy && ours != nil && !d.resting() && d.tasks.Changed() {
		err := d.openDesk()
		if err == nil {
			var open []task.Status
			open, err = d.desk.Sync()
			open = slices.DeleteFunc(open, func(s task.Status) bool { return s.State == task.Blocked })
			d.restUntil = time.Now().Add(time.Duration(len(open)/100) * restPerHundred)
		}
		if err != nil {
			d.tasks = task.Watch(d.proj) // so that the next turn tries again
		}
		if err != delivery.ErrUndecided {
			d.log.complain("tasks", err)
		}
		d.notify.Poke()
		for _, role := range d.proj.Roles {
			d.wakers.poke(role.Name) // a task that was in the way may no longer be held
		}
	}
	d.deskTaken = false
	if d.desk != nil {
		d.desk.Close()
		d.desk = nil
	}
}

// A logger gathers lines, so that a burst of deliveries costs one write.
type logger struct {
	env   *cli.Env
	files process.Daemon

	mu         sync.Mutex
	lines      []byte
	complaints map[string]string // the last fault logged, by subject
}

// complain logs a fault once, however long it lasts.
func (l *logger) complain(subject string, err error) {
	l.mu.Lock()
	last := l.complaints[subject]
	l.complaints[subject] = fmt.Sprint(err)
	l.mu.Unlock()
	if err != nil && err.Error() != last {
		l.printf("%s: %v", subject, err)
	}
}

func (l *logger) printf(format string, args ...any) {
	l.mu.Lock()
	l.lines = fmt.Appendln(l.lines, protocol.Timestamp(l.env.Now()), protocol.Printable(fmt.Sprintf(format, args...)))
	full := len(l.lines) > 64<<10
	l.mu.Unlock()
	if full {
		l.flush()
	}
}

func (l *logger) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) == 0 {
		return
	}
	// A log that cannot be written must not stop the mail.
	_ = l.files.Log(l.lines)
	// For a person at a terminal and for a container's log. Any other stderr may be the
	// log itself, or a pipe that nobody empties.
	if cli.IsTerminal(l.env.Stderr) || os.Getpid() == 1 {
		_, _ = l.env.Stderr.Write(l.lines)
	}
	l.lines = nil
}
