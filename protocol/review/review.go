// Package review says what in a change a person should see before it lands, although the check
// may pass. It touches no file. A false alarm costs a night's dependent tasks, so each rule
// names only what a reviewer would stop for.
package review

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Change is what a task would do to the branch.
type Change struct {
	Files    []File
	Commands []string                 // `setup` and the check
	Hooks    string                   // the folder that git's settings name for hooks, or ""
	Tip      func(path string) string // a file's text before the change; "" if there is none
	// IsSecret reports whether a text holds a value of the person's that the branch lacks.
	IsSecret func(text string) bool
}

// A File is one that the change adds, alters or deletes. A move is two of them.
type File struct {
	Path            string
	Existed, Exists bool
	Old, New        string // its text, or a link's target; "" for one that was too large to read
	Size            int64
	IsLink          bool

	// What git says of it:
	Protected bool // `protect` names it
	Trusted   bool // `trust` names it
	Ignored   bool // it is new, and the branch ignores it
	Clashes   bool // it is new, and another name differs from its own only in case
	Stray     bool // it is a commit of another repository, which the person lacks
	Undone    bool // it is back as it was when the task began, and the branch has changed it since
}

// A Cause is one reason to hold a change. Why reads on from "it".
type Cause struct {
	Why   string
	Files []string
}

// The limits of a change that lands by itself.
const (
	MaxFile  = 10 << 20  // bytes
	MaxTotal = 100 << 20 // bytes
	MaxFiles = 1000
)

// Causes returns the reasons to hold a change, and whether it rewrites lines of tests that exist.
func Causes(c Change) (causes []Cause, rewritesTests bool) {
	tests := compareTests(c.Files)
	check := checkOf(c.Commands, c.Tip)
	var added, bytes int64
	for _, f := range c.Files {
		if !f.Trusted && f.Exists {
			bytes += f.Size
			if !f.Existed {
				added++
			}
		}
	}
	add := func(why string, applies func(File) bool) {
		cause := Cause{Why: why}
		for _, f := range c.Files {
			if applies(f) {
				cause.Files = append(cause.Files, f.Path)
			}
		}
		if cause.Files != nil {
			causes = append(causes, cause)
		}
	}
	add("changes protected files", func(f File) bool { return f.Protected })
	for _, rule := range []struct {
		why     string
		applies func(File) bool
	}{
		{"changes what the check means", check.dependsOn},
		{"weakens tests", tests.weakens},
		{"changes what runs or steers by itself", c.steers},
		{"adds what may be a secret", c.leaks},
		{"adds a file of over 10 MB", func(f File) bool { return f.Size > MaxFile }},
		{"adds over 1,000 files, or 100 MB", func(f File) bool {
			return f.Exists && (added > MaxFiles && !f.Existed || bytes > MaxTotal && f.Size <= MaxFile)
		}},
		{"adds a link that leads out of the project", leadsOut},
		{"adds a nested repository, or a submodule's commit that you lack", func(f File) bool { return f.Stray }},
		{"adds names that differ from others only in case", func(f File) bool { return f.Clashes }},
		{"undoes what landed while it was open", func(f File) bool { return f.Undone }},
	} {
		add(rule.why, func(f File) bool { return !f.Trusted && rule.applies(f) })
	}
	return causes, slices.ContainsFunc(c.Files, func(f File) bool { return !f.Trusted && tests.lost(f) > 0 })
}

// matches reports whether a path has one of some patterns, in any case and at any depth. A pattern
// that ends in a slash is a folder.
func matches(file, patterns string) bool {
	names := strings.Split(strings.ToLower(file), "/")
	for pattern := range strings.FieldsSeq(patterns) {
		pattern, isFolder := strings.CutSuffix(pattern, "/")
		depth := strings.Count(pattern, "/") + 1
		for end := depth; end <= len(names); end++ {
			found, _ := path.Match(pattern, strings.Join(names[end-depth:end], "/"))
			if found && (isFolder || end == len(names)) {
				return true
			}
		}
	}
	return false
}

const steering = `.husky/ .githooks/ lefthook*.y*ml .lefthook* .lefthook/ .pre-commit-config.yaml .envrc
	.github/workflows/ .github/actions/ .gitlab-ci.yml .circleci/ .buildkite/ .travis.yml jenkinsfile
	azure-pipelines.yml bitbucket-pipelines.yml .forgejo/workflows/ .gitea/workflows/
	.vscode/ .idea/ .zed/ .devcontainer/ .devcontainer.json .cursor/ .cursorrules .windsurfrules
	.claude/ claude.md claude.local.md .mcp.json .codex/ .agents/ agents.md agents.override.md .gemini/ gemini.md
	.opencode/ opencode.json* .github/copilot* .github/instructions/ .github/hooks/ .github/agents/ .github/skills/
	.gitmodules .gitattributes .lfsconfig .worktreeinclude`

func (c Change) steers(f File) bool {
	return matches(f.Path, steering) || c.Hooks != "" && strings.HasPrefix(f.Path, c.Hooks+"/")
}

func (c Change) leaks(f File) bool {
	const examples = "*example* *sample* *template* *.dist *.defaults"
	isEnv := matches(f.Path, ".env .env.*") && !matches(f.Path, examples)
	return f.Ignored || isEnv && !f.Existed || privateKeys(f.New) > privateKeys(f.Old) || c.IsSecret(f.New)
}

// privateKeys counts the keys in a text. Code that only looks for their first line has none.
func privateKeys(text string) (n int) {
	for _, end := range []string{"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"} {
		for _, after := range strings.Split(text, end)[1:] {
			body, _, isClosed := strings.Cut(after, "-----END ")
			if isClosed && len(body) > 60 && !strings.ContainsAny(body, "(){}") {
				n++
			}
		}
	}
	return n
}

func leadsOut(f File) bool {
	target := path.Join(path.Dir(f.Path), f.New)
	return f.IsLink && (path.IsAbs(f.New) || !filepath.IsLocal(target) || matches(target, ".git/"))
}
