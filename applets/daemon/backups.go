package daemon

import (
	"path"
	"path/filepath"
	"slices"

	"swarmbox/gitcli"
	"swarmbox/gitcli/checkout"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
	"swarmbox/protocol/queue"
	"swarmbox/protocol/rolestate"
)

// shareBackups moves the backups that a sandboxed helper could only make among its
// worktree's own refs, which do not keep `git gc` in another from their commits. It
// runs git in the root, since an agent chooses the settings of a git in its worktree.
func (d *daemon) shareBackups(worktree string) error {
	at := slices.IndexFunc(d.proj.Roles, func(role config.Role) bool { return role.Path == worktree })
	q, err := queue.Open(d.proj, worktree)
	if at < 0 || err != nil {
		return nil // the lease reports a queue that cannot be opened
	}
	defer q.Close()
	root := gitcli.Repo{Dir: d.proj.Root}.WithoutHooks()
	// A few at a time, so that a flood of them delays no mail.
	commits, err := q.Dir.ListSome(rolestate.BackupsDir, 8)
	for _, commit := range commits {
		if _, unknown := root.Commit(commit); protocol.IsCommitID(commit) && unknown != gitcli.ErrMissing {
			name := filepath.Base(project.GitLink(worktree))
			if err := checkout.ShareRef(root, name, d.proj.Roles[at].BackupRef(commit), commit); err != nil {
				return err
			}
		}
		if err := q.Dir.Remove(path.Join(rolestate.BackupsDir, commit)); err != nil {
			return err
		}
	}
	return err
}
