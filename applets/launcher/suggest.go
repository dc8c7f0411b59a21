package launcher

import (
	"path/filepath"
	"regexp"

	"swarmbox/protocol/project"
)

// suggestCheck returns the test command that a project's files suggest, or "",
// and what a new worktree needs before that can run.
func suggestCheck(root string) (check, setup string) {
	matches := func(file, pattern string) bool {
		data, err := project.ReadConfig(filepath.Join(root, file))
		return err == nil && regexp.MustCompile(pattern).Match(data)
	}
	has := func(file string) bool { return project.Exists(filepath.Join(root, file)) }
	tool := "npm"
	switch {
	case has("pnpm-lock.yaml"):
		tool, setup = "pnpm", "pnpm install --frozen-lockfile"
	case has("yarn.lock"):
		tool, setup = "yarn", "yarn install --frozen-lockfile"
	case has("package-lock.json"):
		setup = "npm ci"
	default:
		setup = "npm install --no-package-lock"
	}
	usesPytest := has("pytest.ini") || matches("pyproject.toml", `pytest`)
	switch {
	case matches("Makefile", `(?m)^test\s*:([^=]|$)`):
		check = "make test"
	case has("go.mod"):
		check = "go test ./..."
	case has("Cargo.toml"):
		check = "cargo test"
	// `npm init` writes a test script that always fails.
	case matches("package.json", `"test"\s*:\s*"`) && !matches("package.json", `no test specified`):
		check = tool + " test"
	case usesPytest && has("uv.lock"):
		check = "uv run pytest"
	case usesPytest:
		check = "python3 -m pytest"
	case has("gradlew"):
		check = "./gradlew test"
	case has("pom.xml"):
		check = "mvn test"
	}
	if check != tool+" test" {
		setup = ""
	}
	return check, setup
}
