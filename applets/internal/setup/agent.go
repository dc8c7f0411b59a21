package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

// AgentCommand returns what to run in a role's pane, after writing the files that a
// known client is pointed to.
func (plan *Plan) AgentCommand(role config.Role) (args, variables []string, err error) {
	return plan.command(role, Links{Root: plan.Root, Worktree: role.Path}, nil, false)
}

// HeadlessCommand is AgentCommand for one piece of work, which comes on stdin. Any
// agent but a client that RunsHeadless is given as it is, and needs HeadlessPrompt.
// Under `land` it is for the task's folder; otherwise that is nil.
func (plan *Plan) HeadlessCommand(role config.Role, folder *workspace.Folder) (args, variables []string, err error) {
	return plan.command(role, Links{Root: plan.Root, Worktree: role.Path, Owner: "work " + role.Name}, folder, true)
}

func (plan *Plan) command(role config.Role, links Links, folder *workspace.Folder, headless bool) (
	args, variables []string, err error) {
	variables, err = AgentEnvironment(role.Name, links)
	if err != nil {
		return nil, nil, err
	}
	client, known := clients.Lookup(role.Agent)
	if !known || headless && !client.RunsHeadless() {
		return append([]string{role.Agent}, plan.window(role.Name).Args...), variables, nil
	}
	launch, err := plan.launch(client, role, folder, headless)
	if err != nil {
		return nil, nil, err
	}
	command := client.Command(launch)
	if slices.ContainsFunc(command.Args, func(arg string) bool { return len(arg) > maxArgument }) {
		return nil, nil, fmt.Errorf("the prompts of %s are over the %d KB that %s can be given; "+
			"move a part to a file that they refer to", role.Name, maxArgument/1000, role.Agent)
	}
	err = writeFiles(launch.Dir, command.Files)
	return command.Args, append(variables, command.Env...), err
}

// maxArgument is just under Linux's limit for one argument.
const maxArgument = 130_000

// ClientDir is for the files that a role's client is given. It lies beside the
// helpers' links, where no agent can change what the next start is given.
func ClientDir(root string, role config.Role) (string, error) {
	return Links{Root: root, Worktree: role.Path, Owner: "files " + role.Name}.dir()
}

func (plan *Plan) launch(client clients.Client, role config.Role, folder *workspace.Folder, headless bool) (
	clients.Launch, error) {
	prompts, promptsErr := promptText(plan.Root, role)
	settings, settingsErr := plan.Project.Settings(plan.Root)
	dir, dirErr := ClientDir(plan.Root, role)
	err := errors.Join(promptsErr, settingsErr, dirErr)
	if err != nil {
		return clients.Launch{}, err
	}
	launch := clients.Launch{
		Display: role.Display, Worktree: role.Path, Dir: dir, Extra: plan.window(role.Name).Args,
		Instructions: introduction(role) + howToHandOn + "\n\n" + prompts,
		Prompt:       introduction(role),
		Headless:     headless,
		Unconfined:   settings.Unconfined,
		Commands:     everydayCommands(settings.Check),
	}
	if folder != nil {
		launch.Worktree = folder.Dir
		launch.Instructions = introduction(role) + "\n\n" + prompts
	}
	if headless {
		launch.Instructions += headlessRules
	} else {
		launch.Prompt += " Now run ready_for_next.sh and act on what it prints."
	}
	if !plan.Sandboxes(role) {
		return launch, nil
	}
	launch.Instructions += projectNotes
	if settings.Land == "" {
		launch.Sandbox, err = agentSandbox(plan.Root, role.Path, settings)
	} else if launch.Sandbox, err = baseSandbox(plan.Root, launch.Worktree, settings); err == nil {
		launch.Sandbox.Write = append(launch.Sandbox.Write, launch.Worktree+"/.git")
	}
	if err != nil {
		return launch, err
	}
	// Codex opens all of /tmp, where this holds tmux's socket and the next agent's environment.
	sockets := filepath.Dir(project.OwnSocket(plan.Root))
	launch.Sandbox.ReadOnly = append(launch.Sandbox.ReadOnly, sockets)
	return launch, os.MkdirAll(sockets, 0o700)
}

// everydayCommands are what a client with no sandbox runs without a dialog.
func everydayCommands(check string) []string {
	commands := append(agentHelpers(), "cat") // Gemini CLI's own tool reads nothing that git ignores
	for name := range strings.FieldsSeq("add commit status diff log show rev-parse mv rm restore checkout merge") {
		commands = append(commands, "git "+name)
	}
	// Clients judge each command of a list or a pipeline by itself. A part with
	// more of the shell's syntax cannot be put in their rules, and is asked about.
	for _, part := range regexp.MustCompile(`&&|[;|]|\s#.*`).Split(check, -1) {
		part = strings.TrimSpace(part)
		if part != "" && !strings.ContainsAny(part, "(),$`'\"<>*") {
			commands = append(commands, part)
		}
	}
	return commands
}

func writeFiles(dir string, contents map[string]string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	top, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer top.Close()
	files := Files{}
	for name, text := range contents {
		files[name] = []byte(text)
	}
	return files.write(top)
}

// AgentEnvironment returns the variables of a program that works as a role, after
// making its links.
func AgentEnvironment(role string, links Links) ([]string, error) {
	helpers, err := links.Make()
	if err != nil {
		return nil, err
	}
	path, _ := splitPath(links.Root, links.Worktree)
	// The root is found from the worktree, also where a container has moved it.
	replaced := []string{cli.RootVariable, cli.RoleVariable, cli.WorkerVariable, "PATH", "PWD"}
	variables := slices.DeleteFunc(gitcli.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(replaced, name)
	})
	role, n := protocol.SplitWorker(role)
	return append(variables,
		cli.RoleVariable+"="+role,
		cli.WorkerVariable+"="+strconv.Itoa(n),
		"PATH="+strings.Join(slices.Insert(path, 0, helpers), string(filepath.ListSeparator)),
		"PWD="+links.Worktree), nil
}

// WarnOfPath names the folders that the person has on PATH, and agents will not.
func WarnOfPath(env *cli.Env, worktrees ...string) {
	_, writable := splitPath(worktrees...)
	// The agents have the binary by way of their links.
	self, _ := cli.Self()
	writable = slices.DeleteFunc(writable, func(dir string) bool {
		return dir == "" || project.SameFile(filepath.Join(dir, BinaryName), self)
	})
	if len(writable) > 0 {
		env.Warnf("agents can write to these folders, so their PATH leaves them out: %s", strings.Join(writable, ", "))
	}
}

// splitPath sorts the folders on PATH into those that agents get, and those that
// they could write to: relative ones, and those in the project, a cache or the
// temporary folder. A client would run a `git` planted there outside its sandbox.
func splitPath(worktrees ...string) (safe, writable []string) {
	open := slices.Concat([]string{"/tmp", os.TempDir()}, caches(), worktrees)
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || project.Within(dir, open...) {
			writable = append(writable, dir)
		} else {
			safe = append(safe, dir)
		}
	}
	return safe, writable
}
