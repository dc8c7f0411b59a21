package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const quiet = "wake off"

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

func toInbox(s *swarm) trial {
	s.daemon()
	time.Sleep(3500 * time.Millisecond) // until it has stopped rereading its new configuration
	arrivals := watch(unix.IN_CREATE|unix.IN_MOVED_TO, s.folder(1, "inbox/new"))
	return func() time.Duration {
		defer empty(s.folder(1, "inbox/new"))
		defer s.awaitDelivery()
		return arrivals.after(s.sender(0, noteTo("r1")), 1)
	}
}

// awaitDelivery waits until the daemon is done with what r0 has sent to r1.
func (s *swarm) awaitDelivery() {
	until(func() bool { return count(s.folder(0, "outbox/*.handoff"))+count(s.folder(1, "inbox/staged/*")) == 0 })
}

const standIn = "standin submitted"

// withAgents starts the swarm in panes, and returns the file where r1 logs its wake-ups.
func (s *swarm) withAgents() (submitted string) {
	s.run("swarmbox", "up")
	submitted = s.worktree(1) + "/submitted"
	until(func() bool { return count(submitted) > 0 })
	return submitted
}

func toWakeUp(s *swarm) trial {
	submitted := s.withAgents()
	return func() time.Duration {
		time.Sleep(2500 * time.Millisecond) // an agent that has been idle for a while
		took := watch(unix.IN_MODIFY, submitted).after(s.sender(0, noteTo("r1")), 1)
		s.ready(1)
		s.done(1)
		return took
	}
}

// hop takes a note through a running daemon, from the send to its completion.
func hop(s *swarm) trial {
	s.daemon()
	return func() time.Duration {
		began := time.Now()
		timed(s.sender(0, noteTo("r1")))
		timed(s.helper(1, "ready_for_next.sh", "--wait"))
		s.done(1)
		return time.Since(began)
	}
}

// idle returns the CPU time that a daemon takes in 10 s, once it has delivered some mail.
func idle(s *swarm) trial {
	threads := fmt.Sprintf("/proc/%d/task/*/schedstat", s.daemon().Pid)
	timed(s.sender(0, noteTo("r1")))
	s.awaitDelivery()
	s.ready(1)
	s.done(1)
	time.Sleep(5 * time.Second)
	used := func() (total time.Duration) {
		for _, thread := range must(filepath.Glob(threads)) {
			total += time.Duration(must(strconv.Atoi(strings.Fields(string(must(os.ReadFile(thread))))[0])))
		}
		return total
	}
	return func() time.Duration {
		before := used()
		time.Sleep(10 * time.Second)
		return used() - before
	}
}
