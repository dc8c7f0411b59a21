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
