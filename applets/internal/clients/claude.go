package clients

import (
	"fmt"
	"math"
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
	case l.Sandboxed:
		mode, tools = "bypassPermissions", []string{"Bash"}
		settings = object{"sandbox": object{"enabled": false}, "autoMemoryEnabled": false}
		// That tool would start an agent in the account's cloud, where no sandbox holds it.
		c.Args = append(c.Args, "--disallowedTools", "RemoteTrigger")
	case l.Unconfined:
		tools = []string{"Bash"}
	}
	if l.Cap.IsDollars && l.Cap.Value > 0 {
		limit := fmt.Sprintf("%.2f", math.Ceil(l.Cap.Value*100)/100)
		c.Args = append(c.Args, l.unlessGiven([]string{"--max-budget-usd", limit})...)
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

func furnishClaude(v *visit) error {
	own := personal("CLAUDE_CONFIG_DIR", ".claude")
	settings, err := readSettings(own+"/settings.json", "model effortLevel permissions.deny env")
	if err != nil {
		return err
	}
	variables, _ := settings["env"].(object)
	names := strings.Fields(claudeKeys + " " + claudeVariables)
	for name, value := range variables {
		v.Variables = append(v.Variables, sandbox.Matching([]string{fmt.Sprint(name, "=", value)}, names...)...)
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
