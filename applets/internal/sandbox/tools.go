package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"swarmbox/protocol/project"
)

// registries are those of the tools that are not asked: Cargo, pip and uv, Maven and Gradle,
// Yarn, RubyGems and NuGet.
const registries = `index.crates.io static.crates.io pypi.org files.pythonhosted.org
	repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org
	registry.yarnpkg.com repo.yarnpkg.com rubygems.org index.rubygems.org api.nuget.org`

// The variables that are handed on: plain ones, those that name certificates, and those that name a mirror.
const (
	plainVariables = `LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR USER LOGNAME GIT_AUTHOR_* GIT_COMMITTER_*
		JAVA_HOME DEVELOPER_DIR SDKROOT GOTOOLCHAIN RUSTUP_TOOLCHAIN PYENV_VERSION RBENV_VERSION ASDF_*_VERSION`
	certificateVariables = `SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
		GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO NIX_SSL_CERT_FILE CODEX_CA_CERTIFICATE`
	mirrorVariables = `PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX COREPACK_NPM_REGISTRY
		YARN_NPM_REGISTRY_SERVER`
)

// The caches, by the variable that moves each, or else by its place in the home. A tool's
// whole folder is never one: a setting that an agent left in it would steer the next task.
const (
	cacheVariables = `GOCACHE GOMODCACHE npm_config_cache pnpm_config_store_dir YARN_GLOBAL_FOLDER COREPACK_HOME
		BUN_INSTALL_CACHE_DIR PIP_CACHE_DIR UV_CACHE_DIR POETRY_CACHE_DIR NUGET_PACKAGES`
	cacheFolders = `.cargo/registry .cargo/git .m2/repository .gradle/caches .gradle/wrapper .cache/yarn`
)

// Tools is what the person's tools say of their settings. Asking takes far
// longer than starting a sandbox, so the answers are kept.
type Tools struct {
	Go   []string // variables
	Npm  []string // lines of an .npmrc
	Git  string   // a .gitconfig, for tests that make a repository and commit in it
	Mise []string // the folders of the versions that mise has chosen
}

// AskTools asks in the person's checkout. A tool that is missing, or fails, has no settings.
func AskTools(checkout string) (t Tools) {
	var all sync.WaitGroup
	all.Go(func() {
		var settings map[string]string
		answer := ask(checkout, "go env -json GOPROXY GOSUMDB GOPRIVATE GONOPROXY GONOSUMDB GOFLAGS")
		_ = json.Unmarshal([]byte(answer), &settings)
		for name, value := range settings {
			t.Go = append(t.Go, name+"="+withoutLogins(value))
		}
	})
	all.Go(func() {
		t.Npm = askRegistries(checkout, "npm")
		if project.Exists(checkout + "/pnpm-lock.yaml") {
			t.Npm = append(t.Npm, askRegistries(checkout, "pnpm")...)
		}
	})
	if slices.ContainsFunc(filepath.SplitList(os.Getenv("PATH")), isMiseShims) {
		t.Mise = strings.Split(ask(checkout, "mise bin-paths"), "\n")
	}
	for _, name := range []string{"user.name", "user.email", "init.defaultBranch"} {
		if value := ask(checkout, "git config "+name); value != "" {
			section, key, _ := strings.Cut(name, ".")
			t.Git += fmt.Sprintf("[%s]\n%s = %q\n", section, key, value)
		}
	}
	all.Wait()
	return t
}

func ask(checkout, command string, variables ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "exec "+command)
	cmd.Dir, cmd.WaitDelay = checkout, time.Second
	// This runs in no sandbox, so it must fetch and run nothing that a landed task has named.
	cmd.Env = append(os.Environ(), "GOTOOLCHAIN=local", "COREPACK_ENABLE_NETWORK=0", "npm_config_update_notifier=false",
		"npm_config_ignore_pnpmfile=true", "npm_config_manage_package_manager_versions=false",
		"pnpm_config_ignore_pnpmfile=true", "pnpm_config_manage_package_manager_versions=false")
	cmd.Env = append(cmd.Env, variables...)
	out, _ := cmd.Output()
	return strings.TrimSpace(string(out))
}

func askRegistries(checkout, program string) (lines []string) {
	var settings map[string]any
	_ = json.Unmarshal([]byte(ask(checkout, program+" config list --json")), &settings)
	for name, value := range settings {
		if text, ok := value.(string); ok && (name == "registry" || strings.HasSuffix(name, ":registry")) {
			lines = append(lines, name+"="+withoutLogins(text))
		}
	}
	return lines
}

// withoutLogins takes the user and password out of each address in a list.
func withoutLogins(list string) string {
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(" ,|", r) }) {
		if address, err := url.Parse(word); err == nil && address.User != nil {
			address.User = nil
			list = strings.Replace(list, word, address.String(), 1)
		}
	}
	return list
}

// Policy returns what every sandbox of a project starts from: the system, the toolchains,
// the registries, and caches in that folder. The checkout and the person's home are closed.
func (t Tools) Policy(checkout, home, caches string) (*Policy, error) {
	p := &Policy{Home: home, Path: t.path(checkout)}
	p.Files = map[string]string{".gitconfig": t.Git, ".npmrc": strings.Join(t.Npm, "\n") + "\n",
		emptyFile: "", filterFile: noTyping()}
	p.openToolchains(checkout)
	p.Set(Closed, os.Getenv("HOME"), checkout)
	p.pass(checkout, strings.Fields(plainVariables+" "+certificateVariables)...)
	for name := range strings.FieldsSeq(certificateVariables) {
		p.Set(Read, os.Getenv(name))
	}
	p.Hosts = append(PublicHosts(registries), HostsIn(strings.Join(t.Npm, " "))...)
	for _, variable := range slices.Concat(t.Go, Matching(os.Environ(), strings.Fields(mirrorVariables)...)) {
		name, value, _ := strings.Cut(variable, "=")
		p.Variables = append(p.Variables, name+"="+withoutLogins(value))
		p.Hosts = append(p.Hosts, HostsIn(withoutLogins(value))...)
		if host, _, _ := strings.Cut(value, "+"); name == "GOSUMDB" && host != "off" { // its key may follow
			p.Hosts = append(p.Hosts, HostsIn("https://"+host)...)
		}
	}
	return p, p.useCaches(caches)
}

func (p *Policy) useCaches(caches string) error {
	if err := os.MkdirAll(caches, 0o700); err != nil {
		return err
	}
	p.Set(Write, caches)
	for name := range strings.FieldsSeq(cacheVariables) {
		p.Variables = append(p.Variables, name+"="+filepath.Join(caches, strings.ToLower(name)))
	}
	// Before version 11, pnpm reads only npm's variables, and npm warns of each that it does not know.
	p.Files[".config/pnpm/rc"] = "store-dir=" + caches + "/pnpm_config_store_dir\n"
	p.Links = map[string]string{}
	for name := range strings.FieldsSeq(cacheFolders) {
		p.Links[name] = filepath.Join(caches, strings.ReplaceAll(name[1:], "/", "-"))
		_ = os.Mkdir(p.Links[name], 0o700) // whatever is there already is the sandbox's own affair
	}
	return nil
}
