package clients_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"swarmbox/applets/daemon/wake"
	"swarmbox/protocol"
)

// TestHop has each client do a whole hop with nobody at its keyboard, so any
// dialog fails it.
func TestHop(t *testing.T) {
	for _, c := range subjects() {
		for _, worktree := range []string{"master", "coder"} {
			t.Run(c.name+"/"+worktree, func(t *testing.T) {
				s := prepare(t, c, layout{folder: "the team's project", worktree: worktree, trusted: true})
				s.hop()
			})
		}
	}
}

func (s *swarm) hop() {
	// The last step sends its results, and ends the turn.
	finished := make(chan []string, 8)
	s.setModel(func(t turn) reply {
		steps := s.firstSteps(t)
		if strings.Contains(t.said, protocol.WakeText) {
			steps = s.hopSteps(t)
		}
		if len(t.results) < len(steps) {
			return steps[len(t.results)]
		}
		finished <- t.results
		return reply{}
	})
	turnResults := func() string {
		s.until("the end of the turn", func() bool {
			if p := s.pane(); p.State == wake.Dialog {
				s.Fatalf("%s\n%s", p.Detail, s.tmux("capture-pane", "-p"))
			}
			return len(finished) > 0
		})
		return strings.Join(<-finished, "\n")
	}
	s.up()
	if got := turnResults(); !strings.Contains(got, rolePrompt) || !strings.Contains(got, "NO_TASK") {
		s.Fatalf("the client did not read its role and find no task:\n%s", got)
	}

	// Both sides have a commit, so that the merge is no fast-forward.
	s.run(s.worktree, "", "git", "commit", "--allow-empty", "-m", "Earlier work")
	s.writeAll(s.lead(), map[string]string{"spec": "Greet.\n"})
	s.run(s.lead(), "", "git", "add", "spec")
	s.run(s.lead(), "", "git", "commit", "-m", "Specify")
	s.run(s.lead(), gitHandoff("coder", s.run(s.lead(), "", "git", "rev-parse", "--short=10", "HEAD")), "swarmbox", "swarm_handoff", "-")

	got := turnResults()
	for _, want := range []string{"MERGED: lead", "HANDOFF QUEUED", "COMPLETED:"} {
		if !strings.Contains(got, want) {
			s.Fatalf("no %q in the tools' results:\n%s", want, got)
		}
	}
	commit := s.run(s.worktree, "", "git", "rev-parse", "--short=10", "HEAD")
	if task := s.run(s.lead(), "", "swarmbox", "ready_for_next", "--wait=10s"); !strings.Contains(task, "merge_and_process coder "+commit) {
		s.Fatalf("the lead got %s", task)
	}
	s.run(s.lead(), "", "swarmbox", "merge_and_process", "coder", commit)
	if _, err := os.Stat(filepath.Join(s.lead(), "greeting")); err != nil {
		s.Fatalf("%v\n%s", err, got)
	}
}

func (s *swarm) firstSteps(t turn) []reply {
	return []reply{s.read(filepath.Join(s.worktree, find(`(\S*roles/coder\.prompt)`, t.said))), s.shell("ready_for_next.sh")}
}

func (s *swarm) hopSteps(t turn) []reply {
	results, head := strings.Join(t.results, "\n"), ""
	const revParse = 9
	if len(t.results) > revParse {
		head = find(`\b([0-9a-f]{10})\b`, t.results[revParse])
	}
	draft := ".swarmforge/drafts/coder.txt"
	return []reply{
		s.shell("ready_for_next.sh"),
		s.shell(find(`(merge_and_process lead [0-9a-f]{10})`, results)),
		s.write(filepath.Join(s.worktree, "greeting"), "Hello.\n"),
		s.shell("git status --short"),
		s.shell("git add greeting"),
		s.shell("git diff --cached --stat"),
		s.shell(`git commit -m "Greet the user"`),
		s.shell("git log --oneline -3"),
		s.shell("git show --stat"),
		revParse: s.shell("git rev-parse --short=10 HEAD"),
		s.write(filepath.Join(s.worktree, draft), gitHandoff("lead", head)),
		s.shell("swarm_handoff.sh " + draft),
		s.shell("done_with_current.sh"),
	}
}

func gitHandoff(to, commit string) string {
	return "type: git_handoff\nto: " + to + "\npriority: 50\ntask: greet\ncommit: " + commit + "\n"
}

// find returns the pattern's group, or "".
func find(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
