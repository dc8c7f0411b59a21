package review

import (
	"path"
	"slices"
	"strings"

	"swarmbox/protocol"
)

const (
	testFolders = "test/ tests/ __tests__/ spec/ e2e/"
	testNames   = "*_test.* test_* *.test.* *.spec.* *_spec.* *.test-d.* test.* tests.*"
	codeFiles   = "*.go *.rs *.py *.js *.[cm]js *.jsx *.ts *.[cm]ts *.tsx *.java *.kt *.scala *.rb *.php *.cs *.swift " +
		"*.c *.cc *.cpp *.ex *.exs *.dart *.lua *.pl *.t *.sh *.bats"
)

// IsTest reports whether a file is a test, or is there for tests.
func IsTest(file string) bool {
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	return matches(file, testFolders+" testdata/ __snapshots__/ "+testNames) ||
		strings.HasSuffix(name, "Test") || strings.HasSuffix(name, "Tests")
}

// testLines returns the code of the tests in one version of a file, without comments and layout.
func testLines(file, text string) (lines []string) {
	switch {
	case !matches(file, codeFiles) || matches(file, "testdata/ fixtures/ __fixtures__/"):
		return nil
	case !IsTest(file):
		// Rust's unit tests stand at the end of the file that they test.
		_, text, _ = strings.Cut("\n"+text, "\n#[cfg(test)]\nmod ")
	}
	for line := range strings.Lines(text) {
		line = strings.Join(strings.Fields(line), "")
		if !isComment(line) && strings.Trim(line, "(){}[],;") != "" && !isImport(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func isComment(line string) bool {
	return line == "" || strings.HasPrefix(line, "//") && !strings.HasPrefix(line, "//go:build") ||
		strings.HasPrefix(line, "/*") || line[0] == '*' || line[0] == '#' && !strings.HasPrefix(line, "#[")
}

func isImport(line string) bool {
	isPath := line[0] == '"' && strings.Index(line[1:], `"`) == len(line)-2 // in Go's list of imports
	return isPath || strings.HasPrefix(line, "import") || strings.HasPrefix(line, "use") && strings.Contains(line, "::") ||
		strings.HasPrefix(line, "from") && strings.Contains(line, "import")
}

// A testChanges holds the lines that each file's tests have lost and gained, but for those that
// have only moved from one file to another.
type testChanges map[string]*struct{ lost, gained []string }

func compareTests(files []File) testChanges {
	changes := testChanges{}
	var allLost, allGained []string
	for _, f := range files {
		old, now := testLines(f.Path, protocol.UnixLines(f.Old)), testLines(f.Path, protocol.UnixLines(f.New))
		change := &struct{ lost, gained []string }{without(old, count(now)), without(now, count(old))}
		changes[f.Path] = change
		allLost, allGained = append(allLost, change.lost...), append(allGained, change.gained...)
	}
	arrived, left := count(allGained), count(allLost)
	for _, f := range files {
		change := changes[f.Path]
		change.lost, change.gained = without(change.lost, arrived), without(change.gained, left)
	}
	// A file that is gone was moved and edited, if a new one has taken over most of its lines.
	for _, f := range files {
		if change := changes[f.Path]; !f.Exists && 2*len(change.lost) < len(testLines(f.Path, f.Old)) {
			for _, heir := range files {
				if !heir.Existed {
					change.gained = append(change.gained, changes[heir.Path].gained...)
				}
			}
		}
	}
	return changes
}

func count(lines []string) map[string]int {
	counts := map[string]int{}
	for _, line := range lines {
		counts[line]++
	}
	return counts
}

// without returns the lines that others do not account for, and uses those up.
func without(lines []string, others map[string]int) (rest []string) {
	for _, line := range lines {
		if others[line]--; others[line] < 0 {
			rest = append(rest, line)
		}
	}
	return rest
}

func (t testChanges) lost(f File) int { return len(t[f.Path].lost) }

func (t testChanges) weakens(f File) bool {
	change := t[f.Path]
	// Running only one test skips all the others, in whichever file it stands.
	if !f.Existed {
		return countWith(change.gained, ".only(") > 0
	}
	grows := func(words string) int { return countWith(change.gained, words) - countWith(change.lost, words) }
	// Tests that are only written more briefly keep their assertions, and most of their length.
	lost, gained := len(change.lost), len(change.gained)
	return lost > 2*gained || lost > gained && grows(assertions) < 0 || grows(skips) > 0
}

const assertions = "assert Assert expect require. should t.Error t.Fatal .raises( ^it( ^test( ^deftest ^funcTest #[test]"

// skips are the ways to switch a test off, without their spaces. A test that is skipped only on
// some condition is not among them: new tests often need that.
const skips = "t.Skip( t.SkipNow( t.Skipf( //go:build it.skip test.skip describe.skip it.todo test.todo .only( skip:true " +
	"^xit( ^xtest( ^xdescribe( ^fit( ^fdescribe( mark.skip( mark.skip$ mark.xfail pytest.skip( unittest.skip( " +
	"skipTest( #[ignore @Disabled @Ignore"

// countWith counts the lines that hold one of some words. ^ and $ stand for the ends of a line.
func countWith(lines []string, words string) (n int) {
	for _, line := range lines {
		has := func(word string) bool { return strings.Contains("^"+line+"$", word) }
		if slices.ContainsFunc(strings.Fields(words), has) {
			n++
		}
	}
	return n
}
