package agent

import (
	"cmp"
	"fmt"
	"slices"

	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
)

// Under `land`, a role's worktree holds one task's commits and nothing else. This
// file says when it moves, and move.go how.

// A hop is a task as a role received it. Work that was put down comes back as
// the same hop. The zero value is none: the worktree is at the branch's tip.
type hop struct {
	Task string `json:"task,omitempty"`
	Run  string `json:"run,omitempty"`
	Head string `json:"head,omitempty"`
	Base string `json:"base,omitempty"`
}

// A placement says what a role's worktree holds.
type placement struct {
	hop
	Start string `json:"start,omitempty"` // the commit at which it was placed for that
	Sent  string `json:"sent,omitempty"`  // the commit that was handed on, which the daemon keeps
	// Leaving is set while the worktree is on its way, and holds a mixture.
	Leaving *hop `json:"leaving,omitempty"`
	// Missed is where HEAD was when the agent was left to work in the wrong place.
	Missed string `json:"missed,omitempty"`
	// Strays are the two commits between which that work was saved.
	Strays string `json:"strays,omitempty"`
}

const placementMemo = "placement"

func (p placement) holds(h hop) bool {
	return p.hop == h && p.Leaving == nil && (h != hop{} || p.Missed == "")
}

func (a *Agent) placement(q *queue.Queue) (p placement, err error) {
	err = rolestate.Of(q, a.Role.Name).Recall(placementMemo, &p)
	return p, err
}

// hopOf returns none for a note, and for all work without `land`.
func (a *Agent) hopOf(work *queue.Work) hop {
	if work == nil || a.Settings.Land == "" || a.Settings.Chain.Next(a.Role.Name) == nil {
		return hop{}
	}
	at := slices.IndexFunc(work.Items, func(item *queue.Item) bool {
		return a.meaning(item).Owes() && item.Get(protocol.Task) != ""
	})
	if at < 0 {
		return hop{}
	}
	item := work.Items[at]
	return hop{
		Task: item.Get(protocol.Task),
		Run:  item.Get(protocol.Run),
		Head: cmp.Or(item.Get(protocol.Head), item.Get(protocol.Commit)),
		Base: item.Get(protocol.Base),
	}
}

// place puts the worktree where some work needs it, unless it is there. With no
// work, it only makes up for a move that is overdue, as after a cancellation.
func (a *Agent) place(q *queue.Queue, work *queue.Work) error {
	to := a.hopOf(work)
	if a.Settings.Land == "" || work != nil && (to == hop{} || len(a.owed(q, work)) == 0) {
		return nil
	}
	if a.MoveIn != nil {
		return a.MoveIn(false)
	}
	m := &move{Agent: a, q: q, to: to, strayed: work != nil && work.Resumed}
	return m.tryOrWarn()
}

// vacate takes the worktree to the branch's tip, before work is completed.
func (a *Agent) vacate(q *queue.Queue, work *queue.Work) error {
	if a.hopOf(work) == (hop{}) {
		return nil
	}
	if a.MoveIn != nil {
		return a.MoveIn(true)
	}
	m := &move{Agent: a, q: q}
	if len(work.Sent) > 0 {
		m.sent = work.Sent[len(work.Sent)-1].Get(protocol.Head)
	}
	return m.tryOrWarn()
}

// checkPlaced refuses a commit that was made while the worktree held something
// else.
func (h *handover) checkPlaced() error {
	if h.Settings.Land == "" {
		return nil
	}
	q, to := h.outbox.Queue, h.hopOf(h.work)
	p, err := h.placement(q)
	if err != nil {
		return err
	}
	direct := hop{Task: h.draft.Task}
	if to.Task != "" && to.Task != h.draft.Task {
		return h.invalid("your worktree holds task %s; write that name.", protocol.Quote(to.Task))
	}
	if p.holds(to) || to == (hop{}) && p.holds(direct) {
		return h.checkOwn(p)
	}
	refusal := &protocol.Refusal{Token: protocol.MergeRequired,
		Problem: "your worktree was not made ready for task " + protocol.Quote(h.draft.Task) + ".",
		Repair:  "It is ready now. Do your part there, commit it, and try again."}
	m := &move{Agent: h.Agent, q: q, to: to, strayed: true}
	if err := m.run(); err != nil {
		refusal.Repair = fmt.Sprintf("It still cannot be: %v\n%s", h.ExplainGit(err), placeAdvice)
	}
	return refusal
}

const placeAdvice = "Run ready_for_next.sh again where git can write to the repository; what you have done is kept. " +
	"If you cannot: done_with_current.sh --ask 'what is in the way'"

// checkOwn refuses a commit from elsewhere, and gives a task's first handoff its base.
func (h *handover) checkOwn(p placement) error {
	d := h.draft
	if d.Line(protocol.Commit) > 0 {
		if own, _ := h.repo().Contains("HEAD", d.Head); !own {
			return &protocol.Refusal{Token: protocol.MergeRequired,
				Problem: "commit " + d.Commit + " is not in your worktree, and may carry another task's work.",
				Repair:  "Leave the `commit` line out of the draft, to send HEAD."}
		}
	}
	// After a rebase there is none, and landing goes by the merge-base.
	if p.Head == "" && p.Start != "" {
		if based, _ := h.repo().Contains(d.Head, p.Start); based {
			d.Base = p.Start
		}
	}
	return nil
}

// queue sends the handoff. A task that was given to the role directly has no
// completion, so the worktree is vacated here, or else by the next helper.
func (h *handover) queue(handsOn *queue.Work) error {
	d, q := h.draft, h.outbox.Queue
	if h.Settings.Land != "" && d.Head != "" {
		if err := h.syncCommit(d.Head); err != nil {
			return err
		}
	}
	if h.Settings.Land == "" || d.Action == "" || h.hopOf(h.work) != (hop{}) {
		return h.outbox.Send(h.Role.Name, d, handsOn, h.Env.Now())
	}
	p, err := h.placement(q)
	if err != nil {
		return err
	}
	p.hop = hop{Task: d.Task}
	if err := rolestate.Of(q, h.Role.Name).Remember(placementMemo, p); err != nil {
		return err
	}
	if err := h.outbox.Send(h.Role.Name, d, handsOn, h.Env.Now()); err != nil {
		return err
	}
	m := &move{Agent: h.Agent, q: q, sent: d.Head}
	_ = m.tryOrWarn() // the handoff is queued, whatever becomes of the mark
	return nil
}

// MoveWorktree is the step that Agent.MoveIn has another process take: it places the
// worktree for the current work or, if done, vacates it. That caller holds the inbox's lock.
func (a *Agent) MoveWorktree(done bool) error {
	q, err := queue.Open(a.Project, a.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	work, err := q.Current(a.Role.Name)
	switch {
	case err != nil:
		return err
	case done:
		return a.vacate(q, work)
	case work != nil:
		work.Resumed = !work.Unseen
	}
	return a.place(q, work)
}
