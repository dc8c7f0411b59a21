// Bench times whole processes, called through their links, each in turn with the
// floor program and with any peers that are named in the environment.
//
//	bench BINARY [REGEXP]
//
// SWARMFORGE_GO and AMQ are the paths of the peers' binaries.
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

// A row is one piece of work, as each program does it. Peers may lack a trial.
type row struct {
	ours, port, amq trial
	// usual is the same work in an empty project, where the goal is a ratio to that.
	usual trial
}

type benchmark struct {
	name  string
	runs  int
	goal  goal
	setUp func() row
}

// A goal is a limit in floors, in time, or as a multiple of the usual time.
type goal struct {
	floors, ofUsual float64
	time            time.Duration
}

var (
	scratch  string
	port     = os.Getenv("SWARMFORGE_GO")
	amq      = os.Getenv("AMQ")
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
	only := regexp.MustCompile(append(os.Args, "")[2])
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
		copyIn(filepath.Join(scratch, filepath.Base(program)), filepath.Base(program))
	}
	port, amq = copyIn(port, "port"), copyIn(amq, "amq")

	const format = "%-44s %9s %9s %8s %7s %10s %-6s %9s %9s\n"
	fmt.Printf(format, "work", "median", "p99", "floor", "floors", "goal", "", "port", "amq")
	for _, b := range slices.Concat(helperBenchmarks(), deliveryBenchmarks(), operatorBenchmarks(), landingBenchmarks()) {
		if !only.MatchString(b.name) {
			continue
		}
		r := b.setUp()
		settle()
		times := interleave(b.runs, floor(), r.ours, r.port, r.amq, r.usual)
		floor, ours := quantile(times[0], 0.5), quantile(times[1], 0.5)
		limit, verdict := b.goal.judge(ours, floor, quantile(times[4], 0.5))
		fmt.Printf(format, b.name, ms(ours), ms(quantile(times[1], 0.99)), ms(floor),
			fmt.Sprintf("%.2f", float64(ours)/float64(floor)),
			limit, verdict, ms(quantile(times[2], 0.5)), ms(quantile(times[3], 0.5)))
		cleanUp()
	}
	if only.MatchString("idle daemon and binary") {
		footprint()
	}
}

// copyIn installs a program as ours was. How a file was written decides how the
// kernel caches it, and with that a tenth of a millisecond of its start-up.
func copyIn(program, name string) string {
	if program == "" {
		return ""
	}
	check(exec.Command("cp", program, filepath.Join(rig.Bin, name)).Run())
	return filepath.Join(rig.Bin, name)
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
	times := make([][]time.Duration, len(trials))
	for run := range runs {
		for i := range trials {
			// Whoever follows a heavy trial pays for it, so that place rotates.
			at := (i + run) % len(trials)
			if trials[at] != nil {
				times[at] = append(times[at], trials[at]())
			}
		}
		// A slow piece of work has few runs, and its floor needs more.
		for range 30 / runs {
			times[0] = append(times[0], trials[0]())
		}
	}
	return times
}

func quantile(times []time.Duration, q float64) time.Duration {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[int(q*float64(len(times)))]
}

func ms(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d < 100*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}

func (g goal) judge(ours, floor, usual time.Duration) (limit, verdict string) {
	switch {
	case g.floors > 0:
		return fmt.Sprint(g.floors, " fl"), met(float64(ours) <= g.floors*float64(floor))
	case g.ofUsual > 0:
		ratio := float64(ours) / float64(usual)
		return fmt.Sprintf("%.2f/%.2fx", ratio, g.ofUsual), met(ratio <= g.ofUsual)
	case g.time > 0:
		return fmt.Sprint(g.time), met(ours <= g.time)
	}
	return "-", ""
}

func met(ok bool) string {
	if ok {
		return "met"
	}
	return "MISSED"
}
