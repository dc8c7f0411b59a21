package proofs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"swarmbox/applets/e2e/rig"
)

// A leg is one piece of work under `land`: a role is given a folder, commits there and ends its work.
type leg struct {
	name    string
	prepare func(*folderTrial) // brings the task as far as the role's inbox
	role    string
	finds   string   // a script that fails unless the folder has what it should
	ending  []string // the arguments of its done
	steps   string   // the actions in the task's record once the leg is over
	rest    string   // and those that follow, up to its landing
	lastly  string   // a command that the agent runs after each of its steps
}

const theTask = "the-task"

var legs = []leg{
	{
		name: "the first folder, and a pass", role: coder, ending: []string{"--pass", "Done."},
		steps: "start pass", rest: "pass",
		prepare: func(tr *folderTrial) { tr.sendTask() },
	},
	{
		name: "a folder is handed over, and sent back", role: cleaner, ending: []string{"--back", "Again."},
		finds: "test -f coded -a -f .git/built", steps: "start pass back", rest: "pass pass",
		prepare: func(tr *folderTrial) { tr.code() },
	},
	{
		name: "a lost folder is made again, and a question", role: cleaner, ending: []string{"--ask", "Why?"},
		finds: "test -f coded -a ! -e later", steps: "start pass ask", rest: "answer pass",
		prepare: func(tr *folderTrial) {
			tr.code()
			tr.sh("rm -r ../.local/state/swarmbox/projects/*/folders/*/project/.git/objects")
			tr.sh("echo >later; git add later; git commit -qm later")
		},
	},
	{
		name: "work goes on in a folder, and is given up", role: cleaner, ending: []string{"--fail", "No."},
		finds: "test -f coded -a -f loose", steps: "start pass ask answer", rest: "pass",
		prepare: func(tr *folderTrial) {
			tr.code()
			tr.play(cleaner, "echo >loose", "--ask Why?")
			tr.must(operator("answer", theTask, "Because."))
		},
	},
	{
		name: "a conflict moves a folder's branch", role: cleaner, ending: []string{"--pass", "Mended."},
		finds: "test -f .git/built; git merge -q -X ours -m merge main; test -f later",
		steps: "start pass pass conflict pass",
		prepare: func(tr *folderTrial) {
			tr.code()
			tr.sh("echo theirs >coded; echo >later; git add coded later; git commit -qm later")
			tr.play(cleaner, ":", "--pass Done.")
			daemon := tr.daemon(nil)
			tr.await(daemon, func() bool { return tr.has(cleaner) })
			tr.stop(daemon)
		},
	},
	{
		name: "a note has a folder that is thrown away", role: cleaner,
		prepare: func(tr *folderTrial) { tr.must(operator("send", "--to", cleaner, "--message", "Look.")) },
	},
}

// A folderTrial is a leg made ready, to be broken again and again.
type folderTrial struct {
	*landSwarm
	leg
	outside bool // its agent is not run by `work`, and calls ready itself
	toLand  bool // the task is then played to its landing, and not cancelled
}

// agentsPart checks the folder, and commits in it.
const agentsPart = `git fsck --connectivity-only --no-dangling; test -f .git/set-up
	test -z "$(git status --porcelain | grep -v loose)"; %s
	echo work >worked; git add worked; git commit -qm work; git rev-parse HEAD >>$HOME/commits
	%s
`

// underWork is the whole of an agent that `work` runs. It also sends a note. It prints nothing,
// so that no step of the worker's falls within its run.
const underWork = `exec >>$HOME/said 2>&1; PATH=%s; echo >>$HOME/runs; set -e
	%s
	printf 'type: note\nto: scribe\nmessage: job-1\n' | swarm_handoff.sh -
	done_with_current.sh %s
	%s
`

func newFolderTrial(t *testing.T, home string, l leg, outside bool) *folderTrial {
	s := landSwarmIn(t, home, []string{coder, cleaner, scribe}, "chain coder cleaner", "setup touch .git/set-up")
	tr := &folderTrial{landSwarm: s, leg: l, outside: outside}
	l.prepare(tr)
	tr.deliver()
	path := rig.Bin + ":" + os.Getenv("PATH") // without any script in git's place
	tr.write("../agent.sh", fmt.Sprintf(underWork, path, tr.part(), strings.Join(l.ending, " "), l.lastly))
	tr.save()
	return tr
}

func (tr *folderTrial) part() string {
	return fmt.Sprintf(agentsPart, cmp.Or(tr.finds, ":"), tr.lastly)
}

func (tr *folderTrial) sendTask() { tr.must(operator("send", "--task", theTask, "--message", "Work.")) }

// code has the coder pass the task on, and leave something that no new clone would have.
func (tr *folderTrial) code() {
	tr.sendTask()
	tr.play(coder, "echo mine >coded; git add coded; git commit -qm coded; touch .git/built", "--pass Done.")
}

// play has a role do its next work, with nothing going wrong.
func (tr *folderTrial) play(role, script, ending string) {
	tr.deliver()
	tr.sh(fmt.Sprintf(inFolder+"%s; done_with_current.sh %s", role, script, ending))
}

// has reports whether a role has work, waiting or in process.
func (tr *folderTrial) has(role string) bool {
	// In the order in which work moves, and again for work that is put back meanwhile.
	return slices.ContainsFunc([]string{"new", "in_process", "new"}, func(place string) bool {
		names, _ := filepath.Glob(tr.queue(role, "inbox", place, "*.handoff"))
		return len(names) > 0
	})
}

// work runs a worker until its role has nothing to do, or it ends.
func (tr *folderTrial) work(decide func(step) fate) *process {
	worker := tr.start(operator("work", tr.role, "--", "sh", tr.home+"/agent.sh"), decide)
	if !eventually(func() bool { return !tr.has(tr.role) || !worker.running() || tr.runs() > 1 }) {
		worker.wait(0)
		tr.fatalf("the worker is wedged: %v\n%s", worker, tr.read("said"))
	}
	worker.signal(syscall.SIGTERM)
	return tr.finish("", worker)
}

// read returns a file of the home, which need not be there.
func (tr *folderTrial) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(tr.home, name))
	return string(text)
}

func (tr *folderTrial) runs() int { return strings.Count(tr.read("runs"), "\n") }

// act takes an outside agent as far as it gets, and returns its last call.
func (tr *folderTrial) act(decide func(step) fate) *process {
	if tr.read("commits") == "" {
		p := tr.finish(tr.role, tr.start(ready(tr.role), decide))
		if !p.ok() {
			return p
		}
		_, folder, _ := strings.Cut(p.stdout.String(), "FOLDER: ")
		folder, _, _ = strings.Cut(folder, "\n")
		if folder == "" || p.says("SETUP_FAILED") {
			tr.fatalf("the agent has no folder to work in: %v", p)
		}
		tr.sh("cd " + folder + "; " + tr.part())
		tr.folder = folder
		defer func() { tr.folder = "" }() // a repeat is made in the project, since the folder may be gone
	}
	return tr.finish(tr.role, tr.start(done(tr.role, tr.ending...), decide))
}

// run does the leg, or what is left of it.
func (tr *folderTrial) run(decide func(step) fate) *process {
	if tr.outside {
		return tr.act(decide)
	}
	return tr.work(decide)
}

// begin starts the nth try. Landing costs more than all the rest, so only some tries end with it.
func (tr *folderTrial) begin(doing string, n int) {
	tr.toLand = !full || n%10 == 0
	tr.reset()
	for _, name := range []string{"runs", "commits", "said"} {
		check(tr.t, os.RemoveAll(filepath.Join(tr.home, name)))
	}
	tr.doing = doing
}

// recover lets the swarm go on after a run that may have been broken, and audits it. The next
// role is quick, and has the folder before the one that was broken is back.
func (tr *folderTrial) recover(broken *process) {
	tr.env = tr.plain
	tr.doing += "\n" + broken.String()
	daemon := tr.daemon(nil)
	tr.await(daemon, tr.allDelivered)
	for _, role := range []string{coder, cleaner} {
		if role != tr.role && tr.has(role) && tr.has(tr.role) {
			tr.must(ready(role))
			tr.toLand = true
		}
	}
	for tries := 0; tr.has(tr.role); tries++ {
		p := tr.run(nil)
		if tr.doing += p.String(); tries == 2 || tr.runs() > 1 {
			tr.fatalf("after %d runs, the work is still open\n%s", tr.runs(), tr.read("said"))
		}
	}
	tr.auditLeg(daemon)
	switch {
	case tr.steps == "":
	case tr.toLand:
		tr.land(daemon)
	default:
		tr.must(operator("cancel", theTask), "has finished")
	}
	tr.await(daemon, func() bool { return tr.steps == "" || len(tr.folders()) == 0 })
	tr.stop(daemon)
}

func (tr *folderTrial) actions() string { return strings.Join(tr.records()[theTask].actions(), " ") }

// auditLeg wants the agent to have run once, each of its results to count once, and its commit to be kept.
func (tr *folderTrial) auditLeg(daemon *process) {
	tr.await(daemon, tr.allDelivered)
	commits, notes := strings.Fields(tr.read("commits")), len(tr.filesIn(tr.queue(scribe, "inbox")))
	if len(commits) != 1 || !tr.outside && (tr.runs() != 1 || notes != 1) {
		tr.fatalf("%d runs, %d commits and %d notes\n%s", tr.runs(), len(commits), notes, tr.read("said"))
	}
	if tr.steps == "" {
		return
	}
	if got := tr.actions(); got != tr.steps {
		tr.fatalf("the record has %q, want %q\n%s\n%s", got, tr.steps, tr.read("said"), tr.log())
	}
	// Work that is given up is no step of the record.
	gaveUp := slices.DeleteFunc(tr.filesIn(tr.queue(tr.role, "inbox/completed")), func(f stored) bool {
		return f.headers["failed_reason"] == ""
	})
	if want := strings.Count(tr.ending[0], "--fail"); len(gaveUp) != want {
		tr.fatalf("the work was given up %d times, want %d", len(gaveUp), want)
	}
	if tr.sh("git fsck --no-dangling >/dev/null; git for-each-ref --contains "+commits[0]+" refs/swarmbox") == "" {
		tr.fatalf("no ref of the project keeps the agent's commit")
	}
}

// land takes the task to its end, after which the branch must have its work.
func (tr *folderTrial) land(daemon *process) {
	switch tr.ending[0] {
	case "--ask":
		tr.must(operator("answer", theTask, "Because."))
	case "--fail":
		tr.await(daemon, func() bool { return tr.records()[theTask].End.State == "failed" })
		tr.must(operator("retry", theTask))
	}
	roles := []string{coder, cleaner}
	for _, role := range roles[len(roles)-strings.Count(tr.rest, "pass"):] {
		tr.sh(fmt.Sprintf(inFolder+"rm -f loose; done_with_current.sh --pass Done.", role))
	}
	tr.await(daemon, func() bool { return tr.records()[theTask].End.State == "finished" })
	if got, want := tr.actions(), strings.TrimSpace(tr.steps+" "+tr.rest); got != want {
		tr.fatalf("the record ends with %q, want %q\n%s", got, want, tr.log())
	}
	tr.sh("git cat-file -e main:worked")
}

// folders returns the tasks' folders, and what is being deleted.
func (s *landSwarm) folders() []string {
	found, _ := filepath.Glob(s.home + "/.local/state/swarmbox/projects/*/folders/*")
	trash, _ := filepath.Glob(s.home + "/.local/state/swarmbox/projects/*/trash/*")
	return append(found, trash...)
}
