package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/config"
)

// A Command is how to start an agent.
type Command struct {
	Args, Variables []string
	Policy          *sandbox.Policy // if it runs in the sandbox, which then has its other variables
}

// AgentCommand returns what to run in a role's pane, after writing the files that a
// known client is pointed to.
func (plan *Plan) AgentCommand(role config.Role) (args, variables []string, err error) {
	c := Command{}
	if c.Variables, err = AgentEnvironment(role.Name, Links{Root: plan.Root, Worktree: role.Path}); err == nil {
		err = plan.addAgent(&c, role, nil, false)
	}
	return c.Args, c.Variables, err
}

// HeadlessCommand is AgentCommand for one piece of work, which comes on stdin. Any
// agent but a client that RunsHeadless is given as it is, and needs HeadlessPrompt.
// Under `land` it is for the task's folder; otherwise that is nil.
func (plan *Plan) HeadlessCommand(role config.Role, folder *workspace.Folder) (c Command, err error) {
	// An agent that is itself `swarmbox work ROLE -- COMMAND` stands for that command, which is not confined.
	if folder != nil && plan.Parsed.Sandboxed() && role.Agent != BinaryName {
		c.Variables = roleVariables(role.Name)
		c.Policy, err = InClone{Project: plan.Project, Settings: plan.Parsed, Folder: folder}.Policy()
	} else {
		links := Links{Root: plan.Root, Worktree: role.Path, Owner: "work " + role.Name}
		c.Variables, err = AgentEnvironment(role.Name, links)
	}
	if err == nil {
		err = plan.addAgent(&c, role, folder, true)
	}
	return c, err
}

func (plan *Plan) addAgent(c *Command, role config.Role, folder *workspace.Folder, headless bool) error {
	client, known := clients.Lookup(role.Agent)
	if !known || headless && !client.RunsHeadless() {
		c.Args = append([]string{role.Agent}, plan.window(role.Name).Args...)
		return nil
	}
	launch, err := plan.launch(role, folder, headless)
	if err != nil {
		return err
	}
	if c.Policy != nil {
		launch.Sandboxed, launch.Dir = true, filepath.Join(c.Policy.Home, ownInHome)
	}
	command := client.Command(launch)
	if slices.ContainsFunc(command.Args, func(arg string) bool { return len(arg) > maxArgument }) {
		return fmt.Errorf("the prompts of %s are over the %d KB that %s can be given; "+
			"move a part to a file that they refer to", role.Name, maxArgument/1000, role.Agent)
	}
	c.Args, c.Variables = command.Args, append(c.Variables, command.Env...)
	if c.Policy == nil {
		return writeFiles(launch.Dir, command.Files)
	}
	for name, text := range command.Files {
		c.Policy.Files[filepath.Join(ownInHome, name)] = text
	}
	_, err = client.Admit(c.Policy)
	return err
}

// maxArgument is just under Linux's limit for one argument.
const maxArgument = 130_000

// ClientDir is for the files that a role's client is given. It lies beside the
// helpers' links, where no agent can change what the next start is given.
func ClientDir(root string, role config.Role) (string, error) {
	return Links{Root: root, Worktree: role.Path, Owner: "files " + role.Name}.dir()
}

func (plan *Plan) launch(role config.Role, folder *workspace.Folder, headless bool) (clients.Launch, error) {
	prompts, promptsErr := promptText(plan.Root, role)
	dir, dirErr := ClientDir(plan.Root, role)
	err := errors.Join(promptsErr, dirErr)
	if err != nil {
		return clients.Launch{}, err
	}
	launch := clients.Launch{
		Display: role.Display, Worktree: role.Path, Dir: dir, Extra: plan.window(role.Name).Args,
		Instructions: introduction(role) + howToHandOn + "\n\n" + prompts,
		Prompt:       introduction(role),
		Headless:     headless,
		Unconfined:   plan.Parsed.Unconfined,
		Cap:          plan.Cap,
		Commands:     everydayCommands(),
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
	if plan.Parsed.Land != "" {
		return launch, nil
	}
	layout, err := gitcli.Repo{Dir: role.Path}.Layout()
	launch.GitDirs = []string{layout.Common, layout.GitDir}
	return launch, err
}

// everydayCommands are what a client with no sandbox runs without a dialog.
func everydayCommands() []string {
	commands := append(agentHelpers(), "cat") // Gemini CLI's own tool reads nothing that git ignores
	for name := range strings.FieldsSeq("add commit status diff log show rev-parse mv rm restore checkout merge") {
		commands = append(commands, "git "+name)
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
	// The root is found from the worktree, also where a container has moved it.
	replaced := []string{cli.RootVariable, cli.RoleVariable, cli.WorkerVariable, "PATH", "PWD"}
	variables := slices.DeleteFunc(gitcli.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(replaced, name)
	})
	variables = append(variables, "PATH="+helpers+":"+os.Getenv("PATH"), "PWD="+links.Worktree)
	return append(variables, roleVariables(role)...), nil
}

func roleVariables(worker string) []string {
	role, n := protocol.SplitWorker(worker)
	return []string{cli.RoleVariable + "=" + role, cli.WorkerVariable + "=" + strconv.Itoa(n)}
}
