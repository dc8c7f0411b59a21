package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/protocol/queue"
)

// An outbox is a worktree that the daemon should serve, whether or not it has
// been able to claim it.
type outbox struct {
	queue.Claim
	inbox *queue.Watch
}

// assign makes the list of outboxes match the roles.
func (d *daemon) assign() {
	share := d.project.Share(d.roles)
	d.served = slices.DeleteFunc(d.served, func(o *outbox) bool {
		gone := !slices.Contains(share, o.Worktree)
		if gone {
			d.courier.Drop(o.Worktree)
			o.Release(d.project)
		}
		return gone
	})
	for _, worktree := range share {
		if !slices.ContainsFunc(d.served, func(o *outbox) bool { return o.Worktree == worktree }) {
			d.served = append(d.served, &outbox{queue.Claim{Worktree: worktree}, queue.WatchInbox(worktree)})
		}
	}
}

// claimAll is the start: a real rival for any outbox ends it. An outbox that
// cannot be claimed for another reason is tried again at every look.
func (d *daemon) claimAll(ctx context.Context) error {
	d.assign()
	for undecided := true; undecided && ctx.Err() == nil && !d.post.AskedToStop(); {
		undecided = false
		for _, o := range d.served {
			if rival, ok := errors.AsType[*queue.RivalError](d.claim(o)); ok && d.post.Vouches(rival) {
				if !rival.Undecided {
					return cli.Failf("handoffd: %v.\nStop that one first, or give each its own --roles.", rival)
				}
				undecided = true
			}
		}
		if d.log.flush(); undecided {
			time.Sleep(quickRescan)
		}
	}
	return nil
}

func (d *daemon) claim(o *outbox) error {
	if o.Held() {
		return nil
	}
	err := o.Take(d.project, queue.Heartbeat{Daemon: d.name, Host: queue.Host(), PID: os.Getpid(), Version: d.env.Version}, d.rung)
	if d.complain("not serving "+o.Worktree, err); err == nil {
		d.courier.Serve(o.Worktree)
	}
	return err
}

// keepPost makes the daemon's own files again if they were cleaned away. It
// reports false if a new daemon has been started in their place, since nothing
// could find this one to stop it.
func (d *daemon) keepPost() bool {
	if d.post.Intact() {
		return true
	}
	post, err := d.project.TakePost(d.name)
	if err == nil {
		d.post.Leave()
		d.post = post
		d.complain("pid file", post.Announce())
	}
	return !errors.Is(err, queue.ErrHeld)
}

// look does what is due at each rescan: it keeps the claims, and tells the
// wakers of inboxes that something else has changed.
func (d *daemon) look(beat bool) {
	for _, o := range d.served {
		changed := o.inbox.Changed()
		// A change may be the queue being cleaned away, and its lock with it.
		if o.Held() && (beat || changed) {
			d.renew(o)
		}
		if !o.Held() && d.claim(o) == nil {
			d.complain("settings in "+o.Worktree, d.project.Mirror(o.Worktree))
		}
		if changed {
			for _, role := range d.project.Residents(o.Worktree) {
				d.wakers.poke(role)
			}
		}
	}
}

func (d *daemon) renew(o *outbox) {
	if err := o.Renew(d.project, d.courier.Blockage(o.Worktree)); err != nil {
		d.courier.Drop(o.Worktree)
		d.complain("not serving "+o.Worktree, err)
	}
}

// holds makes sure of a claim that has not been renewed on time.
func (d *daemon) holds(worktree string) bool {
	return slices.ContainsFunc(d.served, func(o *outbox) bool {
		if o.Worktree == worktree && o.Held() && o.Overdue() {
			d.renew(o)
		}
		return o.Worktree == worktree && o.Held()
	})
}

// reportBlockages lets status know at once why mail is stuck, or no longer is.
func (d *daemon) reportBlockages() {
	for _, o := range d.served {
		if o.Held() && o.Says() != d.courier.Blockage(o.Worktree) {
			d.renew(o)
		}
	}
}

// publish puts the checked settings in place, which SwarmForge's launcher does
// not do. Without a swarmforge folder, what is published is all that there is.
func (d *daemon) publish(settings []byte) {
	if _, err := os.Stat(filepath.Join(d.project.Root, queue.ConfigDir)); err != nil {
		return
	}
	for _, worktree := range d.project.Worktrees() {
		d.complain("settings in "+worktree, d.project.PublishSettings(worktree, settings))
	}
}

// reload follows roles.tsv and the published settings. While either cannot be
// read, the last good ones hold.
func (d *daemon) reload() {
	project, err := queue.Load(d.project.Root)
	if d.complain("keeping the last roles", err); err == nil && !slices.Equal(project.Roles, d.project.Roles) {
		d.log.printf("the roles changed")
		d.project, d.courier.Project = project, project
		d.assign()
		d.look(false)
	}
	for _, o := range d.served {
		if o.Held() && err == nil {
			d.complain("settings in "+o.Worktree, d.project.Mirror(o.Worktree))
		}
	}
	settings, err := d.project.Settings(d.project.Root)
	if d.complain("keeping the last settings", err); err == nil || d.wakers == nil {
		d.wakers = d.wakers.update(d.project, d.project.Share(d.roles), settings, d.log)
	}
}
