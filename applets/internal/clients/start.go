package clients

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Each client is granted what one hop needs: the helpers, editing files in its
// worktree, and committing there. The first message comes first wherever an
// option of the user's could swallow it.

// hopCommands are the command prefixes that run without a dialog. Merging is
// the helper merge_and_process.
func hopCommands(l Launch) []string {
	return slices.Concat(l.Helpers,
		[]string{"git add", "git commit", "git status", "git diff", "git log", "git show", "git rev-parse"})
}

// each formats every command.
func each(format string, commands []string) []string {
	rules := make([]string, len(commands))
	for i, command := range commands {
		rules[i] = fmt.Sprintf(format, command)
	}
	return rules
}

// unlessGiven returns args, or nothing if the user gave the option args[0] or
// one of its rivals: clients refuse a repeated option or a pair that conflicts.
func (l Launch) unlessGiven(args []string, rivals ...string) []string {
	for _, extra := range l.Extra {
		if name, _, _ := strings.Cut(extra, "="); name == args[0] || slices.Contains(rivals, name) {
			return nil
		}
	}
	return args
}

func startClaude(l Launch) (args, env []string) {
	return slices.Concat(
		[]string{l.Prompt},
		// acceptEdits alone still asks before each command.
		[]string{"--allowedTools"}, each("Bash(%s *)", hopCommands(l)),
		l.unlessGiven([]string{"--permission-mode", "acceptEdits"}, "--dangerously-skip-permissions"),
		// In the system prompt, the role outlasts a compacted conversation.
		l.unlessGiven([]string{"--append-system-prompt-file", l.PromptFile}, "--append-system-prompt"),
		[]string{"--name=" + l.Display},
		l.Extra), nil
}

func startCodex(l Launch) (args, env []string) {
	// The sandbox keeps git's folder read-only unless it is named, a worktree's
	// own part of it too. Hooks and config stay so: they run outside the sandbox.
	paths := []string{toml(l.GitCommonDir) + `="write"`}
	if l.GitDir != l.GitCommonDir {
		paths = append(paths, toml(l.GitDir)+`="write"`)
	}
	for _, name := range []string{"hooks", "config"} {
		paths = append(paths, toml(filepath.Join(l.GitCommonDir, name))+`="read"`)
	}
	return slices.Concat(
		[]string{l.Prompt},
		// A server shared between sessions would not have this role's environment.
		l.unlessGiven([]string{"--no-daemon"}, "--remote"),
		[]string{
			"-c", "allow_login_shell=false", // a login shell's profile may reset PATH
			"-c", `permissions.swarmbox={extends=":workspace",filesystem={` + strings.Join(paths, ",") + "}}",
			"-c", `default_permissions="swarmbox"`,
		},
		l.Extra), nil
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

func startCopilot(l Launch) (args, env []string) {
	return slices.Concat(
		// Its own check of paths confines "write" to the worktree.
		[]string{"--allow-tool=write"}, each("--allow-tool=shell(%s)", hopCommands(l)),
		l.unlessGiven([]string{"-i", l.Prompt}, "--interactive"),
		l.Extra), nil
}

func startGemini(l Launch) (args, env []string) {
	return slices.Concat(
		// --allowed-tools would deny every other command, the project's tests too.
		// --policy displaces the user's own folder unless that is named as well,
		// and splits at commas, which a relative path does not have.
		[]string{"--policy=" + strings.TrimPrefix(geminiPolicyFile(l), l.Worktree+"/"), "--policy=~/.gemini/policies"},
		l.unlessGiven([]string{"--approval-mode", "auto_edit"}, "--yolo", "-y"),
		l.unlessGiven([]string{"-i", l.Prompt}, "--prompt-interactive"),
		l.Extra), nil
}

func geminiPolicyFile(l Launch) string {
	return filepath.Join(filepath.Dir(l.PromptFile), l.Role+".gemini.toml")
}

// geminiFiles allows the hop at a priority that the user's own rules beat.
func geminiFiles(l Launch) map[string]string {
	prefixes := strings.Join(each("%q", hopCommands(l)), ", ")
	return map[string]string{geminiPolicyFile(l): "[[rule]]\ntoolName = \"run_shell_command\"\n" +
		"commandPrefix = [" + prefixes + "]\ndecision = \"allow\"\npriority = 0\n"}
}

// startOpencode grants nothing: opencode asks only where its user told it to.
func startOpencode(l Launch) (args, env []string) {
	return slices.Concat(l.unlessGiven([]string{"--prompt", l.Prompt}), l.Extra), nil
}

func startGrok(l Launch) (args, env []string) {
	return slices.Concat(
		l.unlessGiven([]string{"--cwd", l.Worktree}),
		l.unlessGiven([]string{"--permission-mode", "acceptEdits"}),
		l.unlessGiven([]string{"--rules", l.Prompt}),
		l.Extra, []string{"--verbatim", l.Prompt}), nil
}
