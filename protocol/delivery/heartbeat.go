package delivery

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/protocol"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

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
