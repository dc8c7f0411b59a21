package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
)

// Send checks the draft at a path, or on stdin for "-", and queues it.
func (a *Agent) Send(given string, out Output) error {
	file, err := a.readDraft(given)
	if err != nil {
		return draftNotFound(given, err)
	}
	draft, err := a.parseDraft(given, file.Data)
	if err != nil {
		return err
	}
	q, err := queue.Create(a.Project, a.Role.Path)
	if err != nil {
		return err
	}
	defer q.Close()
	outbox, err := q.LockOutbox(file)
	if err != nil {
		return draftNotFound(given, err)
	}
	defer outbox.Unlock()
	current, err := q.Current(a.Role.Name)
	if err != nil {
		return err
	}
	audited := a.Settings.Audit && draft.Type == protocol.GitHandoff
	if outbox.Queued == "" {
		if faults := a.applyChain(draft, current); len(faults) > 0 {
			return draft.Refuse(given, faults)
		}
		if audited {
			if passed, err := a.audit(q, draft, file.Path, out); !passed {
				return err
			}
		}
		if err := outbox.Send(a.Role.Name, draft, current, a.Env.Now()); err != nil {
			return err
		}
	}
	if err := out.Queued(outbox.Queued); err != nil {
		return fmt.Errorf("%w\nThe handoff is queued all the same. Sending the same draft file again is safe", err)
	}
	if err := outbox.Finish(a.Role.Name, audited); err != nil {
		a.Env.Warnf("the handoff is queued, so do not send it again, but: %v", err)
	}
	WarnUnserved(a.Env, a.Project, outbox)
	if current != nil {
		a.Env.Notef("You still have work in process. When it is finished, run done_with_current.sh.")
	}
	return nil
}

func (a *Agent) readDraft(given string) (*queue.DraftFile, error) {
	if given == "-" {
		return queue.DraftFrom(given, a.Env.Stdin)
	}
	return queue.ReadDraft(a.Env.Abs(given))
}

func draftNotFound(given string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return cli.Failf("Draft file not found: %s\n"+
			"Write the draft first. A draft is deleted once it is queued, so do not send one twice.", given)
	}
	return err
}

// parseDraft refuses a draft with all its faults at once, its commit's too.
func (a *Agent) parseDraft(given string, data []byte) (*protocol.Draft, error) {
	draft, faults := protocol.ParseDraft(data, a.Project.Roles.Names())
	var gitErr error
	if draft.Commit != "" && draft.Type != protocol.Note {
		var problem string
		problem, gitErr = CheckCommit(a.objects(), draft.Commit)
		if problem != "" {
			faults.Add(draft.Line(protocol.Commit), "%s", problem)
		}
		draft.Commit = strings.ToLower(draft.Commit)
	}
	if len(faults) > 0 {
		return nil, draft.Refuse(given, faults)
	}
	if gitErr != nil {
		return nil, a.ExplainGit(gitErr)
	}
	return draft, nil
}

// WarnUnserved tells a sender whose mail will not move.
func WarnUnserved(env *cli.Env, proj *project.Project, out *queue.Outbox) {
	if !out.Served && !delivery.ServiceOf(proj, out.Queue.Worktree).Alive {
		env.Warnf("no handoffd daemon serves this outbox. The handoff is safe, and waits until `swarmbox up` or `handoffd` starts one.")
	}
}

func (a *Agent) applyChain(draft *protocol.Draft, current *queue.Work) (faults protocol.Faults) {
	if draft.Type != protocol.GitHandoff || current == nil || current.Unseen {
		return nil
	}
	chain, work := a.Settings.Chain, current.Handoffs()
	if chain.Finishes(work, draft.Task) {
		faults.Add(draft.Line(protocol.Task), "task %s has been round the chain, and your current work is MERGE_ONLY: do not forward it. "+
			"Merge it and run done_with_current.sh. Further changes need a task name of their own.", protocol.Quote(draft.Task))
	}
	draft.Covers = chain.Covered(a.Role.Name, work, draft.Task)
	return faults
}

// audit lets a draft pass that the agent was already asked to review.
func (a *Agent) audit(q *queue.Queue, draft *protocol.Draft, draftPath string, out Output) (passed bool, err error) {
	if passed, err := q.Audited(a.Role.Name, draft); passed || err != nil {
		return passed && err == nil, err
	}
	files, err := gitcli.Repo{Dir: a.Role.Path}.Uncommitted()
	if err != nil {
		a.Env.Warnf("cannot list the uncommitted files: %v", err)
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		return filepath.Join(a.Role.Path, file) == draftPath || strings.HasPrefix(file, project.RuntimeDir+"/")
	})
	// Printed before it is recorded, so that no draft passes on a review never shown.
	if err := out.AuditRequired(draft, files); err != nil {
		return false, err
	}
	return false, q.AuditAsked(a.Role.Name, draft)
}
