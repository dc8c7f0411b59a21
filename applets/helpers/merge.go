package helpers

import (
	"errors"
	"fmt"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
)

// Merge is merge_and_process.
func Merge(env *cli.Env) error {
	operands, err := env.Flags().Operands(2, 2)
	if err != nil {
		return err
	}
	sender, commit := protocol.Printable(operands[0]), strings.ToLower(operands[1])
	if len(commit) < 4 || strings.Trim(commit, "0123456789abcdef") != "" {
		return cli.Usagef("%s is not a commit's id; copy the line from the PAYLOAD", protocol.Quote(operands[1]))
	}
	agent, err := identify(env, "Unknown role")
	if err != nil {
		return err
	}
	if err := agent.Merge(sender, commit); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "MERGED: %s %s\n", sender, commit)
	return err
}

// Merge merges a commit, given by the start of its id, into the role's worktree.
func (a *Agent) Merge(sender, commit string) error {
	if err := a.Project.CheckLink(a.Role.Path); err != nil {
		return err
	}
	// git would walk up, and merge into the branch of whatever checkout is above.
	if !queue.HasCheckout(a.Role.Path) && a.Role.Path != a.Project.Root {
		return cli.Failf("Cannot merge: %s is not a git worktree.\nSee `swarmbox doctor`.", a.Role.Path)
	}
	repo := gitcli.Repo{Dir: a.Role.Path}
	object, err := repo.ByPrefix(commit)
	switch {
	case errors.Is(err, gitcli.ErrMissing), errors.Is(err, gitcli.ErrAmbiguous), errors.Is(err, gitcli.ErrOnlyRef):
		return cli.Failf("Cannot merge %s: it is %v.\nCopy the line from the PAYLOAD. If you did, run: done_with_current.sh --fail 'unknown commit'", commit, err)
	case err != nil:
		return a.explainGit(err)
	case object.Type != "commit":
		return cli.Failf("Cannot merge %s: it is a %s, not a commit.\nCopy the line from the PAYLOAD.", commit, object.Type)
	}
	err = repo.Merge(object.ID, "Merge "+commit+" from "+sender)
	if err == nil {
		return nil
	}
	again := "run `merge_and_process " + sender + " " + commit + "` again"
	if files, _ := repo.Conflicts(); len(files) > 0 {
		return cli.Failf("MERGE_CONFLICT: these files in %s have conflicts:\n- %s\nThe merge is left open. Mend each file, `git add` it, `git commit --no-edit`, and %s.",
			a.Role.Path, strings.Join(files, "\n- "), again)
	} else if open, _ := repo.Merging(); open {
		return cli.Failf("A merge is still open in %s (%v)\nFinish it with `git commit --no-edit`, and %s.", a.Role.Path, err, again)
	}
	return cli.Failf("Nothing was merged or discarded: %v\nIf uncommitted changes are in the way, commit them and %s.", err, again)
}
