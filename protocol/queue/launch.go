package queue

import (
	"io"
	"os"
	"strconv"
	"strings"

	"swarmbox/protocol"
)

// The launcher's long-lived processes each hold a lock in the daemon's folder,
// which tells whether they live without trusting a pid.

const launchLockFile = "launch.lock"

func agentFile(role string) string { return "agent-" + role + ".supervisor" }

func (p *Project) holdInDaemonDir(name string) (lock io.Closer, err error) {
	err = p.inDaemonDir(func(dir folder) (err error) {
		lock, err = dir.hold(name)
		return err
	})
	return lock, err
}

// LockLaunch waits until no other launcher is changing the project.
func (p *Project) LockLaunch() (lock io.Closer, err error) {
	runtime, err := p.runtime(p.Root, true)
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	return runtime.lock(daemonDir + "/" + launchLockFile)
}

// SuperviseDaemon takes the lock of the process that restarts a daemon, or fails
// with ErrHeld.
func (p *Project) SuperviseDaemon(d Daemon) (io.Closer, error) {
	return p.holdInDaemonDir(d.supervisorFile())
}

// SuperviseAgent is SuperviseDaemon for a role's agent.
func (p *Project) SuperviseAgent(role string) (io.Closer, error) {
	return p.holdInDaemonDir(agentFile(role))
}

// Agent reports whether the launcher has started a role's agent since the last
// `down`, and whether that still runs.
func (p *Project) Agent(role string) (launched, running bool) {
	_, err := os.Lstat(p.daemonPath(agentFile(role)))
	return err == nil, err == nil && isHeld(p.daemonPath(agentFile(role)))
}

func (p *Project) agentRuns(role protocol.Role) bool {
	_, running := p.Agent(role.Name)
	return running
}

// ForgetAgent records that an agent was stopped on purpose.
func (p *Project) ForgetAgent(role string) error {
	return p.inDaemonDir(func(dir folder) error { return dir.remove(agentFile(role)) })
}

// StopAsked reports whether a daemon's stop file is there.
func (p *Project) StopAsked(d Daemon) bool {
	_, err := os.Lstat(p.daemonPath(d.stopFile()))
	return err == nil
}

// Announced reports whether the daemon behind a heartbeat has finished starting.
func (p *Project) Announced(beat Heartbeat) bool {
	data, _ := ReadConfig(p.daemonPath(beat.Daemon.pidFile()))
	return strings.TrimSpace(string(data)) == strconv.Itoa(beat.PID)
}

// StaleFiles returns the pid and stop files of daemons that are gone, and the
// lock folders of killed SwarmForge senders.
func (p *Project) StaleFiles() (paths []string) {
	alive := map[Daemon]bool{}
	for _, worktree := range p.Worktrees() {
		if service := p.ServiceOf(worktree); service.Alive {
			alive[service.Daemon] = true
		}
		if info, err := os.Lstat(queuePath(worktree, sequenceFile+".lock")); err == nil && info.IsDir() {
			paths = append(paths, queuePath(worktree, sequenceFile+".lock"))
		}
	}
	entries, _ := os.ReadDir(p.daemonPath("")) // no folder, no files
	for _, entry := range entries {
		name, isPID := strings.CutSuffix(entry.Name(), ".pid")
		roles, isStop := strings.CutPrefix(name, WholeDaemon.stopFile())
		d := Daemon(name)
		if isStop {
			d = WholeDaemon + Daemon(roles)
		}
		if (isPID || isStop) && !alive[d] && !p.Running(d) {
			paths = append(paths, p.daemonPath(entry.Name()))
		}
	}
	return paths
}
