package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/clients"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/sandbox"
	"swarmbox/applets/internal/workspace"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/project"
)

const (
	// toolsFile, in the project's store, holds the sandbox.Tools.
	toolsFile = "tools.json"
	// ownInHome, in a sandbox's home, holds the helpers' links and the client's files.
	ownInHome = ".swarmbox"
)

// Policy returns the sandbox for the folder, or nil under `confine off`.
func (c InClone) Policy() (*sandbox.Policy, error) {
	if !c.Settings.Sandboxed() {
		return nil, nil
	}
	root := c.Project.Root
	store, err := workspace.Open(root, c.Settings)
	if err != nil {
		return nil, err
	}
	var tools sandbox.Tools
	answers := filepath.Join(store.Dir(), toolsFile)
	if data, _ := os.ReadFile(answers); json.Unmarshal(data, &tools) != nil {
		tools = sandbox.AskTools(root)
		data, _ = json.Marshal(tools)
		_ = os.WriteFile(answers, data, 0o600) // or else the next run asks again
	}
	// An agent that edits a cached module could otherwise make a failing check pass.
	caches := filepath.Join(store.Dir(), "caches", "agents")
	if c.Mark == process.CheckMark(root) {
		caches = filepath.Join(store.Dir(), "caches", "check")
	}
	p, err := tools.Policy(root, c.Folder.SandboxHome(), caches)
	self, errSelf := cli.Self()
	state, errState := project.StateDir(root)
	if err := errors.Join(err, errSelf, errState); err != nil {
		return nil, err
	}
	for _, name := range append(agentHelpers(), BinaryName) {
		p.Links[filepath.Join(ownInHome, name)] = self
	}
	p.Path = slices.Insert(p.Path, 0, filepath.Join(p.Home, ownInHome))
	p.Set(sandbox.Closed, state)
	p.Set(sandbox.Read, c.Folder.History())
	p.Set(sandbox.Write, c.Folder.Dir)
	p.Allow(root, c.Settings.Allow)
	p.Direct = c.Settings.OpenNetwork
	return p, nil
}

// Shell gives use a throwaway clone at a commit, or for "" at the tip, and the sandbox for it.
func (plan *Plan) Shell(ctx context.Context, commit string, use func(InClone) error) error {
	store, err := workspace.Open(plan.Root, plan.Parsed)
	if err != nil {
		return err
	}
	folder, err := store.Throwaway(ctx, fmt.Sprint("shell ", os.Getpid()))
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = os.Remove(filepath.Join(store.Dir(), toolsFile)) // so that the person's tools are asked anew
	if err = folder.Ready(workspace.Want{Head: commit}); err == nil {
		err = use(InClone{Project: plan.Project, Settings: plan.Parsed, Folder: folder})
	}
	return errors.Join(err, folder.Remove())
}

// Confinement returns the lines that tell a person how this machine's agents are held.
// It fails if they could not work that way.
func (plan *Plan) Confinement(headless bool) (lines []string, err error) {
	known := map[string]clients.Client{}
	for _, role := range plan.LocalRoles() {
		client, _ := clients.Lookup(role.Agent)
		if !client.RunsHeadless() {
			continue
		}
		known[client.Name] = client
		if headless && plan.Parsed.Land == "" && !plan.Parsed.Unconfined && len(plan.window(role.Name).Args) == 0 {
			return nil, fmt.Errorf("nobody could answer the dialogs of %s, and without `land` there is no sandbox.\n"+
				"Write `confine off` in %s to let it run any command, or give it arguments of your own in %s",
				client.Name, ConfigPath("", project.SettingsFile), config.WindowsFile)
		}
	}
	switch {
	case plan.Parsed.Unconfined && len(known) > 0:
		return []string{"There is no sandbox (`confine off`): an agent can do all that you can."}, nil
	case plan.Parsed.Land == "" && len(known) > 0:
		return []string{"Without `land` there is no sandbox: each client is held by its own permissions."}, nil
	case !plan.Parsed.Sandboxed():
		return nil, nil
	}
	reach := "the hosts of their packages and model"
	if plan.Parsed.OpenNetwork {
		reach = "your whole network"
	}
	lines = []string{"Agents, `setup` and the check run in a sandbox, with their folder and " + reach + "."}
	// At the checkout's own commit, so that the same files choose the toolchains inside and outside.
	head, err := gitcli.Repo{Dir: plan.Root}.Commit("HEAD")
	if err != nil {
		return nil, err
	}
	err = plan.Shell(context.Background(), head, func(c InClone) error {
		accounts, err := c.prove(known)
		lines = append(lines, accounts...)
		return err
	})
	return lines, err
}

// prove tries the sandbox on this machine, and says which provider and login each client will use.
func (c InClone) prove(known map[string]clients.Client) (accounts []string, err error) {
	p, err := c.Policy()
	if err != nil {
		return nil, err
	}
	// The lock lies in the person's state folder, beside the clone.
	if out, err := c.try(p, "sh", "-c", "! cat ../.lock 2>/dev/null && git cat-file -e HEAD"); err != nil {
		return nil, fmt.Errorf("the sandbox does not work here (%w): %s\n%s", err, out, sandbox.Remedy())
	}
	for _, command := range sandbox.VersionCommands(c.Settings.Setup + " " + c.Settings.Check) {
		outside := p.AskOutside(c.Project.Root, command)
		if inside, _ := c.try(p, "sh", "-c", "GOTOOLCHAIN=local "+command+" 2>/dev/null"); inside != outside {
			return nil, fmt.Errorf("`%s` prints %q in the project, but %q in the sandbox.\n"+
				"Commit the file that chooses the version, or open what is missing with `allow read PATH`. "+
				"`swarmbox shell` lets you look", command, outside, inside)
		}
	}
	for _, client := range known {
		p, err := c.Policy()
		if err != nil {
			return nil, err
		}
		account, err := client.Admit(p)
		if err != nil {
			return nil, err
		}
		if out, err := c.try(p, client.Name, "--version"); err != nil {
			return nil, fmt.Errorf("%s does not run in the sandbox (%w): %s\n"+
				"Open what it lacks with `allow read PATH`. `swarmbox shell` lets you look", client.Name, err, out)
		}
		accounts = append(accounts, client.Name+" uses "+account+".")
	}
	slices.Sort(accounts)
	return accounts, nil
}

func (c InClone) try(p *sandbox.Policy, args ...string) (output string, err error) {
	var out strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Folder.Dir, &out, &out
	_, err = p.Run(cmd, cmd.Run)
	return strings.TrimSpace(out.String()), err
}
