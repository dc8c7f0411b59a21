package process

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// A DaemonLock is held by a running daemon, so that no second one takes its name.
type DaemonLock struct {
	daemon    Daemon
	dir       safedir.Dir // kept open, so that the stop file works in a project that is moved
	lock      *safedir.Lock
	announced bool
}

// Lock fails with safedir.ErrHeld if the daemon already runs on this machine.
func (d Daemon) Lock() (*DaemonLock, error) {
	dir, err := daemonDir(d.Project)
	if err != nil {
		return nil, err
	}
	lock, err := dir.TryLock(d.lockFile())
	if err != nil {
		dir.Close()
		return nil, err
	}
	l := &DaemonLock{daemon: d, dir: dir, lock: lock}
	if err := dir.Remove(d.stopFile()); err != nil {
		l.Release()
		return nil, err
	}
	// Other machines believe our heartbeats only if this is there, so it comes before them.
	if d.Name != delivery.WholeDaemon {
		_ = dir.Touch(d.pidFile()) // Announce reports a fault
	}
	return l, nil
}

// Announce writes the pid file, for people and for SwarmForge's scripts.
func (l *DaemonLock) Announce() error {
	l.announced = true
	return l.dir.WriteUnsynced(l.daemon.pidFile(), []byte(strconv.Itoa(os.Getpid())+"\n"))
}

// Intact reports whether the lock's file has not been deleted.
func (l *DaemonLock) Intact() bool { return l.lock.Intact() }

// StopAsked reports whether the stop file is there.
func (l *DaemonLock) StopAsked() bool {
	asked, _ := l.dir.Exists(l.daemon.stopFile())
	return asked
}

// Release removes the daemon's files and lets go of the lock.
func (l *DaemonLock) Release() {
	// Before Announce, a pid there may be that of a daemon on another machine.
	if info, err := l.dir.Stat(l.daemon.pidFile()); l.announced || err == nil && info.Size() == 0 {
		_ = l.dir.Remove(l.daemon.pidFile()) // a stale one blocks nothing
		_ = l.dir.Remove(l.daemon.stopFile())
	}
	l.lock.Close()
	l.dir.Close()
}

// ConfirmsRival reports whether a competing daemon is real. Agents can forge a
// heartbeat in their own queue, so it checks the project root.
func (l *DaemonLock) ConfirmsRival(e *delivery.RivalError) bool {
	p := l.daemon.Project
	if e.Remote {
		return isKnownInRoot(p, e.Rival)
	}
	return slices.ContainsFunc(Daemons(p), func(d Daemon) bool {
		return d.Name != l.daemon.Name && safedir.IsHeld(p.DaemonPath(d.lockFile()))
	})
}

// isKnownInRoot reports whether the root has a sign of the daemon that wrote a
// heartbeat on another machine.
func isKnownInRoot(p *project.Project, beat delivery.Heartbeat) bool {
	if beat.Daemon == delivery.WholeDaemon {
		root := delivery.ServiceOf(p, p.Root) // the first outbox that it leases
		return root.Daemon == beat.Daemon && root.Host == beat.Host
	}
	file := Daemon{p, beat.Daemon}.pidFile()
	return file == filepath.Base(file) && project.Exists(p.DaemonPath(file))
}
