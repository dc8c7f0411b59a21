package daemon

import (
	"slices"
	"sync"
	"time"

	"swarmbox/applets/internal/clients"
	launch "swarmbox/applets/internal/setup"
	"swarmbox/applets/internal/wake"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
)

// wakers are the running wakers, by role.
type wakers map[string]waker

type waker struct {
	*wake.Waker
	setup
}

// A setup is all that a waker was started with. It is replaced when that changes.
type setup struct {
	role      config.Role
	residents int
	how       protocol.WakeMode
	remind    time.Duration
}

// update returns the wakers for the roles in the given worktrees. Those that are as before
// keep running, and so keep count of their tries. Under `land` there are no panes to wake.
func (old wakers) update(proj *project.Project, worktrees []string, settings config.Settings, log *logger) wakers {
	next, fresh := wakers{}, []setup{}
	for _, role := range proj.Roles {
		if settings.Land != "" || !slices.Contains(worktrees, role.Path) {
			continue
		}
		s := setup{
			role: role, residents: len(proj.Residents(role.Path)),
			how: settings.Wake(role.Name), remind: settings.Remind,
		}
		if w, ok := old[role.Name]; ok && w.setup == s {
			next[role.Name] = w
			delete(old, role.Name)
		} else {
			fresh = append(fresh, s)
		}
	}
	old.stop()
	for _, s := range fresh {
		next[s.role.Name] = waker{s.start(proj, log), s}
	}
	return next
}

func (s setup) start(proj *project.Project, log *logger) *wake.Waker {
	report := func(report protocol.WakeReport) {
		_ = queue.With(proj, s.role.Path, func(q *queue.Queue) error { // only status misses it
			return rolestate.Of(q, s.role.Name).ReportWake(report)
		})
	}
	report(protocol.WakeReport{}) // an earlier daemon's
	return wake.Start(wake.Role{
		Name: s.role.Name, Session: s.role.Session, Agent: s.role.Agent, How: s.how, Remind: s.remind,
		LastTurn: lastTurn(proj, s.role),
		Socket:   proj.Socket,
		Report:   report,
		Mail: func() (protocol.Mail, error) {
			return queue.Ask(proj, s.role.Path, func(q *queue.Queue) (protocol.Mail, error) {
				return q.Mail(s.role.Name)
			})
		},
		Log: func(format string, args ...any) {
			log.printf(format, args...)
			log.flush()
		},
	})
}

func lastTurn(proj *project.Project, role config.Role) func() clients.Turn {
	client, _ := clients.Lookup(role.Agent)
	dir, err := launch.ClientDir(proj.Root, role)
	if client.LastTurn == nil || err != nil {
		return nil
	}
	return func() clients.Turn { return client.LastTurn(dir, role.Path) }
}

func (all wakers) poke(role string) {
	if w, ok := all[role]; ok {
		w.Poke()
	}
}

func (all wakers) stop() {
	var stopping sync.WaitGroup
	for _, w := range all {
		stopping.Go(w.Stop)
	}
	stopping.Wait()
}
