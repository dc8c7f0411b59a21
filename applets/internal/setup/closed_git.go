package setup

import (
	"errors"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"swarmbox/applets/internal/clients"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// outerBubblewrap hides nothing. Root needs the user namespace too in a container.
const outerBubblewrap = "bwrap --unshare-user-try --dev-bind / /"

// closesGit reports whether a role's client is started by withGitClosed. Without `land`,
// a role is on a branch, for which git needs lock files at the top of .git.
func (plan *Plan) closesGit(client clients.Client, role config.Role) bool {
	return runtime.GOOS == "linux" && client.OpensGit && plan.Parsed.Land != "" && plan.Sandboxes(role)
}

// withGitClosed returns the arguments that run a client with one thing changed: the main
// .git is read-only but for the parts that it is granted. The client's own sandbox cannot undo
// that. It guards single files, which stops no new one, and ends when git replaces the file.
//
// The client stays in our process group and session, so signals and the terminal reach it.
func withGitClosed(l clients.Launch, args []string) ([]string, error) {
	name := args[0]
	layout, layoutErr := gitcli.Repo{Dir: l.Worktree}.Layout()
	client, clientErr := exec.LookPath(name)
	bwrap, bwrapErr := exec.LookPath("bwrap")
	if err := errors.Join(layoutErr, clientErr, bwrapErr); err != nil {
		return nil, err
	}
	common := resolve(layout.Common)
	outer := append(strings.Fields(outerBubblewrap), "--ro-bind", common, common)
	for _, path := range l.Sandbox.Write {
		if project.Inside(path, layout.Common) {
			outer = append(outer, "--bind", resolve(path), resolve(path))
		}
	}
	// Outages and crashes are reported under the command's name, so bwrap goes by the client's.
	outer[0] = filepath.Join(l.Dir, name)
	return slices.Concat(outer, []string{"--", client}, args[1:]), Link(l.Dir, bwrap, []string{name})
}
