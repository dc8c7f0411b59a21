package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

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
	return &protocol.Refusal{Token: protocol.TaskCancelled, Problem: "the person has cancelled " + what + ".",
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
	return "    " + strings.Join(protocol.Abridge(files, 20, protocol.Printable), "\n    ")
}

// review has the agent look once at what it leaves uncommitted and, under `audit
// on`, at the whole commit. The same call again passes.
func (h *handover) review() (passed bool, err error) {
	role, q := h.Role.Name, h.outbox.Queue
	files := h.uncommitted()
	left := strings.Join(files, "\x00")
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
