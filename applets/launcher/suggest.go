package launcher

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"

	"swarmbox/gitcli"
	"swarmbox/protocol/project"
)

const (
	activate   = ". .venv/bin/activate"
	pyPackage  = "setup.py|pyproject.toml:[project]|pyproject.toml:[build-system]"
	pyProject  = pyPackage + "|requirements*.txt|pytest.ini"
	uvPytest   = "uv run --with pytest python -m pytest" // the lockfile's pytest, if it has one
	npmMembers = "npm --workspaces --if-present run"
)

// tools says what a project's files call for. Each row whose clues hold adds its commands, and one with
// a check is the last of its language. It is setup that refuses a stale lockfile, since make may be the check.
// For js, check takes the name of a script, and members runs one in each package of a monorepo.
var tools = [...]struct{ language, clues, setup, check, members string }{
	{"go", "go.work", "", "go test $(go list -m -f '{{.Path}}/...')", ""},
	{"go", "go.mod", "", "go test ./...", ""},
	{"rust", "Cargo.lock", "cargo fetch --locked", "cargo test --workspace --locked", ""},
	{"rust", "Cargo.toml", "", "cargo test --workspace", ""},
	{"js", "pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm run", "pnpm -r --if-present run"},
	{"js", "bun.lock|bun.lockb", "bun install --frozen-lockfile", "bun run", "bun run --filter '*'"},
	{"js", ".yarnrc.yml|yarn.lock:__meta", "yarn install --immutable", "yarn run", "yarn workspaces foreach -At run"},
	// Yarn 1's --frozen-lockfile overlooks a monorepo's members, and its `workspaces run` needs the script in each.
	{"js", "yarn.lock", "yarn install && git diff --exit-code yarn.lock", "yarn run", npmMembers},
	{"js", "package-lock.json|npm-shrinkwrap.json", "npm ci", "npm run", npmMembers},
	{"js", "package.json", "npm install --no-package-lock", "npm run", npmMembers},
	{"py", "uv.lock pyproject.toml:conflicts=[", "uv sync --locked --all-packages", uvPytest, ""},
	{"py", "uv.lock", "uv sync --locked --all-packages --all-extras --all-groups", uvPytest, ""},
	// Poetry's usual venv lies in its cache, where a package that a task has removed would stay.
	{"py", "poetry.lock|pyproject.toml:[tool.poetry]", "POETRY_VIRTUALENVS_IN_PROJECT=true " +
		"poetry install --all-extras --all-groups", "poetry run python -m pytest", ""},
	{"py", pyProject, "python3 -m venv .venv && echo '*' >.venv/.gitignore && " + activate, "", ""},
	{"py", "requirements.txt", "pip install -r requirements.txt", "", ""},
	{"py", "requirements.txt:== " + pyPackage, "pip install --no-deps -e . && pip check", "", ""},
	{"py", "requirements-dev.txt", "pip install -r requirements-dev.txt", "", ""},
	{"py", pyPackage, "pip install -e '.[dev,test,tests,testing]'", "", ""},
	{"py", pyProject, "pip install pytest", ".venv/bin/python -m pytest", ""},
	{"java", "mvnw", "", "./mvnw -B -Dgpg.skip verify", ""},
	{"java", "pom.xml", "", "mvn -B -Dgpg.skip verify", ""},
	{"java", "gradlew", "", "./gradlew --no-daemon check", ""},
	{"java", "*.gradle|*.gradle.kts", "", "gradle --no-daemon check", ""},
}

// suggest returns what a fresh clone of a project needs, and the command that tests it. Either may be "".
func suggest(root string) (setup, check string) {
	var setups, checks []string
	found := map[string]bool{}
	for _, tool := range tools {
		if found[tool.language] || !holds(root, tool.clues) {
			continue
		}
		found[tool.language] = tool.check != ""
		setups = append(setups, tool.setup)
		if tool.language == "js" {
			checks = append(checks, buildAndTest(root, tool.check, tool.members))
		} else if tool.language != "py" || holds(root, "test_*.py|*/test_*.py|*/*/test_*.py|pytest.ini|*.toml:pytest") {
			checks = append(checks, tool.check)
		}
	}
	if hasRule := holds(root, "Makefile:\ntest:|makefile:\ntest:|GNUmakefile:\ntest:"); hasRule && found["py"] {
		checks = []string{activate, "make test"}
	} else if hasRule {
		checks = []string{"make test"}
	}
	return inTurn(setups...), inTurn(checks...)
}

func inTurn(commands ...string) string {
	return strings.Join(slices.DeleteFunc(commands, func(command string) bool { return command == "" }), " && ")
}

// buildAndTest runs those two scripts of package.json, or else of its members. Without tests it returns "".
func buildAndTest(root, run, members string) string {
	var top struct{ Scripts map[string]string }
	data, _ := project.ReadConfig(root + "/package.json")
	_ = json.Unmarshal(data, &top) // one that is missing or broken has no scripts
	script := func(name string) string {
		// `npm init` writes a test script that always fails.
		if text := top.Scripts[name]; text != "" && !strings.Contains(text, "no test specified") {
			return run + " " + name
		}
		inMember := `/package.json:"` + name + `":"`
		if holds(root, `pnpm-workspace.yaml|package.json:"workspaces" *`+inMember+"|*/*"+inMember) {
			return members + " " + name
		}
		return ""
	}
	// Without CI set, some test runners wait for changes, or accept a missing snapshot.
	if test := script("test"); test != "" {
		return inTurn(script("build"), "CI=true "+test)
	} else if run == "bun run" && holds(root, "*.test.*|*/*.test.*|*/*/*.test.*|*/*/*/*.test.*") {
		return inTurn(script("build"), "CI=true bun test")
	}
	return ""
}

// holds reports whether each of some clues does. A clue is GLOB or GLOB:TEXT, or several with | for "or".
// TEXT is written without its spaces. A file that git ignores does not count, since no clone has it.
func holds(root, clues string) bool {
	first, rest, more := strings.Cut(clues, " ")
	for clue := range strings.SplitSeq(first, "|") {
		glob, text, _ := strings.Cut(clue, ":")
		files, _ := fs.Glob(os.DirFS(root), glob)
		for _, file := range files {
			data, _ := project.ReadConfig(root + "/" + file) // of one too large, only the name counts
			has := strings.Contains(strings.NewReplacer(" ", "", ":=", "=").Replace("\n"+string(data)), text)
			if has && (gitcli.Repo{Dir: root}).Do("check-ignore", "--quiet", "./"+file) != nil {
				return !more || holds(root, rest)
			}
		}
	}
	return false
}
