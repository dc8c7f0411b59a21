package clients

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// codexOverrides are the options by which a user chooses Codex's sandbox.
func codexOverrides() []string {
	return []string{"--sandbox", "-s", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo"}
}

func startCodex(l Launch) Command {
	// A server shared between sessions would not have this role's environment.
	args := append([]string{l.Prompt}, l.unlessGiven([]string{"--no-daemon"}, "--remote")...)
	if l.Headless {
		args = []string{"exec", "--json"}
	}
	settings := []string{
		"allow_login_shell=false", // a login shell's profile may reset PATH
		"developer_instructions=" + toml(l.Instructions),
	}
	var env []string
	switch {
	case l.Sandbox != nil:
		settings = append(settings, codexSandbox(l)...)
		// Its own `git status` has no sandbox, and a filter may be a file in the worktree.
		env = l.Sandbox.gitVariables("", l.Sandbox.Filters...)
	case l.Unconfined && !given(l.Extra, codexOverrides()...):
		settings = append(settings, `approval_policy="never"`, `default_permissions=":danger-full-access"`)
	}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	return Command{Args: slices.Concat(args, l.Extra), Env: env}
}

func codexSandbox(l Launch) []string {
	var paths []string
	if l.Sandbox.Root != l.Worktree {
		paths = append(paths, toml(l.Sandbox.Root)+`="read"`)
	}
	for _, path := range l.Sandbox.Write {
		paths = append(paths, toml(path)+`="write"`)
	}
	for _, path := range l.Sandbox.ReadOnly {
		paths = append(paths, toml(path)+`="read"`)
	}
	domains := ""
	if l.Sandbox.Network {
		domains = `"*"="allow"`
	}
	settings := []string{
		`approval_policy="never"`,
		`default_permissions="swarmbox"`,
		`permissions.swarmbox={extends=":workspace",filesystem={` + strings.Join(paths, ",") + "}," +
			"network={enabled=true,allow_local_binding=true,domains={" + domains + "}}}",
		// With its proxy, commands get a loopback of their own. Without, they either
		// cannot listen, or reach every host and socket, tmux's too.
		"features.network_proxy=true",
		// Commands get the filters back.
		fmt.Sprintf(`shell_environment_policy.set.GIT_CONFIG_COUNT="%d"`, l.Sandbox.GitSettings),
	}
	// A trusted folder's .codex/ could hold a server or hook that another role
	// committed; Codex itself cannot write there. Distrust costs a dialog in a pane.
	if entries, _ := os.ReadDir(l.Worktree + "/.codex"); len(entries) > 0 {
		settings = append(settings, "projects={"+toml(l.Worktree)+`={trust_level="untrusted"}}`)
	}
	return settings
}

// toml quotes s as a TOML string, which lacks some of Go's escapes.
func toml(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r < ' ' || r == '"' || r == '\\' || r == 0x7f {
			fmt.Fprintf(&b, `\u%04X`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

func tomlList(items []string) string {
	var quoted []string
	for _, item := range items {
		quoted = append(quoted, toml(item))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
