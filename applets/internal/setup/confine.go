package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// Confine returns the arguments that run a command on agents' code in a worktree.
// If any of the project's agents has a sandbox, so has the command: it writes only
// there, in the caches and in a temporary folder, and its network follows `confine`.
func Confine(proj *project.Project, settings config.Settings, folder *workspace.Folder, args ...string) (
	[]string, error) {
	worktree := folder.Dir
	if !confinesCommands(proj.Roles, settings) {
		return args, nil
	}
	box, err := baseSandbox(proj.Root, worktree, settings)
	if err := errors.Join(err, checkSandbox([]string{"bwrap"})); err != nil {
		return nil, err
	}
	box.ReadOnly = append(box.ReadOnly, folder.History())
	return inSandbox(box, worktree, args), nil
}

// ConfineGit is Confine with what git needs to change the worktree, for a command
// that is yet to be added. There git would run what an agent wrote: a submodule's
// settings, or a filter or hook that the person's settings name by a relative path.
func ConfineGit(proj *project.Project, settings config.Settings, worktree string) ([]string, error) {
	if !confinesCommands(proj.Roles, settings) {
		return nil, nil
	}
	box, err := agentSandbox(proj.Root, worktree, settings)
	if err != nil {
		return nil, err
	}
	return inSandbox(box, worktree, nil), nil
}

// Worktree returns a role's checkout, confined once a sandboxed agent has been there.
func (plan *Plan) Worktree(role config.Role) (repo gitcli.Repo, err error) {
	repo.Dir = role.Path
	if link := project.GitLink(role.Path); link != "" && project.Exists(filepath.Join(link, usedFile)) {
		repo.Sandbox, err = ConfineGit(plan.Project, plan.Parsed, role.Path)
	}
	return repo, err
}

// Sandboxes reports whether a role's agent runs in a sandbox of our making.
func (plan *Plan) Sandboxes(role config.Role) bool {
	client, _ := clients.Lookup(role.Agent)
	_, listed := plan.Roles.Find(role.Name)
	return listed && !plan.Parsed.Unconfined && client.Sandboxes(plan.window(role.Name).Args)
}

func inSandbox(box *clients.Sandbox, worktree string, args []string) []string {
	if runtime.GOOS == "darwin" {
		return append([]string{"/usr/bin/sandbox-exec", "-p", seatbeltProfile(box)}, args...)
	}
	return slices.Concat(bubblewrap(box), []string{"--chdir", resolve(worktree), "--"}, args)
}

func confinesCommands(roles config.Roles, settings config.Settings) bool {
	return !settings.Unconfined && slices.ContainsFunc(roles, func(role config.Role) bool {
		client, _ := clients.Lookup(role.Agent)
		return client.Sandboxes(nil)
	})
}

const bubblewrapOptions = "--unshare-all --die-with-parent --new-session --cap-drop ALL " +
	"--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --setenv TMPDIR /tmp"

func bubblewrap(box *clients.Sandbox) []string {
	// A shell in the worktree would look for it in the relative folders of PATH too.
	program, _ := exec.LookPath("bwrap") // checkSandbox explains a failure
	args := append([]string{cmp.Or(program, "bwrap")}, strings.Fields(bubblewrapOptions)...)
	if box.Network {
		args = append(args, "--share-net")
	}
	// A read-only socket still answers, and these would run any command outside.
	tmux := filepath.Dir(project.OwnSocket(box.Root))
	for _, path := range []string{tmux, "/run/user", "/run/dbus", "/run/docker.sock"} {
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			args = append(args, "--tmpfs", resolve(path))
		case err == nil:
			args = append(args, "--ro-bind", os.DevNull, resolve(path))
		}
	}
	bind := func(option string, paths ...string) {
		for _, path := range paths {
			args = append(args, option, resolve(path), resolve(path))
		}
	}
	bind("--ro-bind", box.Root)
	bind("--bind", box.Write...)
	bind("--ro-bind", box.ReadOnly...)
	return args
}

// seatbeltProfile is for macOS, where the last rule that matches wins.
func seatbeltProfile(box *clients.Sandbox) string {
	profile := "(version 1)(allow default)(deny file-write* appleevent-send lsopen)"
	rule := func(verb string, paths ...string) {
		for _, path := range paths {
			profile += fmt.Sprintf("(%s file-write* (subpath %s))", verb, strconv.Quote(resolve(path)))
		}
	}
	rule("allow", "/dev", "/tmp", os.TempDir())
	rule("deny", box.Root, filepath.Dir(project.OwnSocket(box.Root)))
	rule("allow", box.Write...)
	rule("deny", box.ReadOnly...)
	reach := "localhost:*"
	if box.Network {
		reach = "*:*"
	}
	return profile + `(deny network-outbound)(allow network-outbound (remote ip "` + reach + `")` +
		` (literal "/private/var/run/mDNSResponder"))`
}

// resolve follows links, since both sandboxes go by a file's real path.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return resolved
}

// Confinement returns the lines that tell a person how this machine's agents are
// held, and what that leaves open. It fails if a sandbox could not start.
func (plan *Plan) Confinement() (lines []string, err error) {
	settings := plan.Parsed
	var sentences, needs []string
	roles := map[string][]string{}
	for _, role := range plan.LocalRoles() {
		client, known := clients.Lookup(role.Agent)
		if !known {
			continue
		}
		if plan.Sandboxes(role) {
			needs = append(needs, client.SandboxNeeds...)
		}
		sentence := plan.describe(client, role, settings)
		if roles[sentence] == nil {
			sentences = append(sentences, sentence)
		}
		roles[sentence] = append(roles[sentence], role.Name)
	}
	for _, sentence := range sentences {
		lines = append(lines, strings.Join(roles[sentence], ", ")+": "+sentence)
	}
	if settings.Check != "" && confinesCommands(plan.Roles, settings) {
		needs = append(needs, "bwrap")
		lines = append(lines, "The check runs in a sandbox too.")
	}
	if needs != nil && !settings.OpenNetwork {
		lines = append(lines,
			"A sandbox has no network, so no new dependency can be fetched; `confine writes` opens it.")
	}
	return lines, checkSandbox(needs)
}

func (plan *Plan) describe(client clients.Client, role config.Role, settings config.Settings) string {
	const sandboxed = " runs commands in its sandbox, and can write its worktree, its commits and shared caches"
	switch {
	case settings.Unconfined:
		return client.Name + " is not confined (`confine off`): its commands can do all that you can."
	case !client.Sandboxes(nil):
		return client.Name + " has no sandbox here: through git or the tests, it can do all that you can."
	case !plan.Sandboxes(role):
		return client.Name + " is held by your own arguments, and not by `confine`."
	case role.InRoot():
		return client.Name + sandboxed + ". In the root, that leaves every branch and git's own folder open."
	case settings.Land == "":
		return client.Name + sandboxed + ". Without `land`, it can move any branch."
	}
	return client.Name + sandboxed + "."
}

// checkSandbox tries the programs that a sandbox needs, inside the command outer if there is
// one: a system may allow a bubblewrap and forbid another in it. macOS comes with its own.
func checkSandbox(programs []string, outer ...string) error {
	const otherwise = "To run agents with no sandbox, write `confine off` in swarmforge/handoff.conf"
	if runtime.GOOS != "linux" || programs == nil {
		return nil
	}
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			return fmt.Errorf("the agents' sandbox needs %s, which is not on PATH. Install the package %s.\n%s",
				name, strings.Replace(name, "bwrap", "bubblewrap", 1), otherwise)
		}
	}
	args := slices.Concat(outer, strings.Fields("bwrap "+bubblewrapOptions+" true"))
	out, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("bubblewrap cannot make the agents' sandbox here (%w): %s\n"+
			"It needs user namespaces. On Ubuntu 24.04 and later, this allows them to all programs until a reboot:\n"+
			"  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n"+
			"Elsewhere, see `sysctl user.max_user_namespaces`, or your container's options.\n%s",
			err, strings.TrimSpace(string(out)), otherwise)
	}
	return nil
}
