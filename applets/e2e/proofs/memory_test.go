package proofs

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"swarmbox/applets/e2e/rig"
)

func TestALargeBatchTakesTheMemoryOfAFewBodies(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	const bodies = 200
	s := newSwarm(t, memoryDir(t))
	first := s.write(s.queue(cleaner, "inbox/new/00_0.handoff"), forged(lead, cleaner, strings.Repeat("x", 1000<<10)))
	for n := 1; n < bodies; n++ {
		check(t, os.Link(first, s.queue(cleaner, fmt.Sprintf("inbox/new/00_%d.handoff", n))))
	}
	for _, args := range [][]string{nil, {"--json"}} {
		cmd := exec.Command(filepath.Join(rig.Bin, "ready_for_next.sh"), args...)
		cmd.Dir, cmd.Env = s.worktree(cleaner), s.env
		pipe, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		// Its peak is read while it is still there, with the last body left to print.
		out := bufio.NewReader(pipe)
		_, err = out.Discard((bodies - 1) * 1000 << 10)
		check(t, err)
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		check(t, err)
		rest, _ := out.Discard(2 << 20)
		check(t, cmd.Wait())
		peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		t.Logf("ready %v: %d MiB", args, peak>>10)
		if peak > 80<<10 || rest < 1000<<10 {
			t.Errorf("it took %d KiB, and ended with %d bytes", peak, rest)
		}
	}
}
