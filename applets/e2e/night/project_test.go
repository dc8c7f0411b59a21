package night

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
)

const settings = `chain coder reviewer
land main
confine off
check touch '%s/checking'; sh verify.sh
protect ci/
workers coder 4
workers reviewer 3
rounds 1
timeout 1m
`

// A project is a repository that is set up for a night.
type project struct {
	t        *testing.T
	home     string
	root     string
	marks    string   // where agents, the check and the person leave signs for each other
	requests []string // the tasks' files
}

func newProject(t *testing.T, jobs []*job) *project {
	p := &project{t: t}
	home, err := filepath.EvalSymlinks(t.TempDir())
	p.check(err)
	p.home, p.root, p.marks = home, filepath.Join(home, "project"), filepath.Join(home, "marks")
	t.Cleanup(func() { p.check(rig.KillAll(home)) })
	p.check(os.Mkdir(p.marks, 0o777))
	agent, err := filepath.Abs("testdata/agent.sh")
	p.check(err)
	p.write("../agent.sh", p.read(agent))
	check := p.read(filepath.Join(filepath.Dir(agent), "check.sh"))
	p.write("../judge.sh", check)
	p.write("ci/check", check)
	p.write("verify.sh", "sh ci/check\n") // it decides as much, and `protect` does not name it
	p.write(".gitignore", "build/\n")
	p.write("swarmforge/handoff.conf", fmt.Sprintf(settings, p.marks))
	const window = "window %s sh %[1]s task %s/agent.sh %s\n"
	p.write("swarmforge/swarmforge.conf",
		fmt.Sprintf(window, "coder", home, p.marks)+fmt.Sprintf(window, "reviewer", home, p.marks))
	for _, file := range []string{"work/.keep", "claims/.keep", "unstaged", "staged"} {
		p.write(file, "")
	}
	for _, j := range jobs {
		p.requests = append(p.requests, "../backlog/"+j.task+".md")
		p.write("../backlog/"+j.task+".md", j.request())
		switch j.name {
		case "conflicts":
			p.write(fmt.Sprint("lists/", j.group), "")
		case "undoes":
			p.write("contested/"+j.task, "old\n")
		case "renovates":
			p.write("ci/"+j.task, "old\n")
		}
	}
	p.must("git", "init", "--template=")
	p.must("git", "add", ".")
	p.must("git", "commit", "-m", "Start")
	return p
}

func (p *project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *project) write(file, text string) {
	file = filepath.Join(p.root, file)
	p.check(os.MkdirAll(filepath.Dir(file), 0o777))
	p.check(os.WriteFile(file, []byte(text), 0o666))
}

func (p *project) read(path string) string {
	data, err := os.ReadFile(path)
	p.check(err)
	return string(data)
}

// try runs a command in the root, and returns all that it printed.
func (p *project) try(name string, args ...string) (string, error) {
	if name == "swarmbox" {
		name = filepath.Join(rig.Bin, name)
	}
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = p.root, rig.Environ(p.home)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (p *project) must(name string, args ...string) string {
	p.t.Helper()
	out, err := p.try(name, args...)
	if err != nil {
		p.t.Fatalf("%s %.200s: %v\n%s\n%s", name, strings.Join(args, " "), err, out, p.log())
	}
	return out
}

func (p *project) log() string {
	log, _ := os.ReadFile(filepath.Join(p.root, ".swarmforge/daemon/handoffd.log")) // there may be none yet
	return string(log[max(0, len(log)-4096):])
}
