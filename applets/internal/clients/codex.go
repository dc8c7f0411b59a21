package clients

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"swarmbox/applets/internal/sandbox"
	"swarmbox/protocol/project"
)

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
	// These are the options by which a user chooses Codex's sandbox.
	own := []string{"--sandbox", "-s", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo"}
	grant := append([]string{"--sandbox=workspace-write"}, each("--add-dir=%s", l.GitDirs)...)
	if l.Unconfined || l.Sandboxed {
		grant = []string{"--dangerously-bypass-approvals-and-sandbox"}
	}
	args = append(args, l.unlessGiven(grant, own...)...)
	if l.Sandboxed {
		// Apps are the account's connectors.
		args = append(args, "--trust", "--disable=apps", "--disable=plugins")
		settings = append(settings, "analytics.enabled=false")
	}
	if l.Headless {
		args = append(args, "--disable=unbounded_connection_retries") // or with no network it never exits
	}
	if !l.Cap.IsDollars && l.Cap.Value > 0 {
		const budget = "features.rollout_budget={enabled=true,limit_tokens=%.0f,reminder_at_remaining_tokens=[]}"
		settings = append(settings, fmt.Sprintf(budget, math.Ceil(l.Cap.Value)))
	}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	return Command{Args: slices.Concat(args, l.Extra)}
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

func furnishCodex(v *visit) error {
	own := personal("CODEX_HOME", ".codex")
	config, _ := os.ReadFile(own + "/config.toml") // without one, Codex has its defaults
	table, chosen := "", ""
	for line := range strings.Lines(string(config) + "\n") {
		key, value, _ := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), firstWord(value)
		if strings.HasPrefix(key, "[") {
			table = strings.NewReplacer(`"`, "", "'", "", "]", ".").Replace(key)
		}
		general := table == "" && slices.Contains(strings.Fields(codexSettings), key)
		if !general && !strings.HasPrefix(table, "[model_providers."+chosen+".") {
			continue
		}
		v.Files[".codex/config.toml"] += line
		switch {
		case key == "model_provider":
			chosen = value
		case key == "env_key":
			v.Variables = append(v.Variables, sandbox.Matching(os.Environ(), value)...)
		case strings.HasSuffix(key, "base_url"):
			v.provider += " " + value
		}
	}
	if chosen != "" && chosen != "openai" && !strings.Contains(v.Files[".codex/config.toml"], "requires_openai_auth") {
		v.key = "your provider's settings"
	}
	v.copyFiles(own+"/rules/*.rules", ".codex/rules")
	if v.key != "" || os.Getenv("CODEX_API_KEY") != "" || !project.Exists(v.login) {
		return nil
	}
	return lendCodexLogin(v)
}

// codexSettings are the lines of config.toml that choose the provider and the model.
const codexSettings = `model model_provider model_reasoning_effort model_verbosity model_context_window
	service_tier openai_base_url chatgpt_base_url`

func firstWord(value string) string {
	word, _, _ := strings.Cut(strings.Trim(value, " \t\r\n\"'"), " ")
	return strings.Trim(word, `"'`)
}

// lendCodexLogin gives a run the login without its refresh token. That token serves once, and Codex
// takes no lock for it: two workers would both spend it, and OpenAI would end the login.
func lendCodexLogin(v *visit) error {
	lock := flock.New(v.login + ".swarmbox-lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if info, err := os.Stat(v.login); err == nil && time.Since(info.ModTime()).Abs() > 30*time.Minute {
		refreshCodexLogin(filepath.Dir(v.login))
	}
	login, err := readSettings(v.login, "auth_mode OPENAI_API_KEY tokens last_refresh")
	if tokens, ok := login["tokens"].(object); ok {
		tokens["refresh_token"] = ""
	}
	v.Files[".codex/auth.json"] = encode(login)
	return err
}

// refreshCodexLogin has Codex renew the login in a folder that no agent can reach. If that
// fails, the old token may still serve; if it does not, the run reports a login error.
func refreshCodexLogin(store string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "codex", "app-server", "--disable=apps", "--disable=plugins")
	cmd.Dir, cmd.Env = store, append(os.Environ(), "CODEX_HOME="+store)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // `down` must not end it with the new token unsaved
	requests, errIn := cmd.StdinPipe()
	answers, errOut := cmd.StdoutPipe()
	if errIn != nil || errOut != nil || cmd.Start() != nil {
		return
	}
	context.AfterFunc(ctx, func() { answers.Close() })
	fmt.Fprintln(requests, `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"swarmbox","version":"1"}}}`)
	fmt.Fprintln(requests, `{"id":2,"method":"account/read","params":{"refreshToken":true}}`)
	var answer struct{ ID int }
	for decoder := json.NewDecoder(answers); answer.ID != 2 && decoder.Decode(&answer) == nil; {
	}
	requests.Close()
	_ = cmd.Wait()
}
