package clients

import "time"

// All returns the known clients in order of preference.
func All() []Client {
	const braille = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	return []Client{{
		Name: "claude", ReportsTokens: true, ReportsCost: true,
		start: startClaude, read: readClaude, LastTurn: lastClaudeTurn,
		Account: Account{
			SignIn: []string{"auth", "login"}, Store: "CLAUDE_SECURESTORAGE_CONFIG_DIR", stored: ".credentials.json",
			keys: claudeKeys, variables: claudeVariables, furnish: furnishClaude,
			hosts: "api.anthropic.com platform.claude.com",
		},
		Look: Look{
			Signs: "❯", Above: "─", Below: "─",
			// A status line of the user's own replaces the footer's phrase.
			// It is "continuing" while it waits for a usage limit to end.
			Footer:   []string{"esc to interrupt", "Continuing automatically", "Continuing shortly"},
			Spinner:  "·✢✳✶✻✽*",
			Scrolled: "(ctrl+end) ↓",
			Dialogs: []Dialog{
				{"Yes, I trust this", Trust},
				{"Do you want to proceed?", Permission},
				{"tab to amend", Permission},
			},
		},
	}, {
		Name: "codex", ReportsTokens: true,
		start: startCodex, read: readCodex, LastTurn: lastCodexTurn,
		Account: Account{
			SignIn: []string{"login", "--device-auth"}, Store: "CODEX_HOME", stored: "auth.json",
			keys: "CODEX_API_KEY CODEX_ACCESS_TOKEN", furnish: furnishCodex,
			hosts: "chatgpt.com *.chatgpt.com api.openai.com",
		},
		Look: Look{
			// Where it knows the terminal's background, it shades the prompt and draws no frame.
			Signs: "›", Above: "─ ", Below: "─ ",
			Hints:  []string{"Ask Codex to"},
			Footer: []string{"to interrupt"}, Status: []string{"to interrupt)"}, Title: braille,
			Scrolled: "↓ Back to bottom",
			Dialogs: []Dialog{
				{"Trust and continue", Trust},
				{"1. Open restricted", Trust},
				{"tell Codex what to do differently", Permission},
			},
		},
	}, {
		Name:  "copilot",
		start: startCopilot, read: readCopilot,
		Account: Account{
			SignIn: []string{"login", "--device-code"}, Store: "COPILOT_HOME", stored: "config.json",
			// Not GH_TOKEN, which can usually push.
			keys:      "COPILOT_GITHUB_TOKEN COPILOT_PROVIDER_BASE_URL",
			variables: "COPILOT_PROVIDER_* COPILOT_MODEL COPILOT_OFFLINE", furnish: furnishCopilot,
			hosts: "api.githubcopilot.com *.githubcopilot.com api.github.com",
		},
		Look: Look{
			// The second of each is drawn where it knows the terminal's background.
			Signs: "❯┃", Above: "─╻", Below: "─╹",
			Hints:     []string{"[prompt]"}, // after /clear
			Footer:    []string{"Working", "Loading", "esc esc"},
			ShellMode: "exit shell",
			Dialogs: []Dialog{
				{"Do you trust the files in this folder?", Trust},
				{"tell Copilot what to do differently", Permission},
			},
			Erase: '\b',
		},
	}, {
		Name: "gemini", ReportsTokens: true,
		start: startGemini, read: readGemini,
		Account: Account{
			Store: "GEMINI_CLI_HOME", stored: ".gemini/oauth_creds.json",
			keys:      "GEMINI_API_KEY GOOGLE_API_KEY",
			variables: "GEMINI_MODEL GOOGLE_GENAI_* GOOGLE_CLOUD_* GOOGLE_*_BASE_URL", furnish: furnishGemini,
			hosts: "generativelanguage.googleapis.com cloudcode-pa.googleapis.com oauth2.googleapis.com",
		},
		Look: Look{
			// The sign is "*" when everything is approved, and the frame is drawn
			// only on a terminal with true colour.
			Signs: ">*", Above: " ▄", Below: " ▀",
			Hints:  []string{"Type your message", "Press 'i' for", "Press 'Esc' for"},
			Status: []string{"(esc to cancel,"}, Title: "✦✋",
			Dialogs: []Dialog{
				{"1. Trust folder", Trust},
				{"1. Allow once", Permission},
			},
			Settle: 60 * time.Millisecond,
		},
	}, {
		Name: "opencode", ReportsTokens: true, ReportsCost: true,
		start: startOpencode, read: readOpencode,
		Account: Account{
			SignIn: []string{"auth", "login"}, Store: "XDG_DATA_HOME", stored: "opencode/auth.json",
			keys:      "OPENCODE_API_KEY ANTHROPIC_API_KEY OPENAI_API_KEY OPENROUTER_API_KEY",
			variables: "OPENCODE_DISABLE_*", furnish: furnishOpencode,
			hosts: `opencode.ai *.opencode.ai models.dev api.anthropic.com api.openai.com chatgpt.com auth.openai.com
				openrouter.ai api.githubcopilot.com generativelanguage.googleapis.com`,
		},
		Look: Look{
			Signs: "┃", Below: "╹", Gutter: true,
			Hints:     []string{"Ask anything…"},
			Footer:    []string{"esc interrupt", "⬝", "■"},
			ShellMode: "exit shell",
			Dialogs:   []Dialog{{"Permission required", Permission}},
		},
	}, {
		// Its screen has not been captured, so it is read as any line editor's.
		Name:  "grok",
		start: startGrok,
	}}
}
