package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"swarmbox/applets/e2e/rig"
)

const quiet = "wake off"

func deliveryBenchmarks() []benchmark {
	all := []benchmark{
		{"send to copy in the inbox", many, goal{floors: 1.5}, func() row {
			return withAMQ(row{ours: toInboxes(1)(newSwarm(layout{settings: quiet}))}, func(m mailbox) trial {
				arrivals := watch(unix.IN_CREATE|unix.IN_MOVED_TO, m.inbox())
				return func() time.Duration { return arrivals.after(m.sender(), 1) }
			})
		}},
		// The port polls once a second, so it gets a row with fewer runs.
		{"send to copy in the inbox, beside the port", 15, goal{},
			func() row { return both(layout{settings: quiet}, toInboxes(1)) }},
		{"delivery with 100,000 completed", many, goal{ofUsual: 1.15},
			againstUsual(layout{settings: quiet}, toInboxes(1))},
		{"send to a blocked receiver holding it", 100, goal{floors: 3.5}, func() row {
			s := newSwarm(layout{settings: quiet})
			s.daemon()
			return withAMQ(row{ours: func() time.Duration {
				defer s.done(1)
				return toReceiver(s.sender(0, noteTo("r1")), s.helper(1, "ready_for_next.sh", "--wait"))
			}}, func(m mailbox) trial {
				return func() time.Duration {
					return toReceiver(m.sender(), m.command("monitor", "--me", "b", "--timeout", "5s"))
				}
			})
		}},
		{"send to wake-up submitted", 15, goal{time: 150 * time.Millisecond},
			func() row { return both(layout{agent: standIn}, toWakeUp) }},
		{"a backlog of 1,000", 7, goal{floors: 300}, backlog(1000)},
		{"a backlog of 10,000", 3, goal{}, backlog(10_000)},
	}
	for _, recipients := range []int{6, 100} {
		all = append(all,
			benchmark{fmt.Sprint("send to the last copy, a broadcast to ", recipients), 30, goal{}, func() row {
				return row{ours: toInboxes(recipients)(newSwarm(layout{roles: recipients + 1, settings: quiet}))}
			}})
	}
	return all
}

// A watcher counts file events without taking a core from what it measures.
type watcher struct{ events *os.File }

func watch(mask uint32, paths ...string) watcher {
	fd := must(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))
	for _, path := range paths {
		must(unix.InotifyAddWatch(fd, path, mask))
	}
	w := watcher{os.NewFile(uintptr(fd), "inotify")}
	cleanUps = append(cleanUps, func() { w.events.Close() })
	return w
}

func (w watcher) await(events int) {
	check(w.events.SetReadDeadline(time.Now().Add(time.Minute)))
	for buffer := make([]byte, 64<<10); events > 0; {
		for data := buffer[:must(w.events.Read(buffer))]; len(data) > 0; events-- {
			data = data[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(data[12:]):]
		}
	}
}

// after returns the time from a command's start to so many events.
func (w watcher) after(cmd *exec.Cmd, events int) time.Duration {
	began := time.Now()
	check(cmd.Start())
	w.await(events)
	took := time.Since(began)
	check(cmd.Wait())
	return took
}

func toInboxes(recipients int) func(*swarm) trial {
	return func(s *swarm) trial {
		var names, inboxes []string
		for role := 1; role <= recipients; role++ {
			names, inboxes = append(names, fmt.Sprint("r", role)), append(inboxes, s.folder(role, "inbox/new"))
		}
		s.daemon()
		time.Sleep(3500 * time.Millisecond) // until it has stopped rereading its new configuration
		arrivals := watch(unix.IN_CREATE|unix.IN_MOVED_TO, inboxes...)
		return func() time.Duration {
			s.stagger()
			took := arrivals.after(s.sender(0, noteTo(strings.Join(names, ","))), recipients)
			until(func() bool {
				return count(s.folder(0, "outbox/*.handoff"))+count(s.folder(recipients, "inbox/staged/*")) == 0
			})
			for _, inbox := range inboxes {
				empty(inbox)
			}
			return took
		}
	}
}

// stagger spreads sends over a poller's second, so that it is met at every phase.
func (s *swarm) stagger() {
	if s.planted++; s.helpers != "" {
		time.Sleep(time.Duration(s.planted*618%1000) * time.Millisecond)
	}
}

func toReceiver(sender, receiver *exec.Cmd) time.Duration {
	output := must(receiver.StdoutPipe())
	check(receiver.Start())
	time.Sleep(60 * time.Millisecond) // for it to block
	began := time.Now()
	check(sender.Start())
	must(output.Read(make([]byte, 1)))
	took := time.Since(began)
	check(sender.Wait())
	check(receiver.Wait())
	return took
}

const standIn = "standin submitted"

// withAgents starts the swarm, with the peer's daemon in place of ours if it is the peer's.
func (s *swarm) withAgents() (submitted string) {
	s.run("swarmbox", "up")
	if s.helpers != "" {
		s.run("stop_handoff_daemon.sh")
		s.daemon()
	}
	submitted = s.worktree(1) + "/submitted"
	until(func() bool { return count(submitted) > 0 })
	return submitted
}

func toWakeUp(s *swarm) trial {
	submitted := s.withAgents()
	return func() time.Duration {
		time.Sleep(2500 * time.Millisecond) // an agent that has been idle for a while
		s.stagger()
		took := watch(unix.IN_MODIFY, submitted).after(s.sender(0, noteTo("r1")), 1)
		s.ready(1)
		s.done(1)
		return took
	}
}

// backlog runs from the daemon's start until the last original is in sent/.
func backlog(files int) func() row {
	return func() row {
		s := newSwarm(layout{agent: standIn})
		submitted := s.withAgents()
		s.run("stop_handoff_daemon.sh")
		sent, runs := watch(unix.IN_MOVED_TO, s.folder(0, "sent")), 0
		cleanUps = append(cleanUps, func() {
			fmt.Printf("  %d wake-ups in %d runs\n", bytes.Count(must(os.ReadFile(submitted)), []byte("\n")), runs)
		})
		return row{ours: func() time.Duration {
			runs++
			s.plant(s.folder(0, "outbox"), files, "")
			time.Sleep(2500 * time.Millisecond)
			daemon, began := s.helper(0, "handoffd", s.root), time.Now()
			check(daemon.Start())
			sent.await(files)
			took := time.Since(began)
			time.Sleep(300 * time.Millisecond) // for a wake-up on its way
			s.run("stop_handoff_daemon.sh")
			check(daemon.Wait())
			empty(s.folder(1, "inbox/new"))
			return took
		}}
	}
}

// footprint measures a daemon that has delivered some mail and sits idle.
func footprint() {
	const format = "%-14s %16s %12s %12s %12s\n"
	fmt.Printf("\n"+format, "", "idle CPU / 10 s", "idle RSS", "its own", "binary")
	fmt.Printf(format, "goal", "5 ms", "5 MB", "", "3.5 MB")
	for _, binary := range []string{filepath.Join(rig.Bin, "swarmbox"), port} {
		if binary == "" {
			continue
		}
		s, name := newSwarm(layout{roles: 6}), "swarmbox"
		if binary == port {
			s.helpers, name = port, "port"
		}
		proc := fmt.Sprint("/proc/", s.daemon().Pid)
		timed(s.sender(0, noteTo("r1")))
		until(func() bool { return count(s.folder(1, "inbox/new/*")) > 0 })
		s.ready(1)
		s.done(1)
		time.Sleep(5 * time.Second)
		before := cpuTime(proc)
		time.Sleep(20 * time.Second)
		fmt.Printf(format, name, ms((cpuTime(proc)-before)/2), memory(proc, "VmRSS"), memory(proc, "RssAnon"),
			megabytes(must(os.Stat(binary)).Size()))
		cleanUp()
	}
	if amq != "" {
		fmt.Printf(format, "amq", "-", "-", "-", megabytes(must(os.Stat(amq)).Size()))
	}
}

func memory(proc, field string) string {
	kibibytes := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(must(os.ReadFile(proc + "/status")))[1]
	return megabytes(must(strconv.ParseInt(string(kibibytes), 10, 64)) << 10)
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.2f MB", float64(bytes)/1e6) }

func cpuTime(proc string) (total time.Duration) {
	for _, thread := range must(filepath.Glob(proc + "/task/*/schedstat")) {
		total += time.Duration(must(strconv.ParseInt(strings.Fields(string(must(os.ReadFile(thread))))[0], 10, 64)))
	}
	return total
}
