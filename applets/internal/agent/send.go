package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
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
	h := &handover{Agent: a, outbox: outbox, draft: draft, given: given, draftPath: file.Path, out: out}
	current, err := q.Current(a.Role.Name)
	if err != nil {
		return err
	}
	if current != nil && !current.Unseen {
		h.work = current
	}
	if draft.Type == protocol.GitHandoff && a.needsFolder(current) {
		return cli.Failf("Nothing was sent: you have no folder for your work, or it is lost.\nRun ready_for_next.sh.")
	}
	if outbox.Queued == "" {
		if queued, err := h.send(); !queued {
			return err
		}
	}
	if err := out.Queued(outbox.Queued); err != nil {
		return fmt.Errorf("%w\nThe handoff is queued all the same. Sending the same draft file again is safe", err)
	}
	if err := outbox.Finish(a.Role.Name, h.audited()); err != nil {
		a.Env.Warnf("the handoff is queued, so do not send it again, but: %v", err)
	}
	a.warnIfUnserved(outbox)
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
	draft, faults := protocol.ParseDraft(data, a.Project.Roles.Addresses())
	var gitErr error
	switch {
	case draft.Commit != "" && draft.Type != protocol.Note:
		var problem string
		draft.Head, problem, gitErr = CheckCommit(a.objects(), draft.Commit)
		if problem != "" {
			faults.Add(draft.Line(protocol.Commit), "%s", problem)
		}
	case draft.Type == protocol.GitHandoff:
		draft.Head, gitErr = a.head()
	}
	draft.Commit = protocol.Short(draft.Head)
	if len(faults) > 0 {
		return nil, draft.Refuse(given, faults)
	}
	if gitErr != nil {
		return nil, a.ExplainGit(gitErr)
	}
	return draft, nil
}

func (a *Agent) warnIfUnserved(outbox *queue.Outbox) {
	if !a.apart && !outbox.Served && !delivery.ServiceOf(a.Project, outbox.Worktree).Alive {
		WarnUnserved(a.Env)
	}
}

// WarnUnserved tells a sender that its mail will not move.
func WarnUnserved(env *cli.Env) {
	env.Warnf("no handoffd daemon serves this outbox. The handoff is safe, " +
		"and waits until `swarmbox up` or `handoffd` starts one.")
}

const headHint = "`git rev-parse --short=10 HEAD` prints yours."

// CheckCommit returns the full id of a draft's commit, or else says what is wrong
// with it. An error means that git could not tell.
func CheckCommit(repo gitcli.Repo, written string) (id, problem string, err error) {
	quoted := protocol.Quote(written)
	if !protocol.IsAbbreviation(written) {
		problem = fmt.Sprintf("`commit` must be exactly 10 hexadecimal characters; got %s.", quoted)
		if id, err := repo.Commit(written); err == nil {
			return "", problem + " Write this line:\n  commit: " + id[:protocol.AbbreviationLength], nil
		}
		return "", problem + " " + headHint, nil
	}
	object, err := repo.ByPrefix(strings.ToLower(written))
	switch {
	case errors.Is(err, gitcli.ErrMissing):
		return "", "commit " + quoted + " is unknown to this repository. Commit your work first; " + headHint, nil
	case errors.Is(err, gitcli.ErrAmbiguous):
		return "", fmt.Sprintf("commit %s is ambiguous: more than one object starts with it. "+
			"`git commit --allow-empty -m handoff` makes one that is not.", quoted), nil
	case errors.Is(err, gitcli.ErrOnlyRef):
		return "", fmt.Sprintf("%s is only the name of a ref (a branch or tag), not a commit's id. "+
			"What it points to is:\n  commit: %s",
			quoted, object.ID[:protocol.AbbreviationLength]), nil
	case err == nil && object.Type != "commit":
		return "", fmt.Sprintf("%s is a %s, not a commit; %s", quoted, object.Type, headHint), nil
	}
	return object.ID, "", err
}

// head returns the commit that the role's checkout is at.
func (a *Agent) head() (string, error) {
	if err := a.Project.CheckLink(a.Dir); err != nil {
		return "", err
	}
	return a.repo().Commit("HEAD")
}

func (a *Agent) repo() gitcli.Repo { return gitcli.Repo{Dir: a.Dir} }
