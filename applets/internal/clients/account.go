package clients

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"swarmbox/applets/internal/sandbox"
	"swarmbox/protocol/project"
)

// An Account is how a client reaches its model from the sandbox, which lacks the person's home.
// The swarm has a login of its own: a copy of the person's would log them out at its first refresh.
type Account struct {
	SignIn []string // the arguments with which the client signs in
	Store  string   // the variable that names the folder in which it then keeps the login

	stored    string // the login's file in that folder
	keys      string // the variables that stand in for a login; the first that is set wins
	variables string // the others that are the client's own
	hosts     string // those of its usual provider, the model's first
	furnish   func(*visit) error
}

// A visit is one run of a client in the sandbox, while its policy is being made.
type visit struct {
	*sandbox.Policy
	login    string // the login's file
	provider string // settings of the person's, in which the model's address may stand
	key      string // what stands in for a login, if anything does
}

// LoginDir is where the client keeps the swarm's login, for all of this machine's projects.
func (c Client) LoginDir() (string, error) {
	state, err := project.StateDir("")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(state, "logins", c.Name)
	return dir, os.MkdirAll(dir, 0o700)
}

// Admit adds to a policy what the client needs: its hosts, its variables, the person's provider,
// model and deny rules, and a login. It returns which provider and login those are.
func (c Client) Admit(p *sandbox.Policy) (account string, err error) {
	store, err := c.LoginDir()
	if err != nil {
		return "", err
	}
	v := visit{Policy: p, login: filepath.Join(store, c.stored)}
	p.Variables = append(p.Variables, sandbox.Matching(os.Environ(), strings.Fields(c.keys+" "+c.variables)...)...)
	if err := c.furnish(&v); err != nil {
		return "", err
	}
	for name := range strings.FieldsSeq(c.keys) {
		for _, variable := range sandbox.Matching(p.Variables, name) {
			if name, value, _ := strings.Cut(variable, "="); value != "" && value != "0" {
				v.key = cmp.Or(v.key, name)
			}
		}
	}
	if v.key == "" && !project.Exists(v.login) {
		return "", fmt.Errorf("%s has no login in the sandbox, where yours is out of reach.\n"+
			"Run `swarmbox login %[1]s`, once for this machine, or export %s", c.Name, strings.Fields(c.keys)[0])
	}
	addresses := sandbox.Matching(p.Variables, strings.ToUpper(c.Name)+"*_URL", "ANTHROPIC_*_URL", "GOOGLE_*_URL")
	hosts := slices.Concat(sandbox.HostsIn(v.provider+" "+strings.Join(addresses, " ")), sandbox.PublicHosts(c.hosts))
	p.Hosts = append(p.Hosts, hosts...)
	return hosts[0].Name + ", with " + cmp.Or(v.key, "the swarm's login"), nil
}

// copyFiles gives the new home the files that match a pattern, in one folder.
func (v *visit) copyFiles(pattern, folder string) {
	files, _ := filepath.Glob(pattern) // only ever a valid one
	for _, file := range files {
		if text, err := os.ReadFile(file); err == nil {
			v.Files[filepath.Join(folder, filepath.Base(file))] = string(text)
		}
	}
}

// personal returns a folder of the person's: the one that a variable names, or else the usual.
func personal(variable, usual string) string {
	return cmp.Or(os.Getenv(variable), filepath.Join(os.Getenv("HOME"), usual))
}

// readSettings returns some of the person's settings, by names such as "permissions.deny".
// A file that cannot be understood is an error, since it may hold deny rules.
func readSettings(file, names string) (object, error) {
	var all object
	if text, err := os.ReadFile(file); err == nil {
		if err := json.Unmarshal(plainJSON(text), &all); err != nil {
			return nil, fmt.Errorf("cannot take your model and deny rules from %s: %w", file, err)
		}
	}
	kept := object{}
	for name := range strings.FieldsSeq(names) {
		outer, inner, nested := strings.Cut(name, ".")
		part, _ := all[outer].(object)
		if nested && part[inner] != nil {
			kept[outer] = object{inner: part[inner]}
		} else if !nested && all[name] != nil {
			kept[name] = all[name]
		}
	}
	return kept, nil
}

// plainJSON drops the comments and the last commas that opencode and Gemini CLI allow.
func plainJSON(text []byte) (plain []byte) {
	for rest := string(text); rest != ""; {
		var quoted json.RawMessage
		switch {
		case strings.HasPrefix(rest, "//"):
			_, rest, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest, "*/")
		case rest[0] == '"' && json.NewDecoder(strings.NewReader(rest)).Decode(&quoted) == nil:
			plain, rest = append(plain, quoted...), rest[len(quoted):]
		case rest[0] == '}' || rest[0] == ']':
			plain, rest = append([]byte(strings.TrimRight(string(plain), ", \t\r\n")), rest[0]), rest[1:]
		default:
			plain, rest = append(plain, rest[0]), rest[1:]
		}
	}
	return plain
}

func furnishCopilot(v *visit) error {
	settings, err := readSettings(personal("COPILOT_HOME", ".copilot")+"/settings.json", "model deniedUrls")
	v.Files[".copilot/settings.json"] = encode(settings)
	v.copyFiles(v.login, ".copilot") // its token is never refreshed
	v.Variables = append(v.Variables, "COPILOT_AUTO_UPDATE=false", "COPILOT_ALLOW_ALL=true")
	return err
}

func furnishGemini(v *visit) error {
	own := personal("GEMINI_CLI_HOME", "") + "/.gemini"
	settings, err := readSettings(own+"/settings.json", "model security.auth tools.exclude general.maxAttempts")
	if settings["security"] == nil && os.Getenv("GEMINI_API_KEY") == "" && project.Exists(v.login) {
		v.Variables = append(v.Variables, "GOOGLE_GENAI_USE_GCA=true")
	}
	settings["privacy"] = object{"usageStatisticsEnabled": false}
	v.Files[".gemini/settings.json"] = encode(settings)
	v.copyFiles(own+"/policies/*.toml", ".gemini/policies")
	v.copyFiles(v.login, ".gemini") // Google's refresh token can be used again
	return err
}

func furnishOpencode(v *visit) error {
	own := personal("XDG_CONFIG_HOME", ".config")
	for _, name := range []string{"/opencode/opencode.json", "/opencode/opencode.jsonc"} {
		settings, err := readSettings(own+name, "model small_model provider permission")
		if err != nil {
			return err
		}
		v.Files[".config"+name] = encode(settings)
		if settings["provider"] != nil {
			v.key, v.provider = "your provider's settings", v.provider+encode(object{"": settings["provider"]})
		}
	}
	// It refreshes some logins, and writes the new token into this file.
	v.Set(sandbox.Write, filepath.Dir(v.login))
	v.Links[".local/share/opencode/auth.json"] = v.login
	return nil
}
