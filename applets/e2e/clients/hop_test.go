//go:build clients && linux

package clients_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
)

// TestHop has each client do two whole hops with nobody at its keyboard, so a
// dialog fails it. The exception is one that no grant can prevent: there the
// test plays the person, and requires that the second hop asks nothing.
func TestHop(t *testing.T) {
	for _, c := range subjects() {
		for _, worktree := range []string{"master", "coder"} {
			t.Run(c.name+"/"+worktree, func(t *testing.T) {
				s := prepare(t, c, layout{folder: "the team's project", worktree: worktree, trusted: true})
				finished := s.follow(func(t turn) []reply {
					if strings.Contains(t.said, protocol.WakeText) {
						return s.hopSteps(t)
					}
					return s.firstSteps(t)
				})
				s.up()
				s.wantResults(finished, c.insists, rolePrompt, "NO_TASK")
				s.wantPrompts(s.heard("constitution.prompt"))
				s.hop("greet", finished, c.insists)
				s.hop("thank", finished, "")
			})
		}
	}
}

// TestGeminiKeepsItsUsersRules checks that our policy file adds to the user's.
func TestGeminiKeepsItsUsersRules(t *testing.T) {
	gemini := subjectNamed("gemini")
	s := prepare(t, gemini, layout{folder: "a, b", worktree: "coder", trusted: true, files: map[string]string{
		".gemini/policies/own.toml": "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'git commit'\ndecision = 'deny'\npriority = 1\n",
	}})
	finished := s.follow(func(turn) []reply { return []reply{s.shell("ready_for_next.sh"), s.shell("git commit -m x")} })
	s.up()
	s.wantResults(finished, "", "NO_TASK", "denied by policy")
}

// follow has the model make one call after another, and send their results at
// the end of each turn.
func (s *swarm) follow(plan func(turn) []reply) chan []string {
	finished := make(chan []string, 8)
	s.setModel(func(t turn) reply {
		if steps := plan(t); len(t.results) < len(steps) {
			return steps[len(t.results)]
		}
		finished <- t.results
		return reply{}
	})
	return finished
}

// wantResults waits for the model's turn to end, and checks what its tools
// returned. It approves only a dialog that shows the phrase allowed.
func (s *swarm) wantResults(finished chan []string, allowed string, want ...string) {
	s.Helper()
	s.until("the end of the turn", func() bool {
		if p := s.pane(); p.State == pane.Dialog && p.Quiet > 1500*time.Millisecond {
			screen := s.tmux("capture-pane", "-p")
			if allowed == "" || !strings.Contains(screen, allowed) {
				s.Fatalf("%s\n%s", p.Detail, screen)
			}
			s.Logf("approved: %s", find(`• (\S+)`, screen))
			s.keys("Enter")
		}
		return len(finished) > 0
	})
	got := strings.Join(<-finished, "\n")
	for _, text := range want {
		if !strings.Contains(got, text) {
			s.Fatalf("no %q in the tools' results:\n%s", text, got)
		}
	}
}

func (s *swarm) hop(task string, finished chan []string, allowed string) {
	// Both sides have a commit, so that the merge is no fast-forward.
	s.run(s.worktree, "", "git", "commit", "--allow-empty", "-m", "Other work")
	s.writeAll(s.lead(), map[string]string{task + ".spec": "Say it.\n"})
	s.run(s.lead(), "", "git", "add", task+".spec")
	s.run(s.lead(), "", "git", "commit", "-m", "Specify")
	s.run(s.lead(), gitHandoff("coder", task, s.head(s.lead())), "swarmbox", "swarm_handoff", "-")

	s.wantResults(finished, allowed, "MERGED: lead", "HANDOFF QUEUED", "COMPLETED:")
	commit := s.head(s.worktree)
	if got := s.run(s.lead(), "", "swarmbox", "ready_for_next", "--wait=10s"); !strings.Contains(got, "merge_and_process coder "+commit) {
		s.Fatalf("the lead got %s", got)
	}
	s.run(s.lead(), "", "swarmbox", "merge_and_process", "coder", commit)
	s.run(s.lead(), "", "swarmbox", "done_with_current")
	if _, err := os.Stat(filepath.Join(s.lead(), task)); err != nil {
		s.Fatal(err)
	}
}

func (s *swarm) head(dir string) string {
	return s.run(dir, "", "git", "rev-parse", "--short=10", "HEAD")
}

// firstSteps follow the first message, so the paths in it are proved too.
func (s *swarm) firstSteps(t turn) []reply {
	return []reply{
		s.read(filepath.Join(s.worktree, find(`(\S*roles/coder\.prompt)`, t.said))),
		s.shell("ready_for_next.sh"),
	}
}

func (s *swarm) hopSteps(t turn) []reply {
	results, head := strings.Join(t.results, "\n"), ""
	const revParse = 9
	if len(t.results) > revParse {
		head = find(`\b([0-9a-f]{10})\b`, t.results[revParse])
	}
	task := find(`TASK_NAME: ([a-z]+)`, results)
	draft := ".swarmforge/drafts/coder.txt"
	return []reply{
		s.shell("ready_for_next.sh"),
		s.shell(find(`(merge_and_process lead [0-9a-f]{10})`, results)),
		s.write(filepath.Join(s.worktree, task), "Hello.\n"),
		s.shell("git status --short"),
		s.shell("git add " + task),
		s.shell("git diff --cached --stat"),
		s.shell(`git commit -m "Do the task"`),
		s.shell("git log --oneline -3"),
		s.shell("git show --stat"),
		revParse: s.shell("git rev-parse --short=10 HEAD"),
		s.write(filepath.Join(s.worktree, draft), gitHandoff("lead", task, head)),
		s.shell("swarm_handoff.sh " + draft),
		s.shell("done_with_current.sh"),
	}
}

func gitHandoff(to, task, commit string) string {
	return "type: git_handoff\nto: " + to + "\npriority: 50\ntask: " + task + "\ncommit: " + commit + "\n"
}

// find returns the pattern's group, or "".
func find(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// TestCompaction fills the context, so that the client compacts it by itself.
func TestCompaction(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, subjectNamed(name), layout{folder: "project", worktree: "coder", trusted: true})
			s.up()
			s.heard("constitution.prompt")
			s.prompt("say it", reply{text: "Marzipan."})
			s.prompt("fill up", reply{tokens: 990_000})
			s.prompt("go on", reply{})
			s.prompt("once more", reply{})
			after := s.heard("once more")
			s.wantPrompts(after)
			if strings.Contains(after.request, "Marzipan") {
				t.Error("nothing was compacted")
			}
		})
	}
}
