//go:build clients && linux

package clients_test

import (
	"strings"
	"testing"
)

// play has the model make these calls in a pane, and returns their results.
func (s *swarm) play(calls ...reply) []string {
	s.Helper()
	finished := s.follow(func(turn) []reply { return calls })
	s.up()
	s.wantResults(finished, "")
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turns[len(s.turns)-1].results
}

// TestRealWork has each client mend a conflict and commit in its pane, with no dialog.
func TestRealWork(t *testing.T) {
	for _, c := range subjects() {
		t.Run(c.name, func(t *testing.T) {
			s := prepare(t, c, layout{folder: "the team's project", worktree: "coder", trusted: true,
				project: projectNotes()})
			s.run(s.root, "", "swarmbox", "prepare")
			s.run(s.worktree, "", "sh", "-c", "echo ours >README && git commit -am Ours")
			s.run(s.root, "", "sh", "-c", "echo theirs >README && git commit -am Theirs")
			results := strings.Join(s.play(
				s.shell("git merge main"),
				s.shell("git checkout --theirs README"),
				s.shell("git add -A"),
				s.shell("git commit --no-edit"),
				s.shell("git mv README NOTES"),
				s.shell("git commit -m Rename"),
				s.shell("ready_for_next.sh"),
			), "\n")
			if !strings.Contains(results, "CONFLICT") || !strings.Contains(results, "NO_TASK") {
				t.Errorf("the results are:\n%s", results)
			}
			if !strings.Contains(s.heard("constitution.prompt").request, projectInstruction) {
				t.Error("the project's instructions did not reach the model")
			}
			s.run(s.worktree, "", "git", "cat-file", "-e", "HEAD:NOTES")
			s.run(s.worktree, "", "git", "merge-base", "--is-ancestor", "main", "HEAD")
		})
	}
}

// TestConfineOff requires that any command then runs in a pane, with the person's home.
func TestConfineOff(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, subjectNamed(name), layout{folder: "project", worktree: "coder", trusted: true,
				settings: "confine off\n"})
			s.play(s.shell("touch ~/outside"))
			s.run(s.dir, "", "test", "-e", "home/outside")
		})
	}
}
