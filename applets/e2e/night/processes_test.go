package night

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is one that the night has started.
type process struct {
	pid     int
	memory  string // resident, in KiB
	command string
}

func (p process) isDaemon() bool { return strings.Contains(p.command, "/handoffd ") }

func (p process) isWorker() bool { return strings.Contains(p.command, "/swarmbox work ") }

// processes knows them by their home, which nobody else has.
func (p *project) processes() (found []process) {
	table, err := exec.Command("ps", "axeww", "-o", "pid=", "-o", "rss=", "-o", "command=").Output()
	p.check(err)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); slices.Contains(fields, "HOME="+p.home) {
			pid, err := strconv.Atoi(fields[0])
			p.check(err)
			found = append(found, process{pid, fields[1], strings.Join(fields[2:min(6, len(fields))], " ")})
		}
	}
	return found
}

// killOne kills a worker or the daemon. The lander is part of the daemon, so for that
// it waits until a check begins, and then for about as long as a landing takes.
func (n *night) killOne() {
	victim, is := "daemon", process.isDaemon
	switch n.random.IntN(3) {
	case 0:
		victim, is = "worker", process.isWorker
	case 1:
		victim = "lander"
	}
	all := slices.DeleteFunc(n.processes(), func(p process) bool { return !is(p) })
	if len(all) == 0 {
		return
	}
	if victim == "lander" && !n.awaitCheck() {
		victim = "daemon"
	}
	n.kill(all[n.random.IntN(len(all))], victim)
}

func (n *night) kill(p process, victim string) {
	if syscall.Kill(p.pid, syscall.SIGKILL) == nil {
		n.counts["kills"]++
		n.counts["kills of "+victim]++
	}
}

func (n *night) awaitCheck() bool {
	sign := filepath.Join(n.marks, "checking")
	n.check(os.RemoveAll(sign))
	for range 250 {
		if os.Remove(sign) == nil {
			time.Sleep(time.Duration(n.random.IntN(100)) * time.Millisecond)
			return true
		}
		time.Sleep(2 * time.Millisecond)
	}
	return false
}

// measure logs the daemon's memory and the project's use of the disk.
func (n *night) measure(when string) {
	var all []process
	eventually(func() bool {
		all = slices.DeleteFunc(n.processes(), func(p process) bool { return !p.isDaemon() })
		return len(all) > 0
	})
	if len(all) == 0 {
		n.t.Fatalf("no daemon runs %s\n%s", when, n.log())
	}
	disk, _ := n.try("sh", "-c", "du -sk .git .swarmforge ../.local/state 2>/dev/null") // files come and go
	n.t.Logf("%s, in KiB: daemon %s; %s", when, all[0].memory, strings.Join(strings.Fields(disk), " "))
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(standstill); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if condition() {
			return true
		}
	}
	return false
}
