package queue

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const daemonDir = "daemon"

// A Daemon is the name of a handoffd's files in .swarmforge/daemon.
type Daemon string

// WholeDaemon is the one that serves every role.
const WholeDaemon Daemon = "handoffd"

// DaemonFor names the daemon of some roles, or of all for none.
func DaemonFor(roles []string) Daemon {
	if len(roles) == 0 {
		return WholeDaemon
	}
	list := strings.Join(slices.Sorted(slices.Values(roles)), "_")
	if len(list) > 100 {
		list = digest(list)
	}
	return WholeDaemon + "-" + Daemon(list)
}

func (d Daemon) pidFile() string        { return string(d) + ".pid" }
func (d Daemon) logFile() string        { return string(d) + ".log" }
func (d Daemon) lockFile() string       { return string(d) + ".lock" }
func (d Daemon) supervisorFile() string { return string(d) + ".supervisor" }
func (d Daemon) stopFile() string       { return "stop" + strings.TrimPrefix(string(d), string(WholeDaemon)) }

func (p *Project) daemonPath(name string) string {
	return filepath.Join(p.Root, RuntimeDir, daemonDir, name)
}

// LogPath returns where a daemon logs.
func (p *Project) LogPath(d Daemon) string { return p.daemonPath(d.logFile()) }

func (p *Project) openDaemonDir() (folder, error) {
	runtime, err := p.runtime(p.Root, false)
	if err != nil {
		return folder{}, err
	}
	defer runtime.Close()
	return runtime.sub(daemonDir, true)
}

func (p *Project) inDaemonDir(do func(folder) error) error {
	dir, err := p.openDaemonDir()
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(dir)
}

// logLimit bounds the log; one earlier log is kept beside it.
const logLimit = 1 << 20

// AppendLog adds lines to a daemon's log.
func (p *Project) AppendLog(d Daemon, lines []byte) error {
	return p.inDaemonDir(func(dir folder) error {
		if info, err := dir.root.Lstat(d.logFile()); err == nil && (!info.Mode().IsRegular() || info.Size()+int64(len(lines)) > logLimit) {
			if err := dir.rename(d.logFile(), d.logFile()+".1"); err != nil {
				return err
			}
		}
		file, err := dir.root.OpenFile(d.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o666)
		if err != nil {
			return err
		}
		_, err = file.Write(lines)
		return errors.Join(err, file.Close())
	})
}

// Running reports whether a daemon, or the process that restarts it, holds its lock.
func (p *Project) Running(d Daemon) bool {
	return isHeld(p.daemonPath(d.lockFile())) || isHeld(p.daemonPath(d.supervisorFile()))
}

// Daemons returns the daemons that are running, as far as locks can tell.
func (p *Project) Daemons() (running []Daemon) {
	entries, _ := os.ReadDir(p.daemonPath("")) // no folder, no daemons
	for _, entry := range entries {
		d := Daemon(strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())))
		if strings.HasPrefix(string(d), string(WholeDaemon)) && !slices.Contains(running, d) && p.Running(d) {
			running = append(running, d)
		}
	}
	return running
}

// LocalDaemons is Daemons without those whose heartbeats place them elsewhere.
func (p *Project) LocalDaemons() []Daemon {
	running := p.Daemons()
	for _, worktree := range p.Worktrees() {
		if service := p.ServiceOf(worktree); service.Remote && p.bearsOut(service.Heartbeat) {
			running = slices.DeleteFunc(running, func(d Daemon) bool { return d == service.Daemon })
		}
	}
	return running
}

// Stop asks a daemon to stop through its stop file and doorbell, and returns once
// it is gone. No signal is sent: a pid may be a stranger's by now, and means
// nothing in another pid namespace.
func (p *Project) Stop(d Daemon, patience time.Duration) error {
	return p.inDaemonDir(func(dir folder) error {
		for deadline := time.Now().Add(patience); p.Running(d); time.Sleep(2 * time.Millisecond) {
			if time.Now().After(deadline) {
				return fmt.Errorf("%s has not stopped after %v; it will when it next runs. Its pid is in %s", d, patience, dir.abs(d.pidFile()))
			}
			// Each time, since a daemon that is just starting clears the file.
			if asked, _ := dir.exists(d.stopFile()); !asked {
				if err := dir.touch(d.stopFile()); err != nil {
					return err
				}
				p.ringAll()
			}
		}
		return errors.Join(dir.remove(d.pidFile()), dir.remove(d.stopFile()))
	})
}

func (p *Project) ringAll() {
	for _, worktree := range p.Worktrees() {
		if q, err := p.Open(worktree); err == nil {
			q.ring(doorbellFile)
			q.Close()
		}
	}
}
