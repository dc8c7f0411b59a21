package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func depthBenchmarks() []benchmark {
	const deep = 100_000
	onTime := within(1300 * time.Millisecond)
	return []benchmark{
		{"a note's whole hop, 100,000 in history", 300, times(1.15, "none"), func() row {
			l := layout{settings: quiet}
			return row{ours: hop(newSwarm(l).withHistory(deep)), usual: hop(newSwarm(l))}
		}},
		{"done, 10,000 waiting", 30, nil, alone(layout{}, doneWith(10_000))},
		{"ready, a batch of 200 bodies of 1 MiB", 3, nil, alone(layout{batch: true}, acceptLargeBatch)},
		{"wait --timeout 1s, 100,000 waiting", 3, onTime, alone(layout{}, timeOut(deep))},
		{"wait --timeout 1s, 100,000 waiting in a chain", 3, onTime,
			alone(layout{settings: "chain r0 r1"}, timeOut(deep))},
	}
}

func acceptLargeBatch(s *swarm) trial {
	body := strings.Repeat("Dig a bit more.\n", 1<<16-100)
	return func() time.Duration {
		s.plant(s.folder(1, "inbox/new"), 200, "")
		for _, file := range must(filepath.Glob(s.folder(1, "inbox/new/*"))) {
			write(file, string(must(os.ReadFile(file)))+body)
		}
		settle()
		defer s.done(1)
		return frugal(s.helper(1, "ready_for_next.sh"), 0)
	}
}

func timeOut(waiting int) func(*swarm) trial {
	return func(s *swarm) trial {
		s.plant(s.folder(1, "inbox/new"), waiting, "task: task-#\n")
		return func() time.Duration { return frugal(command(s.root, "swarmbox", "wait", "--timeout", "1s"), 5) }
	}
}

// frugal times a command that must exit with a code, and prints the most memory that it held.
func frugal(cmd *exec.Cmd, code int) time.Duration {
	began := time.Now()
	check(cmd.Start())
	// Not from its rusage, which starts at this program's own peak.
	peak := make(chan string)
	go func() {
		last := ""
		for ; ; time.Sleep(10 * time.Millisecond) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // until it has ended
			_, rest, running := strings.Cut(string(status), "VmHWM:")
			if !running {
				peak <- last
				return
			}
			last, _, _ = strings.Cut(strings.TrimSpace(rest), "\n")
		}
	}()
	err := cmd.Wait()
	took := time.Since(began)
	if cmd.ProcessState.ExitCode() != code {
		check(errors.Join(fmt.Errorf("%v did not exit %d", cmd.Args, code), err))
	}
	fmt.Printf("  (peak memory %s)\n", <-peak)
	return took
}
