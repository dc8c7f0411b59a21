// Package upgrade opens the stored projects that were stopped in the middle of a night, and finishes them.
package upgrade

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
	"swarmbox/applets/e2e/shell"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A project is a shell in a project's root. Its agents run ~/agent.sh.
type project struct {
	shell.Shell
	home string
}

func newProject(t *testing.T) project {
	home, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, rig.KillAll(home)) })
	for _, dir := range []string{"project", "left", "found"} {
		check(t, os.Mkdir(filepath.Join(home, dir), 0o777))
	}
	return project{shell.Shell{T: t, Dir: filepath.Join(home, "project"), Env: rig.Environ(home)}, home}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p project) read(file string) string {
	p.T.Helper()
	data, err := os.ReadFile(file)
	check(p.T, err)
	return string(data)
}

func (p project) write(file, text string) {
	p.T.Helper()
	check(p.T, os.MkdirAll(filepath.Dir(file), 0o777))
	check(p.T, os.WriteFile(file, []byte(text), 0o666))
}

func (p project) useAgent(script string) {
	p.write(p.home+"/agent.sh", p.read("testdata/agent.sh")+p.read("testdata/"+script))
}

// asLeft is how the tasks of a sample stand: the state, the role, and the reason for a hold.
var asLeft = map[string]string{
	"finished":  "finished",
	"cancelled": "cancelled coder",
	"question":  "held coder question",    // with a commit, and staged, unstaged, deleted and untracked files
	"merging":   "held reviewer question", // in the middle of a merge that has a conflict
	"protected": "held reviewer protected",
	"failed":    "failed coder",     // with a commit and uncommitted files
	"blocked":   "blocked coder",    // by the question
	"landing":   "working",          // its check was running
	"reviewing": "working reviewer", // in process as a batch, with a commit and uncommitted files
	"resolving": "working reviewer", // in process, in the middle of a merge
	"between":   "working reviewer", // no reviewer is free
	"editing":   "working coder",    // in process, with a commit and uncommitted files
	"committed": "working coder",    // in process, with a commit
	"untouched": "working coder",    // in process, with nothing done
	"outbox":    "working coder",    // its pass has not been delivered
	"answered":  "working coder",    // its work was put down for a question, and the answer waits
	"waiting":   "working coder",    // no coder has seen it
}

func (p project) expectTasks(want map[string]string) {
	p.T.Helper()
	var list struct {
		Tasks []struct{ Task, State, Role, Hold string }
	}
	check(p.T, json.Unmarshal([]byte(p.Run("swarmbox tasks --json")), &list))
	got := map[string]string{}
	for _, task := range list.Tasks {
		got[task.Task] = strings.TrimSpace(task.State + " " + task.Role + " " + task.Hold)
	}
	if !maps.Equal(got, want) {
		p.T.Fatalf("the tasks are\n%v, want\n%v", got, want)
	}
}

// finish takes every task to its end. Each agent must find its task's files as the last one left them.
func (p project) finish() {
	p.T.Helper()
	p.useAgent("finish.sh")
	p.Run(`swarmbox up --headless
		swarmbox answer question 'This way.'; swarmbox answer merging Both.
		swarmbox approve protected; swarmbox retry failed
		swarmbox wait --timeout 2m || { swarmbox status; swarmbox tasks; tail -n 40 .swarmforge/daemon/*.log; exit 1; }
		swarmbox status; swarmbox down`)
	ended := map[string]string{}
	for name := range asLeft {
		ended[name] = "finished"
	}
	ended["cancelled"] = asLeft["cancelled"]
	p.expectTasks(ended)
	for _, name := range strings.Fields("question merging failed reviewing resolving between editing committed " +
		"untouched outbox answered") {
		if left, found := p.read(p.home+"/left/"+name), p.read(p.home+"/found/"+name); left != found {
			p.T.Errorf("%s was left as\n%s\nand found as\n%s", name, left, found)
		}
	}
	delete(ended, "cancelled")
	for name := range ended {
		p.Run("git log --format=%B main | grep -cx 'Task: "+name+"'; git show main:"+name+".txt", `\A1\ncoder`)
	}
	p.Run("git status --porcelain; cat shared.txt other.txt rules.txt; ls *-notes/idea.txt | wc -l; ! ls spare.txt",
		`\A\?\? mine.txt\nboth\nboth\nchanged\n *7\n`)
}

func TestStoredSamples(t *testing.T) {
	for _, name := range []string{"format2-land"} {
		t.Run(name, func(t *testing.T) {
			p := unpack(t, name)
			p.expectTasks(asLeft)
			p.finish()
		})
	}
}
