package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
)

// A Daemon is the files of one handoffd: its lock, pid file, stop file and log.
// Whether a process lives is always told by a lock, and never by a pid.
type Daemon struct {
	Project *project.Project
	Name    delivery.DaemonName
}

func (d Daemon) pidFile() string  { return string(d.Name) + ".pid" }
func (d Daemon) logFile() string  { return string(d.Name) + ".log" }
func (d Daemon) lockFile() string { return string(d.Name) + ".lock" }
func (d Daemon) stopFile() string {
	return "stop" + strings.TrimPrefix(string(d.Name), string(delivery.WholeDaemon))
}

func daemonDir(p *project.Project) (safedir.Dir, error) {
	dir, _, err := p.MakeDir(p.Root, project.DaemonDir)
	return dir, err
}

// LogPath returns where the daemon logs.
func (d Daemon) LogPath() string { return d.Project.DaemonPath(d.logFile()) }

// logLimit bounds the log; one earlier log is kept beside it.
const logLimit = 1 << 20

// Log adds lines to the daemon's log.
func (d Daemon) Log(lines []byte) error {
	// Not made anew: a project that was deleted must stay so.
	dir, err := project.OpenDir(d.Project.Root, project.DaemonDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Stat(d.logFile())
	if err == nil && (!info.Mode().IsRegular() || info.Size()+int64(len(lines)) > logLimit) {
		if err := dir.Rename(d.logFile(), d.logFile()+".1"); err != nil {
			return err
		}
	}
	file, err := dir.OpenFile(d.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// Running reports whether the daemon, or the process that restarts it, lives.
func (d Daemon) Running() bool {
	return safedir.IsHeld(d.Project.DaemonPath(d.lockFile())) || d.Supervisor().Runs(d.Project)
}

// StopAsked reports whether the daemon's stop file is there.
func (d Daemon) StopAsked() bool { return project.Exists(d.Project.DaemonPath(d.stopFile())) }

// Announced reports whether the daemon behind a heartbeat has finished starting.
func Announced(p *project.Project, beat delivery.Heartbeat) bool {
	data, _ := project.ReadConfig(p.DaemonPath(Daemon{p, beat.Daemon}.pidFile()))
	return strings.TrimSpace(string(data)) == strconv.Itoa(beat.PID)
}

// Daemons returns the daemons that are running, as far as locks can tell.
func Daemons(p *project.Project) (running []Daemon) {
	entries, _ := os.ReadDir(p.DaemonPath("")) // no folder, no daemons
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name()))
		d := Daemon{p, delivery.DaemonName(name)}
		if strings.HasPrefix(name, string(delivery.WholeDaemon)) && !slices.Contains(running, d) && d.Running() {
			running = append(running, d)
		}
	}
	return running
}

// StopTimeout is how long a daemon is given to stop.
const StopTimeout = 10 * time.Second

// StopDaemons stops the daemon of some roles or, for nil, every daemon of the
// project on this machine. It returns how many were running.
func StopDaemons(p *project.Project, roles []string) (stopped int, err error) {
	elsewhere := map[delivery.DaemonName]bool{}
	for _, worktree := range p.Worktrees() {
		if service := delivery.ServiceOf(p, worktree); service.Remote && isKnownInRoot(p, service.Heartbeat) {
			elsewhere[service.Daemon] = true
		}
	}
	for _, d := range Daemons(p) {
		if !elsewhere[d.Name] && (roles == nil || d.Name == delivery.DaemonFor(roles)) {
			stopped++
			err = errors.Join(err, d.Stop())
		}
	}
	return stopped, err
}

// Stop asks the daemon to stop through its stop file and doorbell, and returns
// once it is gone. No signal is sent: a pid may be another program's by now, and
// means nothing in another pid namespace.
func (d Daemon) Stop() error {
	dir, err := daemonDir(d.Project)
	if err != nil {
		return err
	}
	defer dir.Close()
	gone := Await(StopTimeout, func() bool {
		running := d.Running()
		// Each time, since a daemon that is just starting clears the file.
		if running && !d.StopAsked() {
			err = dir.Touch(d.stopFile())
			_ = queue.Each(d.Project, func(q *queue.Queue) error { // it also looks by itself
				q.Dir.Ring(queue.DaemonBell)
				return nil
			})
		}
		return !running || err != nil
	})
	switch {
	case err != nil:
		return err
	case !gone:
		return fmt.Errorf("%s has not stopped after %v; it will when it next runs. Its pid is in %s",
			d.Name, StopTimeout, dir.Path(d.pidFile()))
	}
	return errors.Join(dir.Remove(d.pidFile()), dir.Remove(d.stopFile()))
}

// StaleFiles returns the pid and stop files of daemons that are gone, and the
// lock folders of killed SwarmForge senders.
func StaleFiles(p *project.Project) (paths []string) {
	alive := map[delivery.DaemonName]bool{}
	for _, worktree := range p.Worktrees() {
		if service := delivery.ServiceOf(p, worktree); service.Alive {
			alive[service.Daemon] = true
		}
		lockDir := queue.Path(worktree, "sequence.lock")
		if info, err := os.Lstat(lockDir); err == nil && info.IsDir() {
			paths = append(paths, lockDir)
		}
	}
	entries, _ := os.ReadDir(p.DaemonPath("")) // no folder, no files
	for _, entry := range entries {
		name, isPID := strings.CutSuffix(entry.Name(), ".pid")
		roles, isStop := strings.CutPrefix(name, "stop")
		d := Daemon{p, delivery.DaemonName(name)}
		if isStop {
			d.Name = delivery.WholeDaemon + delivery.DaemonName(roles)
		}
		if (isPID || isStop) && !alive[d.Name] && !d.Running() {
			paths = append(paths, p.DaemonPath(entry.Name()))
		}
	}
	return paths
}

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
