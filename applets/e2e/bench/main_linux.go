// Bench times whole processes, called through their links, and prints each figure
// beside its goal.
//
//	bench BINARY [REGEXP]
//
// RALPH_TUI is the path of the peer, which needs bun on PATH. PROJECT is the path of a real
// project's repository, of which a clone is given tasks. Without it, that row is left out.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"swarmbox/applets/e2e/rig"
)

// A trial sets itself up, and returns how long the work itself took.
type trial func() time.Duration

// A row is one piece of work. Its trials take turns, and only ours is required.
type row struct {
	ours, peer trial
	usual      trial // what the goal is a multiple of, such as the same work with no history
}

type benchmark struct {
	name  string
	runs  int
	goal  goal // nil for none
	setUp func() row
}

// medians are those of one row, and of the floor program that ran in turn with it.
type medians struct{ floor, ours, peer, usual time.Duration }

// A goal gives the longest that a row may take, and says how it came to that.
type goal func(medians) (limit time.Duration, reason string)

func within(limit time.Duration) goal {
	return func(medians) (time.Duration, string) { return limit, "" }
}

func floors(most float64) goal {
	return func(m medians) (time.Duration, string) { return multiple(m.ours, m.floor, most, "floors") }
}

func times(most float64, usual string) goal {
	return func(m medians) (time.Duration, string) { return multiple(m.ours, m.usual, most, "x "+usual) }
}

func beyond(most time.Duration, usual string) goal {
	return func(m medians) (time.Duration, string) {
		return m.usual + most, fmt.Sprintf("%.2f s of %v beyond %s (%s)", (m.ours - m.usual).Seconds(), most, usual,
			show(m.usual))
	}
}

func multiple(ours, unit time.Duration, most float64, name string) (time.Duration, string) {
	return time.Duration(most * float64(unit)),
		fmt.Sprintf("%.2f of %v %s (%s)", float64(ours)/float64(unit), most, name, show(unit))
}

var (
	scratch  string
	only     *regexp.Regexp
	cleanUps []func()
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err) // so that the clean-ups run
	}
}

func cleanUp() {
	for _, do := range slices.Backward(cleanUps) {
		do()
	}
	cleanUps = nil
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: bench BINARY [REGEXP]")
	}
	only = regexp.MustCompile(append(os.Args, "")[2])
	scratch = must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(scratch)
	defer cleanUp()
	rig.Bin = must(os.MkdirTemp(scratch, "bin"))
	os.Setenv("SWARMBOX_BINARY", must(filepath.Abs(os.Args[1])))
	check(rig.Install(rig.Bin))
	for _, program := range []string{"bench/floor", "standin"} {
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", scratch, "./applets/e2e/"+program)
		build.Dir, build.Env, build.Stderr = rig.Checkout(), append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		check(build.Run())
		// Copied in as ours was. How a file was written decides how the kernel caches
		// it, and with that a tenth of a millisecond of its start-up.
		check(exec.Command("cp", filepath.Join(scratch, filepath.Base(program)), rig.Bin).Run())
	}

	printRow("work", "median", "worst", "peer", "goal", "", "")
	for _, b := range slices.Concat(backlogBenchmarks(), landingBenchmarks(), projectBenchmarks(), helperBenchmarks()) {
		b.run()
	}
	printStorm()
	printFlakyChain()
	printCounts()
	for _, b := range slices.Concat(taskBenchmarks(), operatorBenchmarks(), depthBenchmarks()) {
		b.run()
	}
}

func printRow(cells ...any) { fmt.Printf("%-52s %9s %9s %9s %9s %-6s %s\n", cells...) }

func (b benchmark) run() {
	if !only.MatchString(b.name) {
		return
	}
	defer cleanUp()
	r := b.setUp()
	settle()
	all := interleave(b.runs, floor(), r.ours, r.peer, r.usual)
	m := medians{floor: median(all[0]), ours: median(all[1]), peer: median(all[2]), usual: median(all[3])}
	var limit time.Duration
	var verdict, reason string
	if b.goal != nil {
		limit, reason = b.goal(m)
		verdict = met(m.ours <= limit)
	}
	printRow(b.name, show(m.ours), show(slices.Max(all[1])), show(m.peer), show(limit), verdict, reason)
}

func floor() trial {
	dir := must(os.MkdirTemp(scratch, "floor"))
	return func() time.Duration {
		defer os.Remove(dir + "/message")
		return timed(command(dir, "floor", dir))
	}
}

// interleave gives every program the same machine, by running them in turn.
func interleave(runs int, trials ...trial) [][]time.Duration {
	all := make([][]time.Duration, len(trials))
	for run := range runs {
		for i := range trials {
			// Whoever follows a heavy trial pays for it, so that place rotates.
			at := (i + run) % len(trials)
			if trials[at] != nil {
				all[at] = append(all[at], trials[at]())
			}
		}
	}
	return all
}

func median(all []time.Duration) time.Duration {
	if len(all) == 0 {
		return 0
	}
	slices.Sort(all)
	return all[len(all)/2]
}

func show(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func met(ok bool) string {
	if ok {
		return "met"
	}
	return "MISSED"
}
