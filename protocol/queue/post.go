package queue

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gofrs/flock"
)

// A Post is a running daemon's hold on its name and its runtime files.
type Post struct {
	project   *Project
	daemon    Daemon
	dir       folder // kept open, so that the stop file works in a project that is moved
	lock      *flock.Flock
	announced bool
}

// TakePost fails with ErrHeld if that daemon already runs on this machine.
func (p *Project) TakePost(d Daemon) (*Post, error) {
	dir, err := p.openDaemonDir()
	if err != nil {
		return nil, err
	}
	lock, err := dir.hold(d.lockFile())
	if err != nil {
		dir.Close()
		return nil, err
	}
	post := &Post{project: p, daemon: d, dir: dir, lock: lock}
	if err := dir.remove(d.stopFile()); err != nil {
		post.Leave()
		return nil, err
	}
	return post, nil
}

// Announce writes the pid file, for people and for SwarmForge's scripts. Nothing
// here trusts it.
func (post *Post) Announce() error {
	post.announced = true
	return post.dir.jot(post.daemon.pidFile(), []byte(strconv.Itoa(os.Getpid())+"\n"))
}

// Intact reports whether the post's files have not been cleaned away.
func (post *Post) Intact() bool { return stillAt(post.lock) }

// AskedToStop reports whether the stop file is there.
func (post *Post) AskedToStop() bool {
	asked, _ := post.dir.exists(post.daemon.stopFile())
	return asked
}

// Leave removes the daemon's runtime files and lets go. Before Announce, they
// may be those of a daemon on another machine.
func (post *Post) Leave() {
	if post.announced {
		_, _ = post.dir.remove(post.daemon.pidFile()), post.dir.remove(post.daemon.stopFile()) // stale ones block nothing
	}
	post.lock.Close()
	post.dir.Close()
}

// Vouches reports whether the root, which agents in other worktrees cannot write
// to, bears a rival out. An agent can fake one in its own queue.
func (post *Post) Vouches(e *RivalError) bool {
	if e.Remote {
		return post.project.bearsOut(e.Rival)
	}
	return slices.ContainsFunc(post.project.Daemons(), func(d Daemon) bool {
		return d != post.daemon && isHeld(post.project.daemonPath(d.lockFile()))
	})
}

// bearsOut reports whether the root knows the daemon of another machine's heartbeat.
func (p *Project) bearsOut(beat Heartbeat) bool {
	file := beat.Daemon.pidFile()
	if _, err := os.Lstat(p.daemonPath(file)); err != nil || file != filepath.Base(file) {
		return false
	} else if beat.Daemon != WholeDaemon {
		return true
	}
	// That pid file may be our own from before a crash. The whole daemon beats in the root too.
	q, err := p.Open(p.Root)
	if err != nil {
		return false
	}
	defer q.Close()
	inRoot, _ := q.heartbeat()
	return inRoot.Host == beat.Host
}
