package clients

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/sandbox"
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

func furnishClaude(v *visit) error {
	own := personal("CLAUDE_CONFIG_DIR", ".claude")
	settings, err := readSettings(own+"/settings.json", "model effortLevel permissions.deny env")
	if err != nil {
		return err
	}
	variables, _ := settings["env"].(object)
	for name, value := range variables {
		setting := []string{fmt.Sprint(name, "=", value)}
		v.Variables = append(v.Variables, sandbox.Matching(setting, strings.Fields(claudeKeys+" "+claudeVariables)...)...)
	}
	delete(settings, "env")
	v.Files[".claude/settings.json"] = encode(settings)
	// The workers share only the login's folder, where Claude Code locks it for a refresh.
	v.Set(sandbox.Write, filepath.Dir(v.login))
	v.Variables = append(v.Variables, "CLAUDE_SECURESTORAGE_CONFIG_DIR="+filepath.Dir(v.login),
		"IS_SANDBOX=1", // or it refuses to skip its dialogs as root
		"ENABLE_CLAUDEAI_MCP_SERVERS=false", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	return nil
}

const (
	claudeKeys = `ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN
		CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY`
	claudeVariables = `ANTHROPIC_* CLAUDE_CODE_MAX_* CLAUDE_CODE_SKIP_*_AUTH CLAUDE_CODE_SUBAGENT_MODEL
		API_TIMEOUT_MS AWS_BEARER_TOKEN_BEDROCK AWS_REGION CLOUD_ML_REGION`
)
