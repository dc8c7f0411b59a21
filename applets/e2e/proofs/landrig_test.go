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

// A landSwarm is one whose tasks land on main.
type landSwarm struct {
	*swarm
	home  string
	git   string   // the real one, which scripts have as $GIT
	plain []string // an environment in which that is the one on PATH
}

// newLandSwarm has one role. Its check fails if a file holds the word "bad", and lists the trees that pass.
func newLandSwarm(t *testing.T) *landSwarm {
	return landSwarmIn(t, memoryDir(t), []string{coder},
		"chain coder", "check ! grep -rs bad * && $GIT rev-parse HEAD^{tree} >>$HOME/passed")
}

func landSwarmIn(t *testing.T, home string, roles []string, settings ...string) *landSwarm {
	git, err := exec.LookPath("git")
	check(t, err)
	s := &landSwarm{home: home, git: git, plain: append(rig.Environ(home), "GIT="+git)}
	s.swarm = &swarm{t: t, root: filepath.Join(home, "project"), env: s.plain, lands: true, ledger: newLedger()}
	var windows strings.Builder
	for _, role := range roles {
		fmt.Fprintf(&windows, "window %s cat %[1]s\n", role)
	}
	s.write("swarmforge/swarmforge.conf", windows.String())
	s.write("swarmforge/handoff.conf", strings.Join(append(settings, "land main", "confine off\n"), "\n"))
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

// inFolder starts a script, in which a role waits for its next work and goes to the folder for that.
const inFolder = `export SWARMFORGE_ROLE=%s; folder=$(ready_for_next.sh --wait | sed -n 's/^FOLDER: //p')
	cd "${folder:?}"; `

// pass plays the role for a task that has been delivered.
func (s *landSwarm) pass(script string) {
	s.sh(fmt.Sprintf(inFolder+"%s; git add -A; git commit -qm work; done_with_current.sh --pass Done.", coder, script))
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
	for tree := range strings.FieldsSeq(s.sh("git log -g --grep-reflog=swarmbox --format=%T --branches; " +
		"git log --grep=^Checked: --format=%T --branches")) {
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
	// Branch by branch, so that a commit which is on two of them shows twice.
	landed := strings.Fields(s.sh(`for branch in $(git for-each-ref --format='%(refname)' refs/heads); do
		git log --grep=^Task: --format='%(trailers:key=Task,valueonly,separator=)@%H' $branch; done`))
	slices.Sort(finished)
	slices.Sort(landed)
	if !slices.Equal(finished, landed) {
		s.fatalf("finished: %v\non the branch: %v\n%s", finished, landed, s.log())
	}
	if locks := s.sh("find .git -name 'landing-*' -prune -o -name '*.lock' -print"); locks != "" {
		s.fatalf("locks are left: %s", locks)
	}
}
