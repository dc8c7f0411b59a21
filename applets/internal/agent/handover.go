package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// A handover is one handoff that is being checked and queued. The outbox is locked meanwhile.
type handover struct {
	*Agent
	outbox    *queue.Outbox
	draft     *protocol.Draft
	work      *queue.Work // what the role has been shown and not completed, or nil
	given     string      // the draft's path as it was typed, or the option that stands for a draft
	draftPath string
	out       Output
	collected bool // it comes from a task's folder, where its agent has reviewed it
}

func (h *handover) audited() bool {
	return h.Settings.Audit && h.draft.Type == protocol.GitHandoff && h.draft.Action != protocol.Back
}

// send queues the handoff, unless it is refused or the agent must review it first.
func (h *handover) send() (queued bool, err error) {
	d := h.draft
	d.Priority = cmp.Or(d.Priority, priorityOf(h.work))
	var handsOn *queue.Work
	if d.Type == protocol.GitHandoff || d.Action == protocol.Ask {
		if handsOn, err = h.followChain(); err != nil || h.outbox.Queued != "" {
			return err == nil, err
		}
	}
	if d.Type == protocol.GitHandoff && !h.collected {
		if passed, err := h.review(); !passed {
			return false, err
		}
	}
	if d.Head != "" || d.Action == protocol.Ask {
		if err := h.putDown(d.Head); err != nil {
			return false, err
		}
	}
	if d.Action == "" {
		d.Head = "" // outside the chain, the file stays as SwarmForge writes it
	}
	if err := h.markIfHeld(); err != nil {
		return false, err
	}
	h.setBase()
	secrets := setup.Secrets(h.Settings)
	d.Note, d.Title, d.Message = secrets.Blank(d.Note), secrets.Blank(d.Title), secrets.Blank(d.Message)
	err = h.outbox.Send(h.Role.Name, d, handsOn, h.Env.Now())
	return err == nil, err
}

// priorityOf returns the priority that a handoff takes from the role's work, which may be nil.
func priorityOf(work *queue.Work) string {
	if work == nil || !protocol.IsPriority(work.Items[0].Priority()) {
		return protocol.DefaultPriority
	}
	return work.Items[0].Priority()
}

// followChain checks a handoff against the chain and the role's work, and fills
// in what follows from those. It returns the work that is handed on, if any.
func (h *handover) followChain() (*queue.Work, error) {
	d, chain := h.draft, h.Settings.Chain
	if h.Settings.Land != "" && !h.outbox.Cancelled(h.Role.Name, d.Task) {
		if err := h.checkTask(); err != nil {
			return nil, err
		}
	}
	if chain.Next(h.Role.Name) == nil {
		return h.work, nil
	}
	if d.Action != protocol.Ask {
		meaning, _, err := chain.Route(h.Role.Name, d.To, d.Action)
		if err != nil {
			return nil, h.wrongRecipient(err, d.Action == "")
		}
		if meaning == protocol.Side {
			d.Action = ""
			return nil, nil
		}
		d.Action = protocol.Pass
		if meaning == protocol.Rework {
			d.Action = protocol.Back
		}
	}
	if h.outbox.Cancelled(h.Role.Name, d.Task) {
		return nil, taskCancelled("task " + protocol.Quote(d.Task))
	}
	if err := h.joinWork(); err != nil || h.outbox.Queued != "" || d.Action == protocol.Ask {
		return h.work, err
	}
	return h.work, h.checkMerged(d.Head, h.items())
}

// joinWork ties the handoff to the role's current work.
func (h *handover) joinWork() error {
	d := h.draft
	if h.work == nil {
		return nil
	}
	owed := h.owed(h.outbox.Queue, h.work)
	items := h.items()
	switch sent := h.work.SentFor(d.Task); {
	case len(items) > 0 && !slices.ContainsFunc(items, func(item *queue.Item) bool { return !h.isFinal(item) }):
		return h.invalid("task %s has been round the chain, and your current work is MERGE_ONLY: do not forward it. "+
			"Merge it and run done_with_current.sh. Further changes need a task name of their own.",
			protocol.Quote(d.Task))
	case sent != nil && sent.Get(protocol.Commit) == d.Commit && sent.Get(protocol.ActionHeader) == string(d.Action):
		h.Env.Notef("Task %s was handed on at that commit before, and is not sent again.", protocol.Quote(d.Task))
		h.outbox.Queued = sent.Path
		return h.outbox.Dir.Sync(path.Dir(sent.File)) // the call that sent it may have died before its sync
	case sent != nil && h.Settings.Land != "":
		return h.invalid("task %s has been handed on already, and later commits stay out of it. "+
			"Run done_with_current.sh.",
			protocol.Quote(d.Task))
	}
	// The commit carries all that the role has merged, but only one task is at fault.
	if d.Action == protocol.Pass {
		for _, task := range owed {
			if task != d.Task && !slices.Contains(d.Covers, task) {
				d.Covers = append(d.Covers, task)
			}
		}
	}
	for _, item := range h.items() {
		d.Follows = append(d.Follows, item.Get(protocol.ID))
	}
	return nil
}

// items returns the part of the role's work that the handoff is about.
func (h *handover) items() (items []*queue.Item) {
	if h.work == nil {
		return nil
	}
	tasks := map[string]bool{h.draft.Task: true}
	isSent := func(task string) bool { return tasks[task] }
	for _, task := range h.draft.Covers {
		tasks[task] = true
	}
	for _, item := range h.work.Items {
		if h.meaning(item) != protocol.Side && slices.ContainsFunc(item.Tasks(), isSent) {
			items = append(items, item)
		}
	}
	return items
}

func (h *handover) invalid(format string, args ...any) error {
	var faults protocol.Faults
	faults.Add(h.draft.Line(protocol.Task), format, args...)
	return h.draft.Refuse(h.given, faults)
}

// markIfHeld marks the task as held if the daemon is going to hold it. Otherwise the role
// could accept another task before the daemon gets there. The daemon corrects a wrong mark.
func (h *handover) markIfHeld() error {
	d := h.draft
	lastReturn := func(item *queue.Item) bool { return item.Get(protocol.ReturnsLeft) == "0" }
	held := d.Action == protocol.Ask ||
		d.Action == protocol.Pass && h.Settings.NeedsApproval(h.Role.Name) ||
		d.Action == protocol.Back && slices.ContainsFunc(h.items(), lastReturn)
	if !held || h.Settings.Land != "" {
		return nil
	}
	return h.outbox.MarkHeld(h.Role.Name, d.Task, true)
}

func (a *Agent) meaning(item *queue.Item) protocol.Meaning {
	return a.Settings.Chain.MeaningOf(item.Handoff)
}

func (a *Agent) isFinal(item *queue.Item) bool { return a.meaning(item) == protocol.Final }

// owed returns the tasks of some work that the role has yet to hand on.
func (a *Agent) owed(q *queue.Queue, work *queue.Work) (tasks []string) {
	if a.Settings.Chain.Next(a.Role.Name) == nil {
		return nil
	}
	anyCancelled := q.Cancelled(a.Role.Name, "")
	seen := map[string]bool{}
	for _, item := range work.Items {
		if !a.meaning(item).Owes() || item.Get(protocol.Forwarded) != "" {
			continue
		}
		for _, task := range item.Tasks() {
			if !seen[task] && work.SentFor(task) == nil && !(anyCancelled && q.Cancelled(a.Role.Name, task)) {
				tasks = append(tasks, task)
			}
			seen[task] = true
		}
	}
	return tasks
}

// The gates ask git, and not the agent. Each refusal names a step that mends it,
// and never one that commits or discards what the agent may not have written.

func (a *Agent) wrongRecipient(cause error, inDraft bool) error {
	repair := strings.TrimSuffix(a.endings(), "\n")
	if inDraft {
		repair = "Write this line in the draft, and send it again:\n  to: " +
			strings.Join(a.Settings.Chain.Next(a.Role.Name), ",")
	}
	return &protocol.Refusal{Token: protocol.WrongRecipient, Problem: cause.Error() + ".", Repair: repair}
}

func taskCancelled(what string) error {
	return &protocol.Refusal{Token: protocol.TaskCancelled, Problem: "the person has cancelled or corrected " + what + ".",
		Repair: "Stop working on it, and hand none of it on. Run ready_for_next.sh to see what is left to do."}
}

// checkMerged refuses a commit that lacks some of what the role was given, or
// that has a conflict left in it.
func (a *Agent) checkMerged(commit string, items []*queue.Item) error {
	checked := map[string]bool{"": true, commit: true}
	for _, item := range items {
		required := []string{cmp.Or(item.Get(protocol.Head), item.Get(protocol.Commit))}
		if a.meaning(item) == protocol.Rework {
			required = append(required, item.Get(protocol.Base)) // only a conflict brings one that the head lacks
		}
		for _, given := range required {
			if checked[given] {
				continue
			}
			checked[given] = true
			if err := a.checkContains(commit, given, item.Get(protocol.From)); err != nil {
				return err
			}
		}
	}
	// In the root, a merge that is not of the role's mail may be the person's.
	gitDir := cmp.Or(project.GitLink(a.Dir), filepath.Join(a.Dir, ".git"))
	if !a.inRoot() && project.Exists(filepath.Join(gitDir, "MERGE_HEAD")) {
		return &protocol.Refusal{Token: protocol.MergeRequired,
			Problem: "a merge is still open in " + a.Dir + ".",
			Repair:  "Mend any conflict, `git add` those files and `git commit --no-edit`. Then try again."}
	}
	return nil
}

func (a *Agent) checkContains(commit, given, sender string) error {
	// A commit that git does not know is not merged either, and the merge says more.
	files, err := a.repo().UnresolvedFiles(commit, given)
	if errors.Is(err, gitcli.ErrNoAncestor) {
		refusal := &protocol.Refusal{Token: protocol.MergeRequired,
			Problem: fmt.Sprintf("commit %s lacks %s, which you were given.", protocol.Short(commit),
				protocol.Short(given)),
			Repair: "Run this and do as it says, then try again:\n" +
				protocol.MergeLine(config.ShellWord(sender), given)}
		if inHead, _ := a.repo().Contains("HEAD", given); inHead {
			refusal.Repair = "HEAD has it. Leave the `commit` line out of the draft, to send HEAD."
		}
		return refusal
	}
	if len(files) == 0 {
		return err
	}
	return &protocol.Refusal{Token: protocol.ConflictMarkers,
		Problem: "these files had conflicts, and still hold the markers:\n" + ListFiles(files),
		Repair:  "Mend each of them, and `git commit` those files. Then try again, with the new commit."}
}

// ListFiles names some files, a line each.
func ListFiles(files []string) string {
	return "    " + strings.Join(nameSome(files), "\n    ")
}

func nameSome(files []string) []string { return protocol.Abridge(files, 20, protocol.Printable) }

// review has the agent look once at what it leaves uncommitted and, under `audit
// on`, at the whole commit. The same call again passes.
func (h *handover) review() (passed bool, err error) {
	role, q := h.Role.Name, h.outbox.Queue
	files := h.uncommitted()
	left := strings.Join(files, "\x00")
	if h.draft.Action != "" && !h.inRoot() {
		h.draft.Left = nameSome(files)
	}
	if h.audited() {
		// With HEAD, since an old draft must not pass for a fix that the review led to.
		head, _ := h.head()
		if subject := h.draft.String() + head; q.Reviewed(role, queue.Audit) != subject {
			// Printed before it is recorded, so that no draft passes on a review never shown.
			if err := h.out.AuditRequired(h.draft, head, files); err != nil {
				return false, err
			}
			return false, errors.Join(q.MarkReviewed(role, queue.Audit, subject),
				q.MarkReviewed(role, queue.Uncommitted, left))
		}
	}
	// An agent that commits some of the files, as it was told to, is not asked about the rest again.
	told := map[string]bool{}
	for file := range strings.SplitSeq(q.Reviewed(role, queue.Uncommitted), "\x00") {
		told[file] = true
	}
	switch {
	case !slices.ContainsFunc(files, func(file string) bool { return !told[file] }):
		return true, nil
	case h.draft.Action == "" || h.inRoot():
		h.Env.Warnf("these files are uncommitted, and are not handed on:\n%s", ListFiles(files))
		return true, nil
	}
	if err := q.MarkReviewed(role, queue.Uncommitted, left); err != nil {
		return false, err
	}
	return false, &protocol.Refusal{Token: protocol.UncommittedWork,
		Problem: "these files are not in the commit, and would not be handed on:\n" + ListFiles(files),
		Repair: "`git add` and `git commit` those that are your work for this task. Leave any others as they are. " +
			"Then try again."}
}

func (h *handover) uncommitted() []string {
	files, err := h.repo().Uncommitted()
	if err != nil {
		h.Env.Warnf("cannot list the uncommitted files: %v", err)
	}
	return slices.DeleteFunc(files, func(file string) bool {
		return filepath.Join(h.Dir, file) == h.draftPath || strings.HasPrefix(file, project.RuntimeDir+"/")
	})
}

// checkFinal refuses to complete final work that is not merged.
func (a *Agent) checkFinal(work *queue.Work) error {
	final := slices.DeleteFunc(slices.Clone(work.Items), func(item *queue.Item) bool { return !a.isFinal(item) })
	if len(final) == 0 {
		return nil
	}
	head, err := a.head()
	if err != nil {
		return a.ExplainGit(err)
	}
	return a.checkMerged(head, final)
}
