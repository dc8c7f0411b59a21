package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/safedir"
)

// LockLaunch waits until no other launcher is changing the project.
func LockLaunch(p *project.Project) (*safedir.Lock, error) {
	dir, err := daemonDir(p)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Lock("launch.lock")
}

// A Supervisor is a process that restarts another. It is known by the file that it locks.
type Supervisor string

// OfAgent names the one that runs a role's agent in its pane.
func OfAgent(role string) Supervisor { return Supervisor(project.AgentLockFile(role)) }

// OfWorker names the one that restarts a headless worker.
func OfWorker(role string) Supervisor { return Supervisor("worker-" + role + ".supervisor") }

// Supervisor names the one that restarts the daemon.
func (d Daemon) Supervisor() Supervisor { return Supervisor(d.Name + ".supervisor") }

// Runs reports whether the process lives.
func (s Supervisor) Runs(p *project.Project) bool { return safedir.IsHeld(p.DaemonPath(string(s))) }

// Launched reports whether it has been started since the last `down`.
func (s Supervisor) Launched(p *project.Project) bool { return project.Exists(p.DaemonPath(string(s))) }

// Forget records that it was stopped on purpose.
func (s Supervisor) Forget(p *project.Project) error { return os.RemoveAll(p.DaemonPath(string(s))) }

// Become makes the caller that process, or fails with safedir.ErrHeld. do is given a
// context that also ends once the project is deleted.
func (s Supervisor) Become(ctx context.Context, p *project.Project, do func(context.Context) error) error {
	ctx, err := UntilDeleted(ctx, p.Root)
	if err != nil {
		return err
	}
	dir, err := daemonDir(p)
	if err != nil {
		return err
	}
	lock, err := dir.TryLock(string(s))
	dir.Close()
	if err != nil {
		return err
	}
	defer lock.Close()
	return do(ctx)
}

// AwaitSocket gives the agents' supervisors the time to bring back a tmux socket
// that was deleted. It fails if an agent runs here, and its pane stays out of reach.
func AwaitSocket(p *project.Project) error {
	for _, role := range p.Roles {
		reachable := func() bool {
			return p.Socket() != "" || !OfAgent(role.Name).Runs(p) || delivery.ServiceOf(p, role.Path).Remote
		}
		if !Await(5*LookEvery, reachable) {
			return fmt.Errorf("the agent of %s runs, but the socket of its tmux server is gone.\n"+
				"Find that server with `ps ax | grep 'tmux.*swarmbox-'`; `kill -USR1 PID` makes the socket again",
				role.Name)
		}
	}
	return nil
}

// RestartVariable is set for a daemon that follows one that crashed. It keeps to
// the published settings, since the edited ones may be half finished.
const RestartVariable = "SWARMBOX_RESTART"

// RenewSignal asks a worker or a daemon to end as soon as that wastes nothing, so that its
// supervisor can start it with a new environment.
const RenewSignal = syscall.SIGUSR1

// LookEvery is how often a supervisor looks at what it depends on.
const LookEvery = time.Second

// ErrDeleted is the cause of a context that UntilDeleted ended.
var ErrDeleted = errors.New("the project was deleted")

// UntilDeleted returns a context that also ends once the project is deleted,
// since no command could reach its processes any more.
func UntilDeleted(parent context.Context, root string) (context.Context, error) {
	folder, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		defer folder.Close()
		for ; ctx.Err() == nil; time.Sleep(LookEvery) {
			if isDeleted(folder) {
				cancel(ErrDeleted)
			}
		}
	}()
	return ctx, nil
}

// isDeleted goes by a folder that has been kept open. One that was moved, or whose
// mount is gone, still has its .git, or fails in another way than by lacking it.
func isDeleted(folder *os.Root) bool {
	if _, err := folder.Lstat(".git"); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	atPath, err := os.Stat(folder.Name())
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	opened, _ := folder.Stat(".") // a deleted folder may fail even this
	return !os.SameFile(opened, atPath)
}
