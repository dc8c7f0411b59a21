//go:build clients && linux

package clients_test

import (
	"encoding/json"
	"strings"
	"testing"
)

// startTask sends one task to a client under `land`. After one command, the model gives the reply then.
func startTask(t *testing.T, c subject, settings string, then reply) *swarm {
	s := prepare(t, c.impatient(), layout{folder: "project"})
	s.setModel(func(t turn) reply {
		if len(t.results) == 0 && then.thinking == nil && !then.overflows {
			return s.shell("true")
		}
		return then
	})
	s.solo(settings)
	s.run(s.root, "", "swarmbox", "up")
	return s
}

func (s *swarm) send() { s.run(s.root, "", "swarmbox", "send", "--task", "it", "--message", "Do it.") }

// TestBlame requires a pause, and no failed task, whatever keeps the model from answering.
func TestBlame(t *testing.T) {
	for _, c := range subjects() {
		for trouble, model := range map[string]reply{
			"new words": {status: 422}, "no network": {}, "a hang": {thinking: make(chan struct{})},
		} {
			t.Run(c.name+"/"+trouble, func(t *testing.T) {
				t.Parallel()
				settings := "timeout 25s\n" // some clients go on trying for minutes
				if model.status != 0 {
					settings = ""
				}
				s := startTask(t, c, settings, model)
				if trouble == "no network" {
					s.closeAPI()
				}
				s.send()
				status := s.await(`"cause":"`+c.name+" met ", "status", "--json")
				t.Log(find(`"cause":"(.{0,150})`, status))
				if model.status != 0 && !strings.Contains(status, "marmalade") {
					t.Errorf("the API's words are missing: %s", status)
				}
				if model.thinking != nil {
					s.heard("Do it.")
				}
			})
		}
	}
}

// TestHopeless requires that a refusal or an overflow fails the task at once, by name.
func TestHopeless(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		for cause, model := range map[string]reply{"a refusal": {refuses: true}, "an overflow": {overflows: true}} {
			t.Run(name+"/"+cause, func(t *testing.T) {
				s := startTask(t, subjectNamed(name), "", model)
				s.send()
				story := s.await(`"state":"failed"`, "tasks", "it", "--json")
				if !strings.Contains(story, name+" met "+cause) || !strings.Contains(story, `"runs":1`) {
					t.Error(story)
				}
			})
		}
	}
}

func TestOverage(t *testing.T) {
	s := startTask(t, subjectNamed("claude"), "", reply{overage: true})
	s.send()
	status := s.await("paid usage", "status", "--json")
	if !strings.Contains(status, `"until":"`+limitEnds.UTC().Format("2006-01-02T15:04")) {
		t.Errorf("the pause does not last until the reset: %s", status)
	}
}

// TestBudget has a model that never stops, and answers at once with 10,107 tokens each time.
// It logs how far the task's budget is overshot.
func TestBudget(t *testing.T) {
	for _, c := range [][2]string{{"claude", "$0.50"}, {"claude", "200K"}, {"codex", "200K"}} {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			s := startTask(t, subjectNamed(c[0]), "budget task "+c[1]+"\n", reply{})
			answers := int64(0)
			s.setModel(func(turn) reply {
				answers++
				step := s.shell("true")
				step.tokens = 10_000
				return step
			})
			s.send()
			var task struct {
				Runs, Tokens int64
				Cost         float64
			}
			story := s.await(`"hold":"budget"`, "tasks", "it", "--json")
			if err := json.Unmarshal([]byte(story), &task); err != nil {
				t.Fatal(err)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			t.Logf("%d answers were given, of %d tokens; on record: %+v", answers, answers*10_107, task)
			if task.Runs != 1 || task.Tokens < (answers-2)*10_107 || task.Tokens > answers*10_107 {
				t.Error(story)
			}
		})
	}
}
