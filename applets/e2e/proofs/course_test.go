package proofs

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A course is what must become of a task, wherever the call about it is broken.
type course struct {
	then   string // its state and role, once the call has been repeated and the mail is out
	steps  string // the actions in its record at the end, so each happened exactly once
	second string // the same for the second task, if there is one
	news   string // an event that the person must be told of, besides its finishing

	stored     bool   // the daemon's work is done when the record has an end
	lost       string // the action of a step that may have no copy
	earlierRun bool   // there is mail of another run
}

// A record is a task's file, as far as the proofs read it.
type record struct {
	Task  string
	Steps []struct {
		ID, Action, Parked string
		To                 []string
	}
	End *struct{ State string }
}

// records returns the latest run of each task in some folders of tasks/.
func (s *swarm) records(folders ...string) map[string]record {
	all := map[string]record{}
	for _, folder := range folders {
		paths, _ := filepath.Glob(s.queue(lead, "tasks", folder, "*.json"))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				continue // it has moved on
			}
			var r record
			if err := json.Unmarshal(data, &r); err != nil {
				s.fatalf("torn: %s: %v", path, err)
			}
			all[r.Task] = r
		}
	}
	return all
}

// reached reports whether a daemon has stored all that it had to.
func (c *course) reached(s *swarm) bool {
	if !c.stored {
		return true
	}
	all := s.records("ended", "open")
	return all[firstTask].End != nil && (c.second == "" || len(all[secondTask].Steps) > 1) && s.outboxesEmpty()
}

// A standing is a task as `swarmbox tasks` shows it.
type standing struct{ Task, State, Role string }

func (s standing) String() string {
	if s.State == "finished" || s.State == "cancelled" {
		return s.State
	}
	return s.State + " " + s.Role
}

func (s *swarm) standings() map[string]standing {
	var page struct{ Tasks []standing }
	check(s.t, json.Unmarshal(s.must(operator("tasks", "--json")).stdout.Bytes(), &page))
	all := map[string]standing{}
	for _, task := range page.Tasks {
		all[task.Task] = task
	}
	return all
}

// newsFile gets a line for each event. It is out of reach of a power cut.
func (tr *trial) newsFile() string { return filepath.Join(tr.saved, "news") }

func (tr *trial) wasTold(event string) bool {
	news, _ := os.ReadFile(tr.newsFile())
	return strings.Contains(string(news), event+" "+firstTask)
}

func (tr *trial) repeatForTask() {
	if !tr.delivers() {
		tr.must(tr.call, "NO_CURRENT_", "is still working", "waits for nothing", "those words already", "has not failed")
		return
	}
	for _, role := range []string{coder, cleaner} {
		tr.must(ready(role)) // so that the next daemon does not find the copies where they were put
	}
}

// runCourse has the roles and the person take the tasks to their end, and audits them.
func (tr *trial) runCourse() {
	daemon := tr.daemon(nil)
	tr.await(daemon, tr.allDelivered)
	task := tr.standings()[firstTask]
	if got := task.String(); got != tr.course.then {
		tr.fatalf("the task is %q, want %q\n%s", got, tr.course.then, tr.log())
	}
	if tr.course.news != "" {
		tr.await(daemon, func() bool { return tr.wasTold(tr.course.news) })
	}
	if task.State == "failed" {
		tr.must(operator("retry", firstTask))
	}
	tr.playOut(daemon)
	if task.State != "cancelled" {
		tr.await(daemon, func() bool { return tr.wasTold("finished") })
	}
	tr.stop(daemon)
	tr.auditCourse(task.State == "cancelled")
}

// playOut has every role pass its work on, and the person release every hold.
func (s *swarm) playOut(daemon *process) {
	ended := func() bool { return len(s.records("open")) == 0 }
	for turn := 0; ; turn++ {
		s.await(daemon, func() bool { return s.allDelivered() && (s.nextTurn() != nil || ended()) })
		calls := s.nextTurn()
		if calls == nil && ended() {
			return
		}
		if turn > 100 || !daemon.running() {
			s.fatalf("the tasks never end: %v\n%s", s.standings(), s.log())
		}
		for _, c := range calls {
			s.must(c, "TASK_CANCELLED") // a killed cancel may leave an empty batch, which ready removes
		}
	}
}

// nextTurn returns the calls that move a task on, or nil if it is the daemon's turn.
func (s *swarm) nextTurn() []call {
	for name, r := range s.records("open") {
		switch parked := r.Steps[len(r.Steps)-1].Parked; {
		case r.End != nil:
		case parked == "question":
			return []call{operator("answer", name, "yes")}
		case parked == "approval", parked == "rounds":
			return []call{operator("approve", name)}
		}
	}
	for _, role := range queueOwners {
		for _, place := range []string{"inbox/new", "inbox/in_process"} {
			if entries, _ := os.ReadDir(s.queue(role, place)); len(entries) > 0 {
				return []call{ready(role), done(role, "--pass", "done")}
			}
		}
	}
	return nil
}

// auditCourse holds the records against the course, and the mail against the records.
func (tr *trial) auditCourse(cancelled bool) {
	copies := map[share]int{} // by id
	for _, f := range tr.allHandoffs() {
		if !f.whole || !slices.Contains([]string{"sent", "failed/dismissed", "inbox/completed"}, f.place) {
			tr.fatalf("torn or stranded: %s\n%s", f.path, tr.log())
		}
		if role := f.headers["recipient"]; role != "" && !(tr.course.earlierRun && f.headers["cancelled_at"] != "") {
			copies[share{f.headers["id"], role}]++
		}
	}
	ended := tr.records("ended")
	for name, want := range map[string]string{firstTask: tr.course.steps, secondTask: tr.course.second} {
		var actions []string
		for _, step := range ended[name].Steps {
			actions = append(actions, step.Action)
			if step.Parked == "" && step.Action != tr.course.lost {
				copies[share{step.ID, step.To[0]}]--
			}
		}
		// A fault may keep mail from being routed before its task is cancelled.
		if got := strings.Join(actions, " "); got != want && !(cancelled && got+" "+tr.course.lost == want) {
			tr.fatalf("the record of %s has %q, want %q\n%s", name, got, want, tr.log())
		}
		if want != "" && (ended[name].End.State == "cancelled") != cancelled {
			tr.fatalf("%s is %s", name, ended[name].End.State)
		}
	}
	for share, surplus := range copies {
		if surplus != 0 {
			tr.fatalf("%v has %d copies more than the records say\n%s", share, surplus, tr.log())
		}
	}
}
