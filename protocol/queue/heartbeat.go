package queue

import (
	"encoding/json"
	"os"
	"path"
	"strconv"
	"time"
)

const (
	// BeatEvery is how often a daemon renews its claims.
	BeatEvery = 4 * time.Second
	// A heartbeat that is watched for this long without a change is a dead one's.
	silence = 10 * time.Second
	// A heartbeat looks fresh for this long to those who cannot stay and watch.
	freshFor = 15 * time.Second
)

// A Heartbeat says which daemon serves an outbox. The lock beside it says so on
// one machine; the file's timestamp says so to the others.
type Heartbeat struct {
	Daemon  Daemon `json:"daemon"`
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Version string `json:"version"`
	Blocked string `json:"blocked,omitempty"` // why mail is stuck in this outbox

	at time.Time
}

func (q *Queue) heartbeat() (beat Heartbeat, ok bool) {
	data, info, err := q.read(heartbeatFile, maxCopy)
	if err != nil || json.Unmarshal(data, &beat) != nil {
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

// Service finds out whether a daemon serves a queue's outbox.
func (p *Project) Service(q *Queue) Service {
	beat, ok := q.heartbeat()
	if isHeld(q.abs(claimFile)) {
		// Some network file systems do share their locks.
		return Service{beat, true, ok && beat.Daemon != WholeDaemon && beat.Host != Host()}
	}
	remote := ok && beat.Host != Host() && q.fresh(beat)
	return Service{beat, remote, remote}
}

// fresh judges by the clock that stamped the heartbeat: the file server's.
func (q *Queue) fresh(beat Heartbeat) bool { return q.now().Sub(beat.at).Abs() < freshFor }

// now reads the file server's clock from a file made for that. Where nothing can
// be written, ours has to do.
func (q *Queue) now() time.Time {
	now, name := time.Now(), path.Join(outboxTmpDir, "clock."+digest(Host(), strconv.Itoa(os.Getpid()))+tmpExtension)
	if file, err := q.create(name); err == nil {
		if info, err := file.Stat(); err == nil {
			now = info.ModTime()
		}
		_, _ = file.Close(), q.remove(name) // or else a later send sweeps it
	}
	return now
}

// Host names this machine in heartbeats.
func Host() string {
	name, _ := os.Hostname()
	return name
}
