package delivery

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A RivalError means that an outbox seems to have a daemon already.
type RivalError struct {
	Worktree string
	Rival    Heartbeat
	Remote   bool
	// Undecided means that the rival has been silent so far: ask again.
	Undecided bool
}

func (e *RivalError) Error() string {
	if e.Undecided {
		return fmt.Sprintf("waiting up to %v to see whether the handoffd on %s still serves %s",
			expiry, e.Rival.Host, e.Worktree)
	}
	if e.Rival.Host == "" {
		return "another handoffd already serves " + e.Worktree
	}
	return fmt.Sprintf("another handoffd already serves %s (pid %d on %s)", e.Worktree, e.Rival.PID, e.Rival.Host)
}

// A Lease is one daemon's sole right to drain an outbox.
type Lease struct {
	Worktree      string
	me            Heartbeat
	lock          *safedir.Lock // nil while the lease is not held
	bell          io.Closer
	stopKeepAlive func()
	renewed       time.Time // by the wall clock, which alone runs while a machine sleeps

	rival        Heartbeat // the foreign heartbeat that is being watched
	watchedSince time.Time
}

// Held reports whether the daemon may drain the outbox.
func (l *Lease) Held() bool { return l.lock != nil }

// Overdue reports whether a rival may have had cause to take the outbox over.
func (l *Lease) Overdue() bool { return time.Since(l.renewed).Abs() > expiry-BeatEvery }

// HasBell reports whether senders on this machine can ring.
func (l *Lease) HasBell() bool { return l.bell != nil }

// Take leases the outbox and listens to its doorbell. It never waits.
func (l *Lease) Take(p *project.Project, me Heartbeat, rung chan<- struct{}) error {
	q, err := queue.Create(p, l.Worktree)
	if err != nil {
		return err
	}
	defer q.Close()
	beat, found := readHeartbeat(q)
	if found && beat.Host != me.Host && !safedir.IsHeld(q.Dir.Path(leaseFile)) {
		if err := l.waitForExpiry(q, beat); err != nil {
			return err
		}
	}
	if l.lock, err = q.Dir.TryLock(leaseFile); err != nil {
		if errors.Is(err, safedir.ErrHeld) {
			return &RivalError{Worktree: l.Worktree, Rival: beat}
		}
		return err
	}
	l.me = me
	l.watchedSince = time.Time{}
	// On a full disk, or in a queue with a broken folder, the lock still says
	// who serves it; the steps that need the rest will report the fault.
	_ = q.MakeDirs()
	if found || me.Daemon == WholeDaemon {
		_ = q.Dir.WriteUnsynced(heartbeatFile, l.record())
	} else if err := l.createHeartbeat(q); err != nil {
		l.lock.Close()
		l.lock = nil
		return err
	}
	l.bell, _ = q.Dir.Listen(queue.DaemonBell, rung)
	l.keepAlive(p)
	return nil
}

// createHeartbeat writes a first heartbeat. Of two machines that start together and both
// find none, the file server lets only one create it.
func (l *Lease) createHeartbeat(q *queue.Queue) error {
	file, err := q.Dir.OpenFile(heartbeatFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err == nil {
		_, _ = file.Write(l.record()) // see Take
		file.Close()
		return nil
	}
	if safedir.IsUnreachable(err) {
		return err
	}
	info, err := q.Dir.Stat(heartbeatFile)
	if safedir.IsUnreachable(err) || err == nil && isFresh(q, Heartbeat{at: info.ModTime()}) {
		return fmt.Errorf("another handoffd may be taking %s just now", l.Worktree)
	}
	_ = q.Dir.WriteUnsynced(heartbeatFile, l.record()) // over a dead one's damaged file
	return nil
}

// keepAlive writes heartbeats in the background when Renew is late, so that a
// slow delivery does not lose the lease.
func (l *Lease) keepAlive(p *project.Project) {
	const late = BeatEvery + BeatEvery/8
	worktree, record := l.Worktree, l.record()
	var renewed atomic.Bool
	var beat func()
	beat = func() {
		if renewed.Load() {
			return
		}
		if q, err := queue.Open(p, worktree); err == nil {
			rewriteHeartbeat(q, record)
			q.Close()
		}
		time.AfterFunc(late, beat)
	}
	// A timer costs a daemon that renews on time nothing.
	first := time.AfterFunc(late, beat)
	l.renewed = time.Now().Round(0)
	l.stopKeepAlive = func() {
		renewed.Store(true)
		first.Stop()
	}
}

// waitForExpiry decides about another machine's heartbeat. Only watching it can prove
// it dead, since that needs no two clocks to agree.
func (l *Lease) waitForExpiry(q *queue.Queue, beat Heartbeat) error {
	rival := &RivalError{Worktree: l.Worktree, Rival: beat, Remote: true}
	beating := !l.watchedSince.IsZero() && !beat.at.Equal(l.rival.at)
	if l.watchedSince.IsZero() || beating {
		l.rival, l.watchedSince = beat, time.Now()
	}
	switch {
	case beating || beat.Daemon != WholeDaemon && isFresh(q, beat):
		return rival
	case time.Since(l.watchedSince) < expiry:
		rival.Undecided = true
		return rival
	}
	return nil
}

func (l *Lease) record() []byte {
	data, _ := json.Marshal(l.me) // plain fields
	return append(data, '\n')
}

// Renew beats once and says why mail is stuck, if it is. It fails, and the lease
// is let go, if the queue was replaced or another machine has taken it over.
func (l *Lease) Renew(p *project.Project, blocked string) error {
	if err := queue.With(p, l.Worktree, func(q *queue.Queue) error { return l.beat(q, blocked) }); err != nil {
		l.drop()
		return err
	}
	l.stopKeepAlive()
	l.keepAlive(p)
	return nil
}

func (l *Lease) beat(q *queue.Queue, blocked string) error {
	if !l.lock.Intact() {
		return fmt.Errorf("%s was removed", q.Dir.Path(leaseFile))
	}
	host := Host() // a Mac's changes with its network
	if l.me.Blocked == blocked && l.me.Host == host && rewriteHeartbeat(q, l.record()) {
		return nil
	}
	beat, found := readHeartbeat(q)
	if found && beat.Host != l.me.Host {
		return &RivalError{Worktree: l.Worktree, Rival: beat, Remote: true}
	}
	if !found && l.Overdue() {
		return errors.New("its heartbeat is gone, so another daemon may have served it meanwhile")
	}
	l.me.Blocked = blocked
	l.me.Host = host
	_ = q.Dir.WriteUnsynced(heartbeatFile, l.record()) // see Take
	return nil
}

// rewriteHeartbeat rewrites the heartbeat with its own bytes, so that the file server stamps
// it. It writes nothing to a file that holds anything else.
func rewriteHeartbeat(q *queue.Queue, want []byte) bool {
	file, err := q.Dir.OpenFile(heartbeatFile, os.O_RDWR)
	if err != nil {
		return false
	}
	defer file.Close()
	got := make([]byte, len(want)+1)
	if n, _ := file.ReadAt(got, 0); string(got[:n]) != string(want) {
		return false
	}
	_, err = file.WriteAt(want, 0)
	return err == nil
}

// Blockage returns the blockage that the heartbeat reports.
func (l *Lease) Blockage() string { return l.me.Blocked }

// Release gives the outbox up, so that another daemon need not wait for it.
func (l *Lease) Release(p *project.Project) {
	if !l.Held() {
		return
	}
	if q, err := queue.Open(p, l.Worktree); err == nil {
		if beat, _ := readHeartbeat(q); beat.Host == l.me.Host && l.lock.Intact() {
			// If either stays, it blocks no start on this machine.
			_ = q.Dir.Remove(heartbeatFile)
			_ = q.Dir.Remove(queue.DaemonBell)
		}
		q.Close()
	}
	l.drop()
}

func (l *Lease) drop() {
	if l.bell != nil {
		l.bell.Close()
	}
	l.stopKeepAlive()
	l.lock.Close()
	l.lock, l.bell = nil, nil
}

const (
	// BeatEvery is how often a daemon renews its leases.
	BeatEvery = 4 * time.Second
	// A heartbeat that is watched for this long without a change is a dead one's.
	expiry = 10 * time.Second
	// A heartbeat looks fresh for this long to those who cannot stay and watch.
	freshFor = 15 * time.Second
)

const (
	leaseFile     = "handoffd.lock"
	heartbeatFile = "handoffd.json"
)

// A DaemonName tells apart the daemons of a swarm on several machines.
type DaemonName string

// WholeDaemon is the one that serves every role.
const WholeDaemon DaemonName = "handoffd"

// DaemonFor names the daemon of some roles, or of all for none.
func DaemonFor(roles []string) DaemonName {
	if len(roles) == 0 {
		return WholeDaemon
	}
	list := strings.Join(slices.Sorted(slices.Values(roles)), "_")
	if len(list) > 100 {
		list = protocol.Digest(list)
	}
	return WholeDaemon + "-" + DaemonName(list)
}

// A Heartbeat says which daemon serves an outbox. The lock beside it says so on
// one machine; the file's timestamp says so to the others.
type Heartbeat struct {
	Daemon  DaemonName `json:"daemon"`
	Host    string     `json:"host"`
	PID     int        `json:"pid"`
	Version string     `json:"version"`
	Blocked string     `json:"blocked,omitempty"` // why mail is stuck in this outbox

	at time.Time
}

// readHeartbeat returns the heartbeat in a queue, if there is a whole one.
func readHeartbeat(q *queue.Queue) (beat Heartbeat, ok bool) {
	info, err := q.Dir.ReadJSON(heartbeatFile, queue.MaxCopy, &beat)
	if err != nil {
		return Heartbeat{}, false
	}
	beat.at = info.ModTime()
	return beat, true
}

// A Service is the daemon of an outbox, as seen from this machine.
type Service struct {
	Heartbeat
	Alive  bool
	Remote bool // alive on another machine, where our locks mean nothing
}

// LastBeat returns when the daemon last gave a sign of life, if it left one.
func (beat Heartbeat) LastBeat() time.Time { return beat.at }

// Hung reports whether a daemon on this machine holds its lock and does nothing.
func (s Service) Hung(now time.Time) bool {
	return s.Alive && s.Daemon == WholeDaemon && s.Host == Host() && now.Sub(s.at) > freshFor
}

// ServiceOf finds out whether a daemon serves a worktree's outbox.
func ServiceOf(p *project.Project, worktree string) Service {
	q, err := queue.Open(p, worktree)
	if err != nil {
		return Service{}
	}
	defer q.Close()
	beat, ok := readHeartbeat(q)
	if safedir.IsHeld(q.Dir.Path(leaseFile)) {
		// Some network file systems do share their locks, but none its FIFOs. So a
		// daemon that hears its bell is here, whatever this machine was called before.
		remote := ok && beat.Daemon != WholeDaemon && beat.Host != Host() && !q.Dir.Ring(queue.DaemonBell)
		return Service{Heartbeat: beat, Alive: true, Remote: remote}
	}
	remote := ok && beat.Host != Host() && isFresh(q, beat)
	return Service{Heartbeat: beat, Alive: remote, Remote: remote}
}

// ChangeInbox runs a change under the helpers' own lock. It refuses a queue that
// is served from another machine, where that lock may mean nothing.
func ChangeInbox(p *project.Project, worktree string, change func(*queue.Inbox) error) error {
	if service := ServiceOf(p, worktree); service.Remote {
		return fmt.Errorf("the queue of %s is served from %s, and locks may not cross machines; run this there",
			worktree, service.Host)
	}
	return queue.With(p, worktree, func(q *queue.Queue) error {
		in, err := q.LockInbox()
		if err != nil {
			return err
		}
		defer in.Unlock()
		return change(in)
	})
}

// isFresh judges by the clock that stamped the heartbeat: the file server's.
func isFresh(q *queue.Queue, beat Heartbeat) bool { return serverTime(q).Sub(beat.at).Abs() < freshFor }

// serverTime reads the file server's clock from a file made for that. Where
// nothing can be written, ours has to do.
func serverTime(q *queue.Queue) time.Time {
	name := "outbox/tmp/clock." + protocol.Digest(Host(), strconv.Itoa(os.Getpid())) + safedir.TmpExtension
	_ = q.Dir.WriteUnsynced(name, nil) // the Stat tells
	info, err := q.Dir.Stat(name)
	if err != nil {
		return time.Now()
	}
	_ = q.Dir.Remove(name) // or else a later send sweeps it
	return info.ModTime()
}

// Host names this machine in heartbeats.
func Host() string {
	name, _ := os.Hostname()
	return name
}
