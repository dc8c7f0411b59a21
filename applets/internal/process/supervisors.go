package process

import (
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

// Agent reports whether the launcher has started a role's agent since the last
// `down`, and whether that still runs.
func Agent(p *project.Project, role string) (launched, running bool) {
	file := p.DaemonPath(project.AgentLockFile(role))
	launched = project.Exists(file)
	return launched, launched && safedir.IsHeld(file)
}

// ForgetAgent records that an agent was stopped on purpose.
func ForgetAgent(p *project.Project, role string) error {
	return inDaemonDir(p, func(dir safedir.Dir) error { return dir.Remove(project.AgentLockFile(role)) })
}

// RestartVariable is set for a daemon that follows one that crashed. It keeps to
// the published settings, since the edited ones may be half finished.
const RestartVariable = "SWARMBOX_RESTART"
