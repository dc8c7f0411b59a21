package night

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A person is what has been done in the checkout.
type person struct {
	impatient bool
	commits   int
	text      string // of each file that is edited and not committed
}

// attend does what the tasks need of the person, except for those that are to be left waiting.
func (n *night) attend(board map[string]standing) {
	for _, j := range n.jobs {
		switch s := board[j.task]; {
		case j.name == "asks" && s.Hold == "question":
			n.tell("answer", j.task, "Go left.")
		case j.name == "renovates" && s.Hold == "protected", j.name == "idles" && s.Hold == "unchanged":
			n.tell("approve", j.task)
		case j.name == "needs-retry" && s.State == "failed" && strings.Contains(s.Cause, "yet"):
			n.write("../marks/"+j.task, "")
			n.tell("retry", j.task)
		case j.name == "undoes" && n.hasMark(j.task) && !n.hasMark(j.task+"/contested"):
			n.contest(j)
		case j.name == "dawdles" && s.State == "working" && n.hasMark(j.task):
			n.tell("cancel", j.task)
			n.write("../marks/"+j.task+"/cancelled", "")
		case j.name == "unwanted" && s.State != "cancelled" && j.deserves == "cancelled" && s.Role != "coder":
			n.cancelLate(j)
		}
	}
}

func (n *night) tell(verb string, args ...string) {
	n.must("swarmbox", append([]string{verb}, args...)...)
	n.counts[verb]++
}

func (n *night) hasMark(name string) bool {
	_, err := os.Stat(filepath.Join(n.marks, name))
	return err == nil
}

// contest commits two files while a task is open: one that it will conflict over, and one that
// it must not take away again.
func (n *night) contest(j *job) {
	files := []string{"contested/" + j.task, "contested/" + j.task + ".more"}
	for _, file := range files {
		n.write(file, "theirs\n")
	}
	n.git("add", files[1])
	n.git("commit", "-m", "Contest "+j.task, "--", files[0], files[1])
	n.write("../marks/"+j.task+"/contested", "")
}

// losePatience shortens the timeout, once only tasks that hang are left. A short one from
// the start would fail honest work on a loaded machine.
func (n *night) losePatience() {
	n.person.impatient = true
	const file = "swarmforge/handoff.conf"
	n.write(file, strings.Replace(fmt.Sprintf(settings, n.marks), "timeout 1m", "timeout 1s", 1))
	n.git("commit", "-m", "Wait less", "--", file)
	n.must("swarmbox", "up", "--headless")
	for _, p := range n.processes() {
		if p.isWorker() {
			n.kill(p, "worker") // a command keeps the timeout that it began with
		}
	}
}

// cancelLate races the lander. What cancel says is what the task then deserves.
func (n *night) cancelLate(j *job) {
	out, err := n.try("swarmbox", "cancel", j.task)
	switch {
	case err == nil:
		n.counts["cancel"]++
	case strings.Contains(out, "has finished"):
		n.counts["cancel too late"]++
		j.deserves = "finished"
	default:
		n.t.Fatalf("cancel %s: %v\n%s", j.task, err, out)
	}
}

// edit changes three files that stay uncommitted, and commits a fourth on the branch.
func (n *night) edit() {
	n.person.text += "more\n"
	for _, file := range []string{"unstaged", "staged", "untracked"} {
		n.write(file, n.person.text)
	}
	file := fmt.Sprint("person/", n.person.commits)
	n.write(file, "mine\n")
	n.git("add", "staged", file)
	n.git("commit", "-m", "By hand", "--", file)
	n.person.commits++
	n.counts["commits by hand"]++
}

// git repeats a command that meets the lander's locks, as the manual says to.
func (n *night) git(args ...string) {
	var out string
	if !eventually(func() bool {
		var err error
		out, err = n.try("git", args...)
		return err == nil
	}) {
		n.t.Fatalf("git %v: %s\n%s", args, out, n.log())
	}
}
