package proofs

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// A landSwarm has one role, whose tasks land on main. Its check fails if a file holds
// the word "bad", and lists the trees that pass.
type landSwarm struct {
	*swarm
	home  string
	git   string   // the real one
	plain []string // an environment in which that is the one on PATH
}

func newLandSwarm(t *testing.T) *landSwarm {
	home := memoryDir(t)
	git, err := exec.LookPath("git")
	check(t, err)
	s := &landSwarm{home: home, git: git, plain: rig.Environ(home)}
	s.swarm = &swarm{t: t, root: filepath.Join(home, "project"), env: s.plain, lands: true, ledger: newLedger()}
	s.write("swarmforge/swarmforge.conf", "window coder cat coder\n")
	s.write("swarmforge/handoff.conf", fmt.Sprintf("chain coder\nland main\nconfine off\n"+
		"check ! grep -rs bad * && %s rev-parse HEAD^{tree} >>%s/passed\n", git, home))
	s.sh(`git init -q --template=; for f in changed deleted swapped staged edited; do seq 3000 >$f; done
		echo swarmforge >.gitignore; git add .; git commit -qm first; swarmbox prepare`)
	return s
}

func (s *landSwarm) shell(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.root, s.plain
	return cmd
}

func (s *landSwarm) sh(script string) string {
	s.t.Helper()
	out, err := s.shell(script).CombinedOutput()
	if err != nil {
		s.fatalf("%s: %v\n%s\n%s", script, err, out, s.log())
	}
	return strings.TrimSpace(string(out))
}

// pass plays the role for a task that has been delivered.
func (s *landSwarm) pass(script string) {
	s.sh(`export SWARMFORGE_ROLE=coder; folder=$(ready_for_next.sh --wait | sed -n 's/^FOLDER: //p')
		cd "${folder:?}"; ` + script + `
		git add -A; git commit -qm work; done_with_current.sh --pass Done.`)
}

// save keeps the project and its tasks' folders as they are, for reset.
func (s *landSwarm) save() { s.sh("cd ..; mkdir -p saved .local; cp -a project .local saved") }

func (s *landSwarm) reset() {
	s.env = s.plain
	s.sh("cd ..; rm -rf project .local passed calls hit; cp -a saved/. .")
}

// A landRecord is what the desk has stored of a task.
type landRecord struct {
	Steps []struct{ Action, Parked string }
	End   struct{ State, Commit string }
}

func (r landRecord) actions() (all []string) {
	for _, step := range r.Steps {
		all = append(all, step.Action)
	}
	return all
}

func (s *landSwarm) records() map[string]landRecord {
	records := map[string]landRecord{}
	for _, folder := range []string{"open", "ended"} {
		files, _ := filepath.Glob(s.queue(lead, "tasks", folder, "*.json"))
		for _, file := range files {
			var r struct {
				landRecord
				Task string
			}
			data, _ := os.ReadFile(file) // it may have just ended
			if json.Unmarshal(data, &r) == nil {
				records[r.Task] = r.landRecord
			}
		}
	}
	return records
}

// concluded reports whether so many tasks have been passed, and none waits to land.
func (s *landSwarm) concluded(tasks int) bool {
	for _, r := range s.records() {
		if r.End.State != "" || len(r.Steps) > 2 {
			tasks--
		}
	}
	return tasks == 0
}

// auditBranch checks that the lander moved it only to trees that passed, and that it
// holds each finished task once, and no other.
func (s *landSwarm) auditBranch() {
	s.t.Helper()
	passed, _ := os.ReadFile(s.home + "/passed") // there may be none
	for tree := range strings.FieldsSeq(s.sh("git log -g --grep-reflog=swarmbox --format=%T main; " +
		"git log --grep=^Checked: --format=%T main")) {
		if !strings.Contains(string(passed), tree) {
			s.fatalf("the branch has pointed at %s, which never passed", tree)
		}
	}
	var finished []string
	for name, r := range s.records() {
		if r.End.State == "finished" {
			finished = append(finished, name+"@"+r.End.Commit)
		}
	}
	landed := strings.Fields(s.sh("git log --grep=^Task: --format='%(trailers:key=Task,valueonly,separator=)@%H' main"))
	slices.Sort(finished)
	slices.Sort(landed)
	if !slices.Equal(finished, landed) {
		s.fatalf("finished: %v\non the branch: %v\n%s", finished, landed, s.log())
	}
	if locks := s.sh("find .git -name 'landing-*' -prune -o -name '*.lock' -print"); locks != "" {
		s.fatalf("locks are left: %s", locks)
	}
}
