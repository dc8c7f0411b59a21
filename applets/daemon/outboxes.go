package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/safedir"
	"swarmbox/protocol/task"
)

// An outbox is a worktree that the daemon should serve, whether or not it has
// been able to lease it.
type outbox struct {
	delivery.Lease
	inbox *safedir.Watch
}

// assign makes the list of outboxes match the roles.
func (d *daemon) assign() {
	share := d.proj.Share(d.roles)
	d.served = slices.DeleteFunc(d.served, func(o *outbox) bool {
		gone := !slices.Contains(share, o.Worktree)
		if gone {
			d.courier.Drop(o.Worktree)
			o.Release(d.proj)
		}
		return gone
	})
	for _, worktree := range share {
		if !slices.ContainsFunc(d.served, func(o *outbox) bool { return o.Worktree == worktree }) {
			d.served = append(d.served, &outbox{
				Lease: delivery.Lease{Worktree: worktree},
				inbox: queue.Watch([]string{worktree}, queue.NewDir, queue.InProcessDir),
			})
		}
	}
}

// leaseAll is the start: a real rival for any outbox ends it. An outbox that
// cannot be leased for another reason is tried again at every look.
func (d *daemon) leaseAll(ctx context.Context) error {
	d.assign()
	for undecided := true; undecided && ctx.Err() == nil && !d.lock.StopAsked(); {
		undecided = false
		for _, o := range d.served {
			if rival, ok := errors.AsType[*delivery.RivalError](d.lease(o)); ok && d.lock.ConfirmsRival(rival) {
				if !rival.Undecided {
					return cli.Failf("handoffd: %v.\nStop that one first, or give each its own --roles.", rival)
				}
				undecided = true
			}
		}
		d.log.flush()
		if undecided {
			time.Sleep(quickRescan)
		}
	}
	return nil
}

func (d *daemon) lease(o *outbox) error {
	if o.Held() {
		return nil
	}
	me := delivery.Heartbeat{Daemon: d.name, Host: delivery.Host(), PID: os.Getpid(), Version: d.env.Version}
	err := o.Take(d.proj, me, d.rung)
	d.log.complain("not serving "+o.Worktree, err)
	if err == nil {
		d.courier.Serve(o.Worktree)
	}
	return err
}

// keepLock makes the daemon's own files again if they were deleted. It
// reports false if a new daemon has been started in their place, since nothing
// could find this one to stop it.
func (d *daemon) keepLock() bool {
	if d.lock.Intact() {
		return true
	}
	lock, err := d.files().Lock()
	if err == nil {
		d.lock.Release()
		d.lock = lock
		d.log.complain("pid file", lock.Announce())
	}
	return !errors.Is(err, safedir.ErrHeld)
}

// look does what is due at each rescan: it keeps the leases, and tells the
// wakers of inboxes that something else has changed.
func (d *daemon) look(beat bool) {
	for _, o := range d.served {
		changed := o.inbox.Changed()
		// A change may be the queue being deleted, and its lock with it.
		if o.Held() && (beat || changed) {
			d.renew(o)
		}
		if !o.Held() && d.lease(o) == nil {
			d.log.complain("settings in "+o.Worktree, d.proj.Mirror(o.Worktree))
		}
		if o.Held() && project.Cleaned(o.Worktree) {
			d.restore(o.Worktree)
		}
		if changed {
			for _, role := range d.proj.Residents(o.Worktree) {
				d.wakers.poke(role)
			}
		}
	}
}

// restore puts back what `git clean` took from a worktree's runtime folder.
func (d *daemon) restore(worktree string) {
	// `git stash pop` fails on files that are back already. Until then, the spare copies serve.
	if !(gitcli.Repo{Dir: d.proj.Root}).Stashed(project.RuntimeDir + "/.gitignore") {
		d.log.complain("runtime files in "+worktree, d.proj.Restore(worktree))
	}
}

func (d *daemon) renew(o *outbox) {
	if err := o.Renew(d.proj, d.courier.Blockage(o.Worktree)); err != nil {
		d.courier.Drop(o.Worktree)
		d.log.complain("not serving "+o.Worktree, err)
	}
}

// holds makes sure of a lease that has not been renewed on time.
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
		if o.Held() && o.Blockage() != d.courier.Blockage(o.Worktree) {
			d.renew(o)
		}
	}
}

// publish puts the checked settings in place, which SwarmForge's launcher does
// not do. Without a swarmforge folder, what is published is all that there is.
func (d *daemon) publish(settings []byte) {
	if _, err := os.Stat(filepath.Join(d.proj.Root, project.ConfigDir)); err != nil {
		return
	}
	for _, worktree := range d.proj.Worktrees() {
		d.log.complain("settings in "+worktree, d.proj.PublishSettings(worktree, settings))
	}
}

// reload follows roles.tsv and the published settings. While either cannot be
// read, the last good ones hold.
func (d *daemon) reload() {
	proj, err := project.Load(d.proj.Root)
	d.log.complain("keeping the last roles", err)
	if err == nil && !slices.Equal(proj.Roles, d.proj.Roles) {
		d.log.printf("the roles changed")
		d.proj, d.courier.Project = proj, proj
		d.tasks = task.Watch(proj)
		d.assign()
		d.look(false)
	}
	for _, o := range d.served {
		if o.Held() && err == nil {
			d.log.complain("settings in "+o.Worktree, d.proj.Mirror(o.Worktree))
		}
	}
	settings, err := d.proj.Settings(d.proj.Root)
	d.log.complain("keeping the last settings", err)
	if err == nil || d.wakers == nil {
		d.settings = settings
		d.assign() // the operator's outbox follows the chain's first role
		d.wakers = d.wakers.update(d.proj, d.proj.Share(d.roles), settings, d.log)
	}
}
