package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// Under `land`, a story plays an agent between `take` and `leave`. After `work ROLE`, that agent is
// one that `swarmbox work` runs. Otherwise it is one that swarmbox did not start.

// standIn is the command of such a `work`. It shows the story its work, with its folder and its pid,
// and then only waits to be told its exit code.
const standIn = `run=$HOME/runs/$SWARMFORGE_ROLE@$SWARMFORGE_WORKER-$$
mkfifo "$run.exit"
{ cat; echo "FOLDER: $PWD"; echo "AGENT: $$"; } >"$run.partial"
mv "$run.partial" "$run.work"
read -r code <"$run.exit"
exit "$code"`

// work ROLE starts `swarmbox work`, for a worker or for all of a role's. $WORKER is its pid.
func work(ts *testscript.TestScript, args []string) {
	ts.Check(os.MkdirAll(ts.Getenv("HOME")+"/runs", 0o777))
	role, _, _ := strings.Cut(args[0], "@")
	ts.Setenv("WORKED_"+role, "yes")
	ts.Setenv("WORKER", background(ts, "swarmbox", "work", args[0], "--", "sh", "-c", standIn))
}

// take WORKER [TASK] waits for a worker's next work, puts that in stdout, and goes to its folder,
// which is $FOLDER. Under `work`, a role stands for any of its workers, and $AGENT is the run's pid.
func take(ts *testscript.TestScript, args []string) {
	as(ts, args[:1])
	role, _, _ := strings.Cut(args[0], "@")
	ts.Setenv("RUN", "")
	if ts.Getenv("WORKED_"+role) == "" {
		run(ts, "ready_for_next.sh", "--wait=1m")
	} else {
		takeRun(ts, args[0], args[1:])
	}
	if len(args) > 1 {
		ts.Check(match("^TASK_NAME: "+regexp.QuoteMeta(args[1])+"$", ts.ReadFile("stdout")))
	}
	keep(ts, []string{"FOLDER", "stdout", "^FOLDER: (.*)$"})
	ts.Check(ts.Chdir(ts.Getenv("FOLDER")))
}

func takeRun(ts *testscript.TestScript, worker string, task []string) {
	pattern := "^AGENT: "
	if len(task) > 0 {
		pattern = "^TASK_NAME: " + regexp.QuoteMeta(task[0]) + "$"
	}
	runs := ts.Getenv("HOME") + "/runs/" + worker + "*.work"
	await(ts, false, []string{"holds", pattern, runs})
	for _, path := range glob(ts, runs) {
		if match(pattern, ts.ReadFile(path)) != nil {
			continue
		}
		run(ts, "cat", path)
		ts.Check(os.Remove(path))
		keep(ts, []string{"AGENT", "stdout", `^AGENT: (\d+)$`})
		ts.Setenv("RUN", strings.TrimSuffix(path, filepath.Ext(path)))
		return
	}
}

// leave [CODE] goes back to the project. Under `work`, the agent's process ends with that exit code.
func leave(ts *testscript.TestScript, args []string) {
	ts.Check(ts.Chdir(ts.Getenv("ROOT")))
	if path := ts.Getenv("RUN"); path != "" {
		ts.Setenv("RUN", "")
		// By a process, which the story's time limit can end if nobody reads.
		run(ts, "sh", "-c", fmt.Sprintf(`echo %s >"$0"`, append(args, "0")[0]), path+".exit")
	}
}

// pass hands the task on, and leaves.
func pass(ts *testscript.TestScript, _ []string) {
	run(ts, "done_with_current.sh", "--pass", "Done.")
	leave(ts, nil)
}

// send TASK... sends tasks whose text does not matter.
func sendTasks(ts *testscript.TestScript, args []string) {
	for _, name := range args {
		run(ts, "swarmbox", "send", "--task", name, "--message", "Make "+name+".")
	}
}
