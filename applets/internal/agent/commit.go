package agent

import (
	"errors"
	"fmt"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol"
)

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
