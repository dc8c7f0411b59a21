// Package health finds what is wrong with a swarm, for status, wait and doctor.
// It changes nothing.
package health

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
	"swarmbox/protocol/task"
	"swarmbox/tmuxcli"
)

// A Snapshot is a swarm at one moment.
type Snapshot struct {
	Healthy bool      `json:"healthy"`
	Root    string    `json:"root"`
	Daemons []Daemon  `json:"daemons"`
	Roles   []*Role   `json:"roles"`
	Stalls  []Finding `json:"stalls"`
	Damaged []string  `json:"damaged"`

	Tasks []task.Status `json:"-"` // those that are open or failed

	proj     *project.Project
	settings config.Settings
	now      time.Time
	failed   map[string]bool // by task
}

// A Daemon is a running handoffd.
type Daemon struct {
	Name    delivery.DaemonName `json:"name"`
	Host    string              `json:"host"`
	PID     int                 `json:"pid"`
	Version string              `json:"version"`
	Remote  bool                `json:"remote,omitempty"`
}

// A Role is how one role stands.
type Role struct {
	Role        string              `json:"role"`
	Agent       pane.State          `json:"agent"`
	Waiting     int                 `json:"waiting"`
	Current     *Work               `json:"current"`
	Done        int                 `json:"done"`
	DoneAtLeast bool                `json:"done_at_least,omitempty"`
	Failed      int                 `json:"failed"`
	Wake        protocol.WakeReport `json:"wake,omitzero"`
	Outage      protocol.Outage     `json:"outage,omitzero"`
	Latest      *Line               `json:"latest,omitempty"` // only status reads the logs, and fills it in

	role         config.Role
	pane         pane.Status
	work         *queue.Work
	waitingSince time.Time
	heldBack     int  // of the waiting mail, how much is behind a held task
	served       bool // a daemon has its outbox
	hadWorker    bool
	running      bool            // its headless command does
	setback      protocol.Outage // as its headless workers noted it
	blocked      Finding         // what its helper reported that only a person can clear
}

// A Line is the last that a worker has printed.
type Line struct {
	Text string    `json:"text"`
	At   time.Time `json:"at"`
}

// Work is what a role has in process.
type Work struct {
	ID        string    `json:"-"` // of its first handoff
	Title     string    `json:"title"`
	Path      string    `json:"path"`
	Count     int       `json:"count"`
	Since     time.Time `json:"since"`
	Unseen    bool      `json:"unseen,omitempty"`
	Forwarded string    `json:"forwarded,omitempty"`
}

// The states of an agent that no pane on this machine shows.
const (
	Headless  pane.State = "headless"
	ending    pane.State = "ending"   // its command still runs, and its work is completed or cancelled
	noAgent   pane.State = "no-agent" // in a swarm that has no panes
	remote    pane.State = "remote"
	elsewhere pane.State = "unseen" // its worktree, or its machine, cannot be reached from here
)

// A queueState is what one worktree's queue says.
type queueState struct {
	worktree string
	state    *queue.State
	service  delivery.Service
	repairs  []queue.Repair
	err      error
}

// Take looks at every task, queue and pane.
func Take(proj *project.Project, now time.Time) *Snapshot { return take(proj, now, proj.Root != "") }

// TakeMail is Take without the tasks, of which there may be very many.
func TakeMail(proj *project.Project, now time.Time) *Snapshot { return take(proj, now, false) }

func take(proj *project.Project, now time.Time, withTasks bool) *Snapshot {
	o := &Snapshot{Root: proj.Root, Daemons: []Daemon{}, Stalls: []Finding{}, Damaged: []string{}, proj: proj, now: now}
	// tmux answers while the queues are read.
	var panes map[string]pane.Status
	var survey sync.WaitGroup
	survey.Go(func() { panes = surveyPanes(proj) })

	for _, role := range proj.Roles {
		fact := &Role{Role: role.Name, role: role}
		if role.Path == "" {
			fact.Agent = elsewhere
		}
		o.Roles = append(o.Roles, fact)
	}
	var queues []queueState
	for _, worktree := range proj.Worktrees() {
		queues = append(queues, o.read(worktree))
	}
	if withTasks {
		o.checkTasks()
	}
	var err error
	if o.settings, err = proj.Settings(proj.Worktrees()[0]); err != nil {
		o.add(Finding{Kind: RefusedState, Cause: err.Error(), Remedy: "swarmbox doctor --fix"})
	}
	survey.Wait()

	o.findDaemons(queues)
	o.checkLanding()
	o.checkBudget()
	for _, qs := range queues {
		o.checkQueue(qs)
	}
	for _, fact := range o.Roles {
		if fact.Agent == "" {
			fact.pane = panes[fact.Role]
			fact.Agent = fact.pane.State
		}
		if fact.Agent == pane.NoTmux && (o.settings.Land != "" || o.wasStartedHeadless(fact)) {
			fact.Agent = noAgent
		}
		o.checkRole(fact)
	}
	slices.SortStableFunc(o.Stalls, byUrgency)
	o.Roles = slices.DeleteFunc(o.Roles, func(r *Role) bool { return o.hasRetired(r) && r.Waiting == 0 })
	o.Healthy = len(o.Stalls) == 0
	return o
}

func surveyPanes(proj *project.Project) map[string]pane.Status {
	var roles []pane.Role
	for _, role := range proj.Roles {
		roles = append(roles, pane.Role{Name: role.Name, Session: role.Session, Agent: role.Agent})
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return pane.Survey(ctx, tmuxcli.Server{Socket: proj.Socket()}, roles)
}

func (o *Snapshot) read(worktree string) queueState {
	qs := queueState{worktree: worktree, state: &queue.State{}}
	q, err := queue.Open(o.proj, worktree)
	if errors.Is(err, fs.ErrNotExist) {
		_, qs.err = os.Stat(worktree) // a queue that was never made is only empty
		return qs
	}
	if err != nil {
		qs.err = err
		return qs
	}
	defer q.Close()
	qs.state, qs.err = q.Inspect()
	qs.service = delivery.ServiceOf(o.proj, worktree)
	qs.repairs = q.Repairs(qs.state, o.proj.Roles)
	for _, damage := range qs.state.Damaged {
		o.Damaged = append(o.Damaged, damage.Error())
	}
	counts := q.Counts()
	for _, fact := range o.Roles {
		if fact.role.Path != worktree {
			continue
		}
		fact.fill(qs.state, counts)
		fact.heldBack = max(0, fact.Waiting-takeable(q, qs.state, fact.Role))
		fact.setback = rolestate.Of(q, fact.Role).Setbacks().Outage
		fact.served = qs.service.Alive
		fact.hadWorker = rolestate.Of(q, fact.Role).HadWorker()
		fact.blocked.Cause, fact.blocked.Since = q.Blocked(fact.Role)
		if qs.service.Alive {
			fact.Wake = rolestate.Of(q, fact.Role).WakeReport()
		}
		if qs.service.Remote {
			fact.Agent = remote
		} else if q.Listening(fact.Role) {
			fact.Agent = Headless
			if fact.running = rolestate.Of(q, fact.Role).Running(); fact.running && fact.Current == nil {
				fact.Agent = ending
			}
		}
	}
	return qs
}

func (fact *Role) fill(state *queue.State, counts queue.Counts) {
	fact.Waiting = len(state.Waiting[fact.Role])
	fact.waitingSince = state.WaitingFrom[fact.Role]
	fact.Done, fact.DoneAtLeast = counts.Done[fact.Role], counts.AtLeast
	if works := state.WorkOf(fact.Role); len(works) > 0 {
		w := works[0]
		fact.work = w
		fact.Current = &Work{
			ID: w.Items[0].Get(protocol.ID), Title: workTitle(w), Path: w.Path, Count: len(w.Items),
			Since: w.Items[0].Since(protocol.DequeuedAt), Unseen: w.Unseen, Forwarded: w.ForwardedAs(),
		}
	}
	for _, w := range state.GaveUp {
		if w.Role == fact.Role {
			fact.Failed += len(w.Items)
			fact.Done = max(0, fact.Done-len(w.Items))
		}
	}
}

// Title is the few words by which a person knows a handoff.
func Title(h *protocol.Handoff) string {
	for _, header := range []protocol.Header{protocol.Task, protocol.Message} {
		if text := h.Get(header); text != "" {
			return text
		}
	}
	return h.Get(protocol.Type) + " from " + h.Get(protocol.From)
}

func workTitle(w *queue.Work) string {
	if len(w.Items) == 1 {
		return Title(w.Items[0].Handoff)
	}
	return strconv.Itoa(len(w.Items)) + ": " + Title(w.Items[0].Handoff) + ", …"
}
