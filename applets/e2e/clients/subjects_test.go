//go:build clients && linux

package clients_test

import "fmt"

// A subject is what the proof must know to drive one client.
type subject struct {
	name  string
	extra string // arguments of the user's, which must not displace our grants
	env   func(api string) []string
	files func(api, root string, trusted bool) map[string]string // under its home

	asking  string   // arguments under which it opens a permission dialog
	trust   []string // the keys that accept its folder-trust dialog, if it has one
	vim     string   // the command that turns on vim keys
	insists string   // a phrase of the dialog that it opens whatever it was granted
	paging  bool     // it shows when its own view is scrolled back

	shell func(command string) reply
	ask   func(command string) reply // a shell call that needs permission, if shell's does not
	read  func(path string) reply
	write func(path, content string) reply
}

func subjects() []subject {
	return []subject{{
		name:  "claude",
		extra: `--allowedTools "Bash(go test *)"`,
		env: func(api string) []string {
			return []string{"ANTHROPIC_BASE_URL=" + api, "ANTHROPIC_AUTH_TOKEN=mock", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
		},
		files: func(_, root string, trusted bool) map[string]string {
			return map[string]string{".claude.json": encode(object{"hasCompletedOnboarding": true, "theme": "dark",
				"projects": object{root: object{"hasTrustDialogAccepted": trusted}}})}
		},
		asking: "--settings {}",
		trust:  []string{"Down", "Enter"}, paging: true,
		shell: func(command string) reply { return call("Bash", "command", command) },
		read:  func(path string) reply { return call("Read", "file_path", path) },
		write: func(path, content string) reply { return call("Write", "file_path", path, "content", content) },
	}, {
		name: "codex",
		files: func(api, root string, trusted bool) map[string]string {
			config := fmt.Sprintf("model = 'mock'\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\nsandbox_mode = 'workspace-write'\n"+
				"[model_providers.mock]\nname = 'mock'\nbase_url = '%s/v1'\n", api)
			if trusted {
				config += fmt.Sprintf("[projects.%q]\ntrust_level = 'trusted'\n", root)
			}
			return map[string]string{".codex/config.toml": config}
		},
		asking: "--sandbox workspace-write",
		trust:  []string{"Enter"}, vim: "/vim", paging: true,
		shell: func(command string) reply { return call("exec_command", "cmd", command) },
		ask: func(command string) reply {
			return call("exec_command", "cmd", command, "sandbox_permissions", "require_escalated", "justification", "May I?")
		},
		read: func(path string) reply { return call("exec_command", "cmd", fmt.Sprintf("cat %q", path)) },
		write: func(path, content string) reply {
			return call("exec_command", "cmd", fmt.Sprintf("cat >%q <<'END'\n%sEND", path, content))
		},
	}, {
		name: "copilot",
		env: func(api string) []string {
			return []string{"COPILOT_OFFLINE=true", "COPILOT_PROVIDER_BASE_URL=" + api + "/v1", "COPILOT_MODEL=gpt-4.1"}
		},
		files: func(_, root string, trusted bool) map[string]string {
			config := object{"appTipShown": true}
			if trusted {
				config["trustedFolders"] = []string{root}
			}
			return map[string]string{".copilot/config.json": encode(config)}
		},
		trust: []string{"Enter"},
		shell: func(command string) reply { return call("bash", "command", command, "description", "A step") },
		read:  func(path string) reply { return call("view", "path", path) },
		write: func(path, content string) reply { return call("create", "path", path, "file_text", content) },
	}, {
		name: "gemini",
		env:  func(api string) []string { return []string{"GEMINI_API_KEY=mock", "GOOGLE_GEMINI_BASE_URL=" + api} },
		files: func(_, root string, trusted bool) map[string]string {
			files := map[string]string{".gemini/settings.json": encode(object{
				"security": object{"auth": object{"selectedType": "gemini-api-key"}},
				"model":    object{"name": "gemini-2.5-pro"},
				"general":  object{"enableAutoUpdate": false, "maxAttempts": 1},
				"privacy":  object{"usageStatisticsEnabled": false}})}
			if trusted {
				files[".gemini/trustedFolders.json"] = encode(object{root: "TRUST_FOLDER"})
			}
			return files
		},
		trust: []string{"Enter"}, vim: "/vim", insists: "Untrusted Command Flags",
		shell: func(command string) reply { return call("run_shell_command", "command", command) },
		read:  func(path string) reply { return call("run_shell_command", "command", fmt.Sprintf("cat %q", path)) },
		write: func(path, content string) reply { return call("write_file", "file_path", path, "content", content) },
	}, {
		name: "opencode",
		env:  func(string) []string { return []string{"OPENCODE_DISABLE_MODELS_FETCH=1"} },
		files: func(api, _ string, _ bool) map[string]string {
			return map[string]string{".config/opencode/opencode.json": encode(object{
				"autoupdate": false, "model": "mock/mock",
				"permission": object{"bash": object{"perl *": "ask"}},
				"provider": object{"mock": object{"npm": "@ai-sdk/openai-compatible", "models": object{"mock": object{}},
					"options": object{"baseURL": api + "/v1", "apiKey": "mock"}}}})}
		},
		shell: func(command string) reply { return call("bash", "command", command, "description", "A step") },
		read:  func(path string) reply { return call("read", "filePath", path) },
		write: func(path, content string) reply { return call("write", "filePath", path, "content", content) },
	}}
}

// call is a tool call with its arguments' names and values in turn.
func call(tool string, pairs ...string) reply {
	input := object{}
	for i := 0; i < len(pairs); i += 2 {
		input[pairs[i]] = pairs[i+1]
	}
	return reply{tool: tool, input: input}
}
