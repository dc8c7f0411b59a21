// Package operator holds the applets with which a person sees and steers a
// swarm. All work with the daemon down, and those that report change nothing.
package operator

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// An overview is a swarm at one moment, as status shows it and wait judges it.
type overview struct {
	Healthy bool         `json:"healthy"`
	Root    string       `json:"root"`
	Daemons []daemonFact `json:"daemons"`
	Roles   []*roleFact  `json:"roles"`
	Stalls  []stall      `json:"stalls"`
	Damaged []string     `json:"damaged"`

	project  *queue.Project
	settings protocol.Settings
	now      time.Time
}

type daemonFact struct {
	Name    queue.Daemon `json:"name"`
	Host    string       `json:"host"`
	PID     int          `json:"pid"`
	Version string       `json:"version"`
	Remote  bool         `json:"remote,omitempty"`
}

type roleFact struct {
	Role        string              `json:"role"`
	Agent       pane.State          `json:"agent"`
	Waiting     int                 `json:"waiting"`
	Current     *workFact           `json:"current"`
	Done        int                 `json:"done"`
	DoneAtLeast bool                `json:"done_at_least,omitempty"`
	Failed      int                 `json:"failed"`
	Wake        protocol.WakeReport `json:"wake,omitzero"`

	role         protocol.Role
	pane         pane.Status
	work         *queue.Work
	waitingSince time.Time
}

type workFact struct {
	Title     string    `json:"title"`
	Path      string    `json:"path"`
	Count     int       `json:"count"`
	Since     time.Time `json:"since"`
	Unseen    bool      `json:"unseen,omitempty"`
	Forwarded string    `json:"forwarded,omitempty"`
}

// The states of an agent that no pane on this machine shows.
const (
	headless  pane.State = "headless"
	remote    pane.State = "remote"
	elsewhere pane.State = "unseen" // its worktree, or its machine, cannot be reached from here
)

// A holding is what one worktree's queue says.
type holding struct {
	worktree string
	state    *queue.State
	service  queue.Service
	tangles  []queue.Tangle
	err      error
}

func takeOverview(project *queue.Project, now time.Time) *overview {
	o := &overview{Root: project.Root, Daemons: []daemonFact{}, Stalls: []stall{}, Damaged: []string{}, project: project, now: now}
	// tmux answers while the queues are read.
	var panes map[string]pane.Status
	var survey sync.WaitGroup
	survey.Go(func() { panes = surveyPanes(project) })

	for _, role := range project.Roles {
		fact := &roleFact{Role: role.Name, role: role}
		if role.Path == "" {
			fact.Agent = elsewhere
		}
		o.Roles = append(o.Roles, fact)
	}
	var holdings []holding
	for _, worktree := range project.Worktrees() {
		holdings = append(holdings, o.read(worktree))
	}
	var err error
	if o.settings, err = project.Settings(project.Worktrees()[0]); err != nil {
		o.add(stall{Kind: refused, Cause: err.Error(), Remedy: "swarmbox doctor --fix"})
	}
	survey.Wait()

	o.findDaemons(holdings)
	for _, h := range holdings {
		o.checkQueue(h)
	}
	for _, fact := range o.Roles {
		if fact.Agent == "" {
			fact.pane = panes[fact.Role]
			fact.Agent = fact.pane.State
		}
		o.checkRole(fact)
	}
	o.Healthy = len(o.Stalls) == 0
	return o
}

func surveyPanes(project *queue.Project) map[string]pane.Status {
	var roles []pane.Role
	for _, role := range project.Roles {
		roles = append(roles, pane.Role{Name: role.Name, Session: role.Session, Agent: role.Agent})
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return pane.Survey(ctx, tmuxcli.Server{Socket: project.Socket()}, roles)
}

func (o *overview) read(worktree string) holding {
	h := holding{worktree: worktree, state: &queue.State{}}
	q, err := o.project.Open(worktree)
	if errors.Is(err, fs.ErrNotExist) {
		_, h.err = os.Stat(worktree) // a queue that was never made is only empty
		return h
	} else if h.err = err; err != nil {
		return h
	}
	defer q.Close()
	h.state, h.err = q.Inspect()
	h.service, h.tangles = o.project.Service(q), q.Tangles(h.state, o.project.Roles)
	for _, damage := range h.state.Damaged {
		o.Damaged = append(o.Damaged, damage.Error())
	}
	tally := q.Tally()
	for _, fact := range o.Roles {
		if fact.role.Path != worktree {
			continue
		}
		fact.fill(h.state, tally)
		if h.service.Alive {
			fact.Wake = q.WakeReport(fact.Role)
		}
		if h.service.Remote {
			fact.Agent = remote
		} else if q.Listening(fact.Role) {
			fact.Agent = headless
		}
	}
	return h
}

func (fact *roleFact) fill(state *queue.State, tally queue.Tally) {
	fact.Waiting, fact.waitingSince = len(state.Waiting[fact.Role]), state.WaitingFrom[fact.Role]
	fact.Done, fact.DoneAtLeast = tally.Done[fact.Role], tally.AtLeast
	if works := state.WorkOf(fact.Role); len(works) > 0 {
		w := works[0]
		fact.work = w
		fact.Current = &workFact{workTitle(w), w.Path, len(w.Items), w.Items[0].Since(protocol.DequeuedAt), w.Unseen, w.ForwardedAs()}
	}
	for _, w := range state.GaveUp {
		if w.Role == fact.Role {
			fact.Failed, fact.Done = fact.Failed+len(w.Items), max(0, fact.Done-len(w.Items))
		}
	}
}

// title is the few words by which a person knows a handoff.
func title(h *protocol.Handoff) string {
	for _, header := range []protocol.Header{protocol.Task, protocol.Message} {
		if text := h.Get(header); text != "" {
			return text
		}
	}
	return h.Get(protocol.Type) + " from " + h.Get(protocol.From)
}

func workTitle(w *queue.Work) string {
	if len(w.Items) == 1 {
		return title(w.Items[0].Handoff)
	}
	return strconv.Itoa(len(w.Items)) + ": " + title(w.Items[0].Handoff) + ", …"
}

func (o *overview) age(since time.Time) string { return cli.Age(o.now.Sub(since)) }
