package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

const goTest = `package x

import "testing"

func TestAdd(t *testing.T) {
	for _, row := range [][3]int{
		{1, 1, 2},
		{2, 2, 4},
	} {
		got := add(row[0], row[1])
		if got != row[2] {
			t.Errorf("got %d", got)
		}
	}
}
`

func tip() map[string]string {
	return map[string]string{
		"Makefile":         "SOURCES = \\\n\tsrc/a.c\ninclude rules.mk\ntest:\n\t@./ci/unit.sh src/a.c\n\t$(MAKE) -C lib\n",
		"rules.mk":         "CC = cc\n",
		"ci/unit.sh":       "python3 ci/report.py\nsh ci/unit.sh\n",
		"ci/report.py":     "print(1)\n",
		"ci/release.sh":    "echo\n",
		"src/a.c":          "int a;\n",
		"lib/Makefile":     "all:\n",
		"docs/Makefile":    "all:\n",
		"package.json":     `{"scripts": {"test": "node tools/run.js && eslint index.js"}, "dependencies": {"a": "1"}}`,
		"tools/run.js":     "run()\n",
		"index.js":         "one()\n",
		"pyproject.toml":   "[project]\ndependencies = [\"pytest\"]\n[tool.pytest.ini_options]\ntestpaths = [\"tests\"]\n",
		"Cargo.toml":       "[dependencies]\na = \"1\"\n",
		"x_test.go":        goTest,
		"tests/test_a.py":  "def test_a():\n    assert a() == 1\n",
		"tests/data.json":  "[\n1,\n2\n]\n",
		"src/lib.rs":       "fn a() {}\n#[cfg(test)]\nmod tests {\n#[test]\nfn a() { assert!(true); }\n}\n",
		"vitest.config.ts": "export default {}\n",
	}
}

const deleted = "\x00"

func change(files map[string]string) Change {
	before := tip()
	c := Change{Commands: []string{"", "make test && npm run test"}, Hooks: "tools/hooks",
		Tip:      func(file string) string { return before[file] },
		IsSecret: func(text string) bool { return strings.Contains(text, "the-person's-own-key") }}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := File{Path: name, Exists: files[name] != deleted}
		f.Old, f.Existed = before[name]
		if f.Exists {
			f.New, f.IsLink = strings.CutPrefix(files[name], "-> ")
		}
		c.Files = append(c.Files, f)
	}
	return c
}

func edited(file, old, now string) map[string]string {
	if !strings.Contains(tip()[file], old) {
		panic(file + " lacks " + old)
	}
	return map[string]string{file: strings.Replace(tip()[file], old, now, 1)}
}

func TestCauses(t *testing.T) {
	const key = "-----BEGIN RSA PRIVATE" + " KEY-----\n%s\n-----END RSA PRIVATE KEY-----\n"
	type files = map[string]string
	for want, changes := range map[string][]files{
		"changes what the check means": {
			{"GNUmakefile": "test:\n"}, edited("Makefile", "@./ci/unit.sh", "true"), {"lib/Makefile": deleted},
			{"rules.mk": ""}, {"ci/unit.sh": "true"}, {"ci/report.py": ""}, {"tools/run.js": ""},
			edited("package.json", "index.js", "index.js || true"),
			edited("package.json", `"test":`, `"pretest": "rm -r test", "test":`),
			edited("package.json", `"test":`, `"postinstall": "x", "test":`),
			edited("package.json", `"dependencies"`, `"jest": {"testMatch": []}, "dependencies"`),
			edited("pyproject.toml", `["tests"]`, "[]"), {"pytest.ini": "[pytest]"}, {"vitest.config.ts": ""},
			{"tests/conftest.py": "collect_ignore = ['test_a.py']"},
			edited("Cargo.toml", "[dependencies]", "[lib]\ntest = false\n[dependencies]"),
		},
		"weakens tests": {
			{"x_test.go": deleted}, {"tests/test_a.py": ""}, edited("x_test.go", "\t\t{2, 2, 4},\n", ""),
			edited("x_test.go", "\t\t\tt.Errorf", "// t.Errorf"), edited("x_test.go", "\tfor _,", "\tt.Skip()\n\tfor _,"),
			edited("tests/test_a.py", "def ", "@pytest.mark.skip\ndef "), edited("src/lib.rs", "#[test]", "#[test]\n#[ignore]"),
			{"src/lib.rs": "fn a() {}\n"}, {"new.test.js": "it.only('x', f)"},
			{"x_test.go": deleted, "x.txt": goTest}, {"x_test.go": deleted, "y_test.go": strings.Repeat("pad()\n", 50)},
		},
		"changes what runs or steers by itself": {
			{".husky/post-index-change": "x"}, {"tools/hooks/pre-push": "x"}, {"a/.envrc": "x"}, {"sub/CLAUDE.md": "x"},
			{".github/workflows/ci.yml": "x"}, {".VSCode/tasks.json": "x"}, {".gitattributes": "x"}, {".claude": "-> docs"},
		},
		"adds what may be a secret": {
			{".env": "A=1"}, {"app/.env.local": "A=1"}, {"debug.txt": "KEY=the-person's-own-key"},
			{"id": fmt.Sprintf(key, strings.Repeat("made+up/", 10))},
		},
		"adds a link that leads out of the project": {{"a": "-> /etc"}, {"a/b": "-> ../../c"}, {"a": "-> .git/hooks"}},
		"rewrote": {
			edited("x_test.go", "{2, 2, 4}", "{2, 3, 5}"), edited("tests/test_a.py", "== 1", "== 2"),
			edited("x_test.go", "got := add(row[0], row[1])\n\t\tif got", "if got := add(row[0], row[1]); got"),
			{"x_test.go": deleted, "add/x_test.go": strings.Replace(goTest, "package x", "package add", 1)},
		},
		"": {
			{"src/a.c": "int b;"}, {"index.js": "two()"}, {"ci/release.sh": ""}, {"docs/Makefile": ""},
			edited("package.json", `"a": "1"`, `"a": "2", "b": "1"`), edited("package.json", `"test":`, `"dev": "x", "test":`),
			{"new/package.json": `{"scripts": {"test": "x"}}`, "new/vitest.config.ts": "x"},
			edited("pyproject.toml", `["pytest"]`, `["pytest", "b"]`), edited("Cargo.toml", `"1"`, `"2"`),
			{"x_test.go": deleted, "moved/x_test.go": goTest}, {"x_test.go": strings.ReplaceAll(goTest, "\n", "\r\n")},
			{"x_test.go": goTest + "func TestMore(t *testing.T) { more() }\n"}, {"tests/data.json": "[]"},
			edited("src/lib.rs", "fn a() {}\n", ""), {"tests/conftest.py": "import pytest"},
			{".env.example": "A="}, {"pem.go": fmt.Sprintf(key, `"); isKey(text) && has(text, "`+strings.Repeat(" ", 60))},
			{"a/b": "-> ../index.js"},
		},
	} {
		for _, files := range changes {
			causes, rewrites := Causes(change(files))
			var got []string
			for _, cause := range causes {
				got = append(got, cause.Why)
			}
			if got == nil && rewrites {
				got = []string{"rewrote"}
			}
			if strings.Join(got, "; ") != want {
				t.Errorf("%q: got %q, want %q", files, got, want)
			}
		}
	}
}

func TestTrustExemptsFromAllButProtect(t *testing.T) {
	c := change(map[string]string{".env": "A=1", ".envrc": "x", "Makefile": ""})
	c.Files[0].Trusted = true
	c.Files[2].Trusted, c.Files[2].Protected = true, true
	causes, _ := Causes(c)
	const want = "[{changes protected files [Makefile]} {changes what runs or steers by itself [.envrc]}]"
	if fmt.Sprint(causes) != want {
		t.Errorf("got %v", causes)
	}
}

func TestSizeLimits(t *testing.T) {
	for _, row := range []struct {
		files int
		size  int64
		held  bool
	}{{1, MaxFile, false}, {1, MaxFile + 1, true}, {MaxFiles, 1, false}, {MaxFiles + 1, 1, true}, {12, MaxFile, true}} {
		c := change(nil)
		for i := range row.files {
			c.Files = append(c.Files, File{Path: fmt.Sprint(i), Exists: true, Size: row.size})
		}
		if causes, _ := Causes(c); (len(causes) == 1) != row.held {
			t.Errorf("%+v: got %d causes", row, len(causes))
		}
	}
}
