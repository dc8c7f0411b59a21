package launcher

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/gitcli"
)

func TestWhatAProjectsFilesSuggest(t *testing.T) {
	const (
		tested   = `package.json={"scripts": {"test": "jest"}}`
		built    = `package.json={"scripts": {"build": "tsc", "test": "jest"}}`
		monorepo = `package.json={"workspaces": ["packages/*"]}`
		member   = "packages/a/" + built
		makefile = "Makefile=all: test\ntest : lib\n\trun"
		library  = "pyproject.toml=[project]\nname = 'a'"
		pytest   = "tests/test_a.py"

		npmLoose = "npm install --no-package-lock"
		pnpm     = "pnpm install --frozen-lockfile"
		bun      = "bun install --frozen-lockfile"
		berry    = "yarn install --immutable"
		yarn     = "yarn install && git diff --exit-code yarn.lock"
		uv       = "uv sync --locked --all-packages --all-extras --all-groups"
		uvCheck  = "uv run --with pytest python -m pytest"
		venv     = "python3 -m venv .venv && echo '*' >.venv/.gitignore && . .venv/bin/activate && "
		extras   = "pip install -e '.[dev,test,tests,testing]' && pip install pytest"
		pipCheck = ".venv/bin/python -m pytest"
	)
	type files = []string // each NAME, or NAME=TEXT
	for name, c := range map[string]struct {
		files        files
		setup, check string
	}{
		"nothing known": {files{"README"}, "", ""},
		"go":            {files{"go.mod"}, "", "go test ./..."},
		"go workspace":  {files{"go.mod", "go.work"}, "", "go test $(go list -m -f '{{.Path}}/...')"},
		"cargo":         {files{"Cargo.toml", "Cargo.lock"}, "cargo fetch --locked", "cargo test --workspace --locked"},
		"cargo, with a lockfile that no clone has": {
			files{"Cargo.toml", "Cargo.lock", ".gitignore=Cargo.lock"}, "", "cargo test --workspace"},

		"npm":                     {files{tested, "package-lock.json"}, "npm ci", "CI=true npm run test"},
		"npm, without a lockfile": {files{built}, npmLoose, "npm run build && CI=true npm run test"},
		"npm's placeholder": {
			files{`package.json={"scripts": {"test": "echo Error: no test specified"}}`}, npmLoose, ""},
		"a test folder is no script": {files{`package.json={"directories": {"test": "t"}}`}, npmLoose, ""},
		"npm monorepo": {files{monorepo, member, "package-lock.json"}, "npm ci",
			"npm --workspaces --if-present run build && CI=true npm --workspaces --if-present run test"},
		"a monorepo where only dependencies have tests": {
			files{monorepo, "node_modules/a/" + tested, ".gitignore=node_modules"}, npmLoose, ""},
		"an example is no member": {files{tested, "example/" + built}, npmLoose, "CI=true npm run test"},
		"pnpm monorepo": {files{"package.json={}", "pnpm-lock.yaml", "pnpm-workspace.yaml", member}, pnpm,
			"pnpm -r --if-present run build && CI=true pnpm -r --if-present run test"},
		"pnpm monorepo, tested from its root": {files{tested, "pnpm-lock.yaml", "pnpm-workspace.yaml", member}, pnpm,
			"pnpm -r --if-present run build && CI=true pnpm run test"},
		"yarn 1":     {files{tested, "yarn.lock=# yarn lockfile v1"}, yarn, "CI=true yarn run test"},
		"yarn berry": {files{tested, "yarn.lock=__metadata:"}, berry, "CI=true yarn run test"},
		"yarn berry monorepo": {files{monorepo, "packages/a/" + tested, "yarn.lock", ".yarnrc.yml"}, berry,
			"CI=true yarn workspaces foreach -At run test"},
		"bun":              {files{built, "bun.lockb", "yarn.lock"}, bun, "bun run build && CI=true bun run test"},
		"bun's own runner": {files{"package.json={}", "bun.lock", "src/a/a.test.ts"}, bun, "CI=true bun test"},
		"bun monorepo": {
			files{monorepo, "packages/a/" + tested, "bun.lock"}, bun, "CI=true bun run --filter '*' test"},

		"uv":                {files{library, "uv.lock", "requirements.txt", pytest}, uv, uvCheck},
		"uv, without tests": {files{library, "uv.lock"}, uv, ""},
		"uv, with extras that exclude each other": {files{library + "\n[tool.uv]\nconflicts = [", "uv.lock", pytest},
			"uv sync --locked --all-packages", uvCheck},
		"poetry": {files{library, "poetry.lock", pytest},
			"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras --all-groups",
			"poetry run python -m pytest"},
		"pip, a library": {files{library, pytest}, venv + extras, pipCheck},
		"pip, pinned": {files{library, "requirements.txt=a==1", pytest},
			venv + "pip install -r requirements.txt && pip install --no-deps -e . && pip check && " + extras, pipCheck},
		"pip, an application": {files{"requirements.txt=a==1", "requirements-dev.txt", pytest},
			venv + "pip install -r requirements.txt && pip install -r requirements-dev.txt && pip install pytest",
			pipCheck},
		"a linter's settings are no project": {files{"go.mod", "pyproject.toml=[tool.ruff]"}, "", "go test ./..."},

		"maven":            {files{"pom.xml"}, "", "mvn -B -Dgpg.skip verify"},
		"maven's wrapper":  {files{"pom.xml", "mvnw"}, "", "./mvnw -B -Dgpg.skip verify"},
		"gradle":           {files{"settings.gradle.kts"}, "", "gradle --no-daemon check"},
		"gradle's wrapper": {files{"build.gradle", "gradlew"}, "", "./gradlew --no-daemon check"},

		"make":                    {files{makefile}, "", "make test"},
		"make, with no such rule": {files{"go.mod", "Makefile=test := 1\nunit-test:"}, "", "go test ./..."},
		"make beside a lockfile":  {files{makefile, "package.json={}", "package-lock.json"}, "npm ci", "make test"},
		"make beside uv":          {files{makefile, library, "uv.lock"}, uv, ". .venv/bin/activate && make test"},
		"two languages": {
			files{"go.mod", tested, "pnpm-lock.yaml"}, pnpm, "go test ./... && CI=true pnpm run test"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			t.Setenv("HOME", root)
			if err := (gitcli.Repo{Dir: root}).Do("init"); err != nil {
				t.Fatal(err)
			}
			for _, file := range c.files {
				name, text, _ := strings.Cut(file, "=")
				path := filepath.Join(root, name)
				if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			if setup, check := suggest(root); setup != c.setup || check != c.check {
				t.Errorf("got\n  %s\n  %s\nwant\n  %s\n  %s", setup, check, c.setup, c.check)
			}
		})
	}
}
