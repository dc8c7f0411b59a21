package clients

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// The first message comes first wherever an option of the user's could swallow it.

// An object is a part of a client's settings.
type object = map[string]any

func encode(settings object) string {
	text, _ := json.Marshal(settings) // only ever maps, lists, strings and booleans
	return string(text)
}

// each formats every item.
func each(format string, items []string) []string {
	rules := make([]string, len(items))
	for i, item := range items {
		rules[i] = fmt.Sprintf(format, item)
	}
	return rules
}

// given reports whether one of the options is among args.
func given(args []string, options ...string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(options, name)
	})
}

// unlessGiven returns args, or nothing if the user gave the option args[0] or
// one of its rivals: clients refuse a repeated option or a pair that conflicts.
func (l Launch) unlessGiven(args []string, rivals ...string) []string {
	if given(l.Extra, append(rivals, args[0])...) {
		return nil
	}
	return args
}

func startCopilot(l Launch) Command {
	form := l.unlessGiven([]string{"-i", l.Prompt}, "--interactive")
	if l.Headless {
		form = []string{"--output-format=json", "--no-ask-user"}
	}
	commands := each("--allow-tool=shell(%s)", l.Commands)
	if l.Unconfined {
		commands = []string{"--allow-all"}
	}
	if l.Sandboxed {
		commands = []string{"--allow-all", "--disable-builtin-mcps"} // those act on GitHub, as the person
	}
	return Command{
		// Its own check of paths confines "write" to the worktree.
		Args:  slices.Concat([]string{"--allow-tool=write"}, commands, form, l.Extra),
		Env:   []string{"COPILOT_CUSTOM_INSTRUCTIONS_DIRS=" + l.Dir},
		Files: map[string]string{".github/instructions/role.instructions.md": l.Instructions},
	}
}

// startGemini gives the instructions as a message. Gemini CLI takes settings only from
// a file of root's, and context from outside the worktree only after a dialog.
func startGemini(l Launch) Command {
	form := l.unlessGiven([]string{"-i", l.Instructions + "\n" + l.Prompt}, "--prompt-interactive")
	if l.Headless {
		form = []string{"--output-format=stream-json", "--skip-trust", "-p", l.Instructions}
	}
	// At this priority, the user's own rules win.
	policy := "[[rule]]\ntoolName = \"run_shell_command\"\ndecision = \"allow\"\npriority = 0\n"
	if !l.Unconfined {
		policy += "commandPrefix = " + tomlList(l.Commands) + "\n"
	}
	mode := "auto_edit"
	if l.Sandboxed {
		mode = "yolo"
	}
	return Command{
		Args: slices.Concat(
			// --allowed-tools would deny every other command.
			// --policy displaces the user's own folder unless that is named as well.
			[]string{"--policy=" + l.Dir + "/policy.toml", "--policy=~/.gemini/policies"},
			l.unlessGiven([]string{"--approval-mode", mode}, "--yolo", "-y"),
			form, l.Extra),
		Files: map[string]string{"policy.toml": policy},
	}
}

// startOpencode grants nothing outside the sandbox: opencode asks only where its user told it to.
func startOpencode(l Launch) Command {
	form := l.unlessGiven([]string{"--prompt", l.Prompt})
	if l.Headless {
		form = []string{"run", "--format=json"}
	}
	if l.Sandboxed {
		form = append(form, l.unlessGiven([]string{"--auto"})...)
	}
	return Command{
		Args:  slices.Concat(form, l.Extra),
		Env:   []string{"OPENCODE_CONFIG_CONTENT=" + encode(object{"instructions": []string{l.Dir + "/role.md"}})},
		Files: map[string]string{"role.md": l.Instructions},
	}
}

func startGrok(l Launch) Command {
	return Command{Args: slices.Concat(
		l.unlessGiven([]string{"--cwd", l.Worktree}),
		l.unlessGiven([]string{"--permission-mode", "acceptEdits"}),
		l.unlessGiven([]string{"--rules", l.Instructions}),
		l.Extra, []string{"--verbatim", l.Prompt})}
}
