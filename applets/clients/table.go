package clients

import (
	"slices"
	"time"
)

// All returns the known clients in order of preference.
func All() []Client {
	return []Client{{
		Name: "claude",
		start: func(l Launch) (args, env []string) {
			return slices.Concat([]string{l.Prompt, "--append-system-prompt-file", l.PromptFile, "--permission-mode", "acceptEdits", "-n", l.Display}, l.Extra), nil
		},
		Look: Look{Sign: "❯", Above: "─", Below: "─", Busy: []string{"esc to interrupt"}},
	}, {
		Name: "codex",
		start: func(l Launch) (args, env []string) {
			return slices.Concat([]string{l.Prompt, "-C", l.Worktree}, l.Extra), nil
		},
		Look: Look{Sign: "›", Busy: []string{"esc to interrupt"}},
	}, {
		Name: "copilot",
		start: func(l Launch) (args, env []string) {
			return slices.Concat([]string{"-C", l.Worktree, "--name", l.Display, "-i", l.Prompt}, l.Extra), nil
		},
		Look: Look{Sign: "❯"},
	}, {
		Name: "gemini",
		start: func(l Launch) (args, env []string) {
			return slices.Concat([]string{"-i", l.Prompt}, l.Extra), nil
		},
		Look: Look{Sign: ">", Settle: 60 * time.Millisecond},
	}, {
		Name: "opencode",
		start: func(l Launch) (args, env []string) {
			return slices.Concat([]string{"--prompt", l.Prompt}, l.Extra), nil
		},
		Look: Look{Sign: "┃", Gutter: true},
	}, {
		Name: "grok",
		start: func(l Launch) (args, env []string) {
			return slices.Concat([]string{"--cwd", l.Worktree, "--permission-mode", "acceptEdits", "--rules", l.Prompt}, l.Extra, []string{"--verbatim", l.Prompt}), nil
		},
	}}
}
