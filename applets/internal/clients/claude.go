package clients

import (
	"slices"
	"strings"
)

func startClaude(l Launch) Command {
	c := Command{Args: []string{l.Prompt}, Files: map[string]string{"role.md": l.Instructions}}
	if l.Headless {
		c.Args = []string{"-p", "--output-format=stream-json", "--verbose"}
	}
	// acceptEdits alone still asks before each command.
	mode, tools := "acceptEdits", each("Bash(%s *)", l.Commands)
	settings := object{}
	switch {
	case l.Sandbox != nil:
		// Without "Bash", it denies sandboxed commands that it cannot parse.
		mode, tools = "dontAsk", []string{"Bash", "Edit(./**)"}
		settings = sandboxClaude(&c, l)
	case l.Unconfined:
		tools = []string{"Bash"}
	}
	if !l.Headless {
		settings["hooks"] = claudeHooks(l.Dir)
		c.Files[turnFile] = ""
	}
	c.Files["settings.json"] = encode(settings)
	c.Args = slices.Concat(c.Args,
		l.unlessGiven([]string{"--settings", l.Dir + "/settings.json"}),
		[]string{"--allowedTools"}, tools,
		l.unlessGiven([]string{"--permission-mode", mode}, "--dangerously-skip-permissions"),
		l.unlessGiven([]string{"--append-system-prompt-file", l.Dir + "/role.md"}, "--append-system-prompt"),
		[]string{"--name=" + l.Display},
		l.Extra)
	return c
}

// phantoms are the names that Claude Code's sandbox covers with a device, to keep
// them from being made. git takes each for a new file, and `git add -A` fails.
const phantoms = `/.bash_profile
/.bashrc
/.gitconfig
/.gitmodules
/.idea
/.mcp.json
/.profile
/.ripgreprc
/.vscode
/.zprofile
/.zshrc
/.claude/
`

func sandboxClaude(c *Command, l Launch) (settings object) {
	network := object{"allowLocalBinding": true, "strictAllowlist": true}
	if l.Sandbox.Network {
		network["allowedDomains"] = []string{"*"}
	}
	// Its own file tools run outside the sandbox.
	uneditable := []string{}
	for _, path := range l.Sandbox.ReadOnly {
		if name, inside := strings.CutPrefix(path, l.Worktree+"/"); inside {
			uneditable = append(uneditable, "Edit(./"+name+")")
		}
	}
	settings = object{
		"permissions": object{"deny": uneditable},
		"sandbox": object{
			"enabled": true, "failIfUnavailable": true,
			"autoAllowBashIfSandboxed": true, "allowUnsandboxedCommands": false,
			"filesystem": object{"allowWrite": l.Sandbox.Write, "denyWrite": l.Sandbox.ReadOnly},
			"network":    network,
		},
	}
	// The project's settings could hold a hook that an agent committed.
	c.Args = append(c.Args, l.unlessGiven([]string{"--setting-sources", "user"})...)

	// In info/exclude, these names would be hidden in the person's checkout too.
	c.Files["ignore"] = phantoms + l.Sandbox.Ignored
	c.Env = l.Sandbox.gitVariables(l.Dir+"/ignore", "core.excludesFile")
	return settings
}
