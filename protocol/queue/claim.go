package queue

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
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
		return fmt.Sprintf("waiting up to %v to see whether the handoffd on %s still serves %s", silence, e.Rival.Host, e.Worktree)
	} else if e.Rival.Host == "" {
		return "another handoffd already serves " + e.Worktree
	}
	return fmt.Sprintf("another handoffd already serves %s (pid %d on %s)", e.Worktree, e.Rival.PID, e.Rival.Host)
}

// A Claim is one daemon's sole right to drain an outbox.
type Claim struct {
	Worktree string
	me       Heartbeat
	lock     *flock.Flock // nil while the claim is not held
	bell     io.Closer
	uncover  func()
	renewed  time.Time // by the wall clock, which alone runs while a machine sleeps

	rival        Heartbeat // the foreign heartbeat that is being watched
	watchedSince time.Time
}

// Held reports whether the daemon may drain the outbox.
func (c *Claim) Held() bool { return c.lock != nil }

// Overdue reports whether a rival may have had cause to take the outbox over.
func (c *Claim) Overdue() bool { return time.Since(c.renewed).Abs() > silence-BeatEvery }

// HasBell reports whether senders on this machine can ring.
func (c *Claim) HasBell() bool { return c.bell != nil }

// Take claims the outbox and listens to its doorbell. It never waits.
func (c *Claim) Take(p *Project, me Heartbeat, rung chan<- struct{}) error {
	q, err := p.Create(c.Worktree)
	if err != nil {
		return err
	}
	defer q.Close()
	beat, found := q.heartbeat()
	if found && beat.Host != me.Host && !isHeld(q.abs(claimFile)) {
		if err := c.outwait(q, beat); err != nil {
			return err
		}
	}
	if c.lock, err = q.hold(claimFile); err != nil {
		c.lock = nil
		if errors.Is(err, ErrHeld) {
			return &RivalError{Worktree: c.Worktree, Rival: beat}
		}
		return err
	}
	c.me, c.watchedSince = me, time.Time{}
	// On a full disk, or in a queue with a broken folder, the lock still says
	// who serves it; the steps that need the rest will report the fault.
	_ = q.Furnish()
	if found || me.Daemon == WholeDaemon {
		_ = q.jot(heartbeatFile, c.record())
	} else if err := c.stake(q); err != nil {
		c.lock.Close()
		c.lock = nil
		return err
	}
	c.bell, _ = q.listen(doorbellFile, rung)
	c.cover(p)
	return nil
}

// stake writes a first heartbeat. Of two machines that start together and both
// find none, the file server lets only one create it.
func (c *Claim) stake(q *Queue) error {
	file, err := q.root.OpenFile(heartbeatFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		_, _ = file.Write(c.record()) // see Take
		file.Close()
		return nil
	} else if IsOutage(err) {
		return q.explain("create", heartbeatFile, err)
	}
	if info, err := q.root.Lstat(heartbeatFile); IsOutage(err) || err == nil && q.fresh(Heartbeat{at: info.ModTime()}) {
		return fmt.Errorf("another handoffd may be claiming %s just now", c.Worktree)
	}
	_ = q.jot(heartbeatFile, c.record()) // over a dead one's damaged file
	return nil
}

// cover beats for as long as the next Renew is late. On a slow mount, one round
// of deliveries can outlast the silence that a rival takes for death.
func (c *Claim) cover(p *Project) {
	const late = BeatEvery + BeatEvery/8
	worktree, record := c.Worktree, c.record()
	var renewed atomic.Bool
	var beat func()
	beat = func() {
		if renewed.Load() {
			return
		} else if q, err := p.Open(worktree); err == nil {
			q.beat(record)
			q.Close()
		}
		time.AfterFunc(late, beat)
	}
	// A timer and no goroutine, so that a daemon that is on time wakes for none of this.
	first := time.AfterFunc(late, beat)
	c.renewed, c.uncover = time.Now().Round(0), func() {
		renewed.Store(true)
		first.Stop()
	}
}

// outwait decides about another machine's heartbeat. Only watching it can prove
// it dead, since that needs no two clocks to agree.
func (c *Claim) outwait(q *Queue, beat Heartbeat) error {
	rival := &RivalError{Worktree: c.Worktree, Rival: beat, Remote: true}
	beating := !c.watchedSince.IsZero() && !beat.at.Equal(c.rival.at)
	if c.watchedSince.IsZero() || beating {
		c.rival, c.watchedSince = beat, time.Now()
	}
	switch {
	case beating || beat.Daemon != WholeDaemon && q.fresh(beat):
		return rival
	case time.Since(c.watchedSince) < silence:
		rival.Undecided = true
		return rival
	}
	return nil
}

func (c *Claim) record() []byte {
	data, _ := json.Marshal(c.me) // plain fields
	return append(data, '\n')
}

// Renew beats once and says why mail is stuck, if it is. It fails, and the claim
// is let go, if the queue was replaced or another machine has taken it over.
func (c *Claim) Renew(p *Project, blocked string) error {
	q, err := p.Open(c.Worktree)
	if err == nil {
		defer q.Close()
		if !stillAt(c.lock) {
			err = fmt.Errorf("%s was removed", c.lock.Path())
		} else if c.me.Blocked != blocked || !q.beat(c.record()) {
			if beat, ok := q.heartbeat(); ok && beat.Host != c.me.Host {
				err = &RivalError{Worktree: c.Worktree, Rival: beat, Remote: true}
			} else if !ok && c.Overdue() {
				err = errors.New("its heartbeat is gone, so another daemon may have served it meanwhile")
			} else {
				c.me.Blocked = blocked
				_ = q.jot(heartbeatFile, c.record()) // see Take
			}
		}
	}
	if err != nil {
		c.letGo()
		return err
	}
	c.uncover()
	c.cover(p)
	return nil
}

// beat rewrites the heartbeat with its own bytes, so that the file server stamps
// it. It writes nothing to a file that holds anything else.
func (q *Queue) beat(want []byte) bool {
	file, err := q.root.OpenFile(heartbeatFile, os.O_RDWR|syscall.O_NONBLOCK, 0)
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

// Says returns the blockage that the heartbeat reports.
func (c *Claim) Says() string { return c.me.Blocked }

// Release gives the outbox up, so that another daemon need not wait for it.
func (c *Claim) Release(p *Project) {
	if !c.Held() {
		return
	}
	if q, err := p.Open(c.Worktree); err == nil {
		if beat, _ := q.heartbeat(); beat.Host == c.me.Host && stillAt(c.lock) {
			_, _ = q.remove(heartbeatFile), q.remove(doorbellFile) // neither blocks a start here
		}
		q.Close()
	}
	c.letGo()
}

func (c *Claim) letGo() {
	if c.bell != nil {
		c.bell.Close()
	}
	c.uncover()
	c.lock.Close()
	c.lock, c.bell = nil, nil
}
