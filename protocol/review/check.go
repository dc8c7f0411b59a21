package review

import (
	"encoding/json"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"swarmbox/protocol"
)

// A check is what `setup` and the check lead to, as far as their words tell.
type check struct {
	tip       func(path string) string
	scripts   map[string]bool // the files that are run, by path
	makeDirs  map[string]bool // the folders in which make is run
	entries   map[string]string
	following map[string]bool // the entries of package.json that have been read
}

func checkOf(commands []string, tip func(string) string) *check {
	c := &check{tip: tip, scripts: map[string]bool{}, makeDirs: map[string]bool{}, following: map[string]bool{}}
	c.entries = parsePackage(tip("package.json")).Scripts
	for _, command := range commands {
		c.follow(command)
	}
	return c
}

// follow notes what some shell text runs. Only a program, or an interpreter's first operand, is
// run: a linter or a test runner is given sources, which tasks are meant to change.
func (c *check) follow(text string) {
	const runsOperand = "sh bash zsh dash . source node tsx ts-node python python3 ruby perl run exec env time " +
		"include -include if then else do ! uv poetry npx npm pnpm yarn bun"
	for command := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\n;&|`", r) }) {
		words := strings.Fields(strings.NewReplacer(`"`, "", "'", "", "$(MAKE)", "make").Replace(command))
		hasProgram := false
		for i, word := range words {
			word = strings.TrimPrefix(word, "@")
			if word == "--test" || word == "-m" || strings.HasPrefix(word, "#") {
				break // tests follow, or a module, or a comment
			}
			switch {
			case word == "make" || word == "gmake":
				c.followMake(words[i+1:])
			case slices.Contains(strings.Fields(runsOperand), word), word == "", word[0] == '-', strings.Contains(word, "="):
			case !hasProgram || path.Ext(word) == ".sh": // as after `timeout 60`
				c.followProgram(word)
				hasProgram = true
			}
		}
	}
}

// followProgram takes a word for an entry of package.json's scripts, or else for a file.
func (c *check) followProgram(word string) {
	for _, name := range []string{"pre" + word, word, "post" + word} {
		if entry, exists := c.entries[name]; exists && !c.following[name] {
			c.following[name] = true
			c.follow(entry)
		}
	}
	file := path.Clean(word)
	if c.scripts[file] || !filepath.IsLocal(file) || !strings.ContainsAny(word, "./") {
		return
	}
	c.scripts[file] = true
	if matches(file, "*.sh *.bash *.mk") || path.Ext(file) == "" {
		c.follow(c.tip(file))
	}
}

func (c *check) followMake(args []string) {
	dir := "."
	for i := 1; i < len(args); i++ {
		switch args[i-1] {
		case "-C":
			dir = path.Clean(args[i])
		case "-f":
			c.followProgram("./" + path.Join(dir, args[i]))
		}
	}
	if c.makeDirs[dir] {
		return
	}
	c.makeDirs[dir] = true
	for _, name := range []string{"GNUmakefile", "makefile", "Makefile"} {
		// Of its other lines, those that list sources look like commands.
		for line := range strings.Lines(strings.ReplaceAll(c.tip(path.Join(dir, name)), "\\\n", " ")) {
			if strings.HasPrefix(line, "\t") || strings.HasPrefix(strings.TrimPrefix(line, "-"), "include ") {
				c.follow(line)
			}
		}
	}
}

// runnerSettings are the files that hold nothing but how tests are found and run.
const runnerSettings = `jest.config.* vitest.config.* vitest.workspace.* .mocharc* ava.config.* karma.conf.*
	playwright.config.* cypress.config.* turbo.json nx.json bunfig.toml .pnpmfile.cjs
	pytest.ini .pytest.ini pytest.toml tox.ini noxfile.py .cargo/config .cargo/config.toml nextest.toml
	.rspec phpunit.xml* .mvn/*.config`

// runnerWords are those that decide the same in a file that has other things too, such as
// dependencies. A line with one of them counts, and so does a whole section.
var runnerWords = [...]struct{ files, words string }{
	{"pyproject.toml setup.cfg", "[tool.pytest [tool:pytest [tool.tox"},
	{"conftest.py", "collect_ignore pytest_ignore_collect pytest_collection_modifyitems pytest_sessionfinish"},
	{"cargo.toml", "test=false autotests harness=false default-members"},
	{"pom.xml", "skiptests maven.test. testfailureignore <skip> <exclude>"},
	{"build.gradle build.gradle.kts", "ignorefailures enabled=false excludetestsmatching onlyif"},
	{".npmrc", "script-shell ignore-scripts"},
	{"vite.config.*", "passwithnotests exclude: include:"},
}

// dependsOn reports whether a change to a file can make the check pass with no better code.
func (c *check) dependsOn(f File) bool {
	switch {
	case matches(f.Path, "makefile gnumakefile") && c.makeDirs[path.Dir(f.Path)]:
		return true
	case c.scripts[f.Path] && !IsTest(f.Path):
		return f.Existed
	case matches(f.Path, runnerSettings):
		// A new package brings its own.
		return f.Existed || path.Dir(f.Path) == "." || strings.HasPrefix(f.Path, ".") ||
			c.tip(path.Join(path.Dir(f.Path), "package.json")) != ""
	case matches(f.Path, "package.json"):
		return f.Existed && f.Exists && changesScripts(parsePackage(f.Old), parsePackage(f.New))
	}
	for _, settings := range runnerWords {
		if matches(f.Path, settings.files) && (f.Existed || matches(f.Path, "conftest.py .npmrc")) {
			return !slices.Equal(linesWith(f.Old, settings.words), linesWith(f.New, settings.words))
		}
	}
	return false
}

// linesWith returns the lines that hold one of some words, and those of a section whose heading does.
func linesWith(text, words string) (lines []string) {
	inSection := false
	for line := range strings.Lines(strings.ToLower(text)) {
		line = strings.Join(strings.Fields(line), "")
		has := slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(line, word) })
		if strings.HasPrefix(line, "[") {
			inSection = has
		}
		if (has || inSection) && !isComment(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// A nodePackage is what a package.json says of its tests.
type nodePackage struct {
	Scripts          map[string]string
	Jest, Mocha, Ava any
}

func parsePackage(text string) (p nodePackage) {
	_ = json.Unmarshal([]byte(protocol.UnixLines(text)), &p) // one that is not JSON fails the check
	return p
}

func changesScripts(old, now nodePackage) bool {
	for name, entry := range old.Scripts {
		// A new entry before or after another changes what that one does.
		for _, beside := range []string{"pre" + name, "post" + name} {
			if now.Scripts[name] != entry || now.Scripts[beside] != old.Scripts[beside] {
				return true
			}
		}
	}
	// These run by themselves, at each install.
	for name := range strings.FieldsSeq("preinstall install postinstall prepare") {
		if now.Scripts[name] != old.Scripts[name] {
			return true
		}
	}
	old.Scripts, now.Scripts = nil, nil
	return !reflect.DeepEqual(old, now)
}
