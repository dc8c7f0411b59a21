package process

import (
	"fmt"
	"time"

	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// LockLaunch waits until no other launcher is changing the project.
func LockLaunch(p *project.Project) (lock *safedir.Lock, err error) {
	err = inDaemonDir(p, func(dir safedir.Dir) error {
		lock, err = dir.Lock("launch.lock")
		return err
	})
	return lock, err
}

func tryLock(p *project.Project, name string) (lock *safedir.Lock, err error) {
	err = inDaemonDir(p, func(dir safedir.Dir) error {
		lock, err = dir.TryLock(name)
		return err
	})
	return lock, err
}

// LockSupervisor takes the lock of the process that restarts the daemon, or
// fails with safedir.ErrHeld.
func (d Daemon) LockSupervisor() (*safedir.Lock, error) {
	return tryLock(d.Project, d.supervisorFile())
}

// LockAgent takes the lock of the process that runs a role's agent in its pane,
// or fails with safedir.ErrHeld.
func LockAgent(p *project.Project, role string) (*safedir.Lock, error) {
	return tryLock(p, project.AgentLockFile(role))
}

// LockWorkerSupervisor takes the lock of the process that restarts a headless
// worker, or fails with safedir.ErrHeld.
func LockWorkerSupervisor(p *project.Project, role string) (*safedir.Lock, error) {
	return tryLock(p, workerLockFile(role))
}

// IsSupervised reports whether that process runs.
func IsSupervised(p *project.Project, role string) bool {
	return safedir.IsHeld(p.DaemonPath(workerLockFile(role)))
}

func workerLockFile(role string) string { return "worker-" + role + ".supervisor" }

// Agent reports whether the launcher has started a role's agent since the last
// `down`, and whether that still runs.
func Agent(p *project.Project, role string) (launched, running bool) {
	file := p.DaemonPath(project.AgentLockFile(role))
	launched = project.Exists(file)
	return launched, launched && safedir.IsHeld(file)
}

// AwaitSocket gives the agents' supervisors the time to bring back a tmux socket
// that was deleted. It fails if an agent runs here, and its pane stays out of reach.
func AwaitSocket(p *project.Project) error {
	deadline := time.Now().Add(5 * LookEvery)
	for _, role := range p.Roles {
		for p.Socket() == "" {
			if _, running := Agent(p, role.Name); !running || delivery.ServiceOf(p, role.Path).Remote {
				break
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("the agent of %s runs, but the socket of its tmux server is gone.\n"+
					"Find that server with `ps ax | grep 'tmux.*swarmbox-'`; `kill -USR1 PID` makes the socket again",
					role.Name)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

// ForgetAgent records that an agent was stopped on purpose.
func ForgetAgent(p *project.Project, role string) error {
	return inDaemonDir(p, func(dir safedir.Dir) error { return dir.Remove(project.AgentLockFile(role)) })
}

// RestartVariable is set for a daemon that follows one that crashed. It keeps to
// the published settings, since the edited ones may be half finished.
const RestartVariable = "SWARMBOX_RESTART"
