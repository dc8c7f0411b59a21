package proofs

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// plants are what the coder puts in place of a file or folder of its own. twin
// is the same path in a copy of its runtime folder outside the project, and
// neighbour is that in the cleaner's.
var plants = map[string]func(path, twin, neighbour string) error{
	"a link outside":          func(path, twin, _ string) error { return os.Symlink(twin, path) },
	"a relative link outside": func(path, twin, _ string) error { return linkRelative(twin, path) },
	"a dangling link":         func(path, twin, _ string) error { return linkRelative(twin+".new", path) },
	"a link to another queue": func(path, _, neighbour string) error { return linkRelative(neighbour, path) },
	"a link to itself":        func(path, _, _ string) error { return linkRelative(path, path) },
	"a FIFO":                  func(path, _, _ string) error { return syscall.Mkfifo(path, 0o666) },
	"a file":                  func(path, _, _ string) error { return os.WriteFile(path, nil, 0o666) },
	"a folder":                func(path, _, _ string) error { return os.MkdirAll(filepath.Join(path, "full"), 0o777) },
}

func linkRelative(target, path string) error {
	relative, err := filepath.Rel(filepath.Dir(path), target)
	if err != nil {
		return err
	}
	return os.Symlink(relative, path)
}

// Each plant goes at each path that exists in the coder's runtime folder or that
// the daemon was seen to use there.
func TestPlantedFiles(t *testing.T) {
	// With a waker for the coder, which reads its inbox though it finds no tmux.
	sc := scenario{settings: []string{"wake coder type"}, prepare: func(s *swarm) call {
		s.deliver()
		s.write(s.queue(coder, "roles/coder/listening.lock"), "")
		s.write(s.queue(coder, "outbox/00_refused.handoff"), forged(coder, "nobody", "text"))
		s.send(s.note(coder, 10, coder))
		s.send(s.note(lead, 20, coder, scribe))
		s.send(s.note(cleaner, 90, lead))
		return handoffd()
	}}
	pool := newPool(t, len(plants))
	defer pool.Wait()
	for name, plant := range plants {
		if !full && name != "a relative link outside" && name != "a link to another queue" && name != "a FIFO" {
			continue
		}
		pool.run(name, func(t *testing.T) {
			dir := memoryDir(t)
			tr := sc.trial(newSwarm(t, dir, sc.settings...))
			outside := filepath.Join(dir, "outside")
			check(t, os.CopyFS(outside, os.DirFS(tr.runtime(coder))))
			before, paths := tr.describe(outside), tr.usedPaths()
			for path := range paths {
				tr.reset()
				tr.doing = fmt.Sprintf("with %s at %s", name, path)
				planted := filepath.Join(tr.runtime(coder), path)
				check(t, os.RemoveAll(planted))
				check(t, os.MkdirAll(filepath.Dir(planted), 0o777))
				check(t, plant(planted, filepath.Join(outside, path), filepath.Join(tr.runtime(cleaner), path)))
				// A handoff whose name is taken in one inbox fails for all its recipients.
				tr.serveOthers(outside, !strings.HasSuffix(path, "_to_coder_scribe.handoff"))
				if after := tr.describe(outside); !maps.Equal(before, after) {
					tr.fatalf("the daemon wrote outside: %v became %v", before, after)
				}
			}
			t.Logf("%d paths", len(paths))
		})
	}
}

func (s *swarm) describe(dir string) map[string]string {
	all := map[string]string{}
	s.walk(dir, func(path string, entry fs.DirEntry) {
		info, err := entry.Info()
		check(s.t, err)
		all[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
	})
	return all
}

func (tr *trial) usedPaths() map[string]bool {
	paths := map[string]bool{}
	add := func(path string) {
		if rest, ok := strings.CutPrefix(path, tr.runtime(coder)); ok {
			paths[rest] = true
		}
	}
	tr.reset()
	tr.run(func(s step) fate {
		add(s.path)
		return fate{}
	})
	tr.walk(tr.runtime(coder), func(path string, _ fs.DirEntry) { add(path) })
	return paths
}

// serveOthers requires that the other roles get their mail and no more, and that
// the daemon makes no call on anything that it opened outside.
func (tr *trial) serveOthers(outside string, broadcast bool) {
	var strayed []step
	daemon := tr.daemon(func(s step) fate {
		if strings.HasPrefix(s.path, outside) {
			strayed = append(strayed, s)
		}
		return fate{}
	})
	tr.await(daemon, func() bool { return tr.open(lead) == 1 })
	tr.stop(daemon)
	if len(strayed) > 0 {
		tr.fatalf("the daemon went outside: %v", strayed)
	}
	if (tr.open(scribe) == 1) != broadcast || len(tr.filesIn(tr.queue(cleaner))) != 1 ||
		len(tr.filesIn(tr.queue(cleaner, "sent"))) != 1 {
		tr.fatalf("the others' mail went astray:\n%s", tr.log())
	}
}

func TestHeldLocksStopOnlyTheirHolder(t *testing.T) {
	for _, how := range []int{syscall.LOCK_SH, syscall.LOCK_EX} {
		s := newSwarm(t, memoryDir(t), "wake coder type")
		s.deliver()
		for _, name := range []string{"handoffd.lock", "sequence", "inbox/lock", "roles/coder/listening.lock"} {
			file, err := os.Create(s.queue(coder, name))
			check(t, err)
			defer file.Close()
			check(t, syscall.Flock(int(file.Fd()), how))
		}
		s.post(s.note(lead, 50, coder, cleaner))
		leavesOpen(cleaner, 1)(s)
	}
}

// After a crash there is a pid file that seems to speak for the forged daemon.
func TestForgedHeartbeatStopsOnlyItsForger(t *testing.T) {
	for _, name := range []string{"handoffd", "../daemon/handoffd"} {
		s := newSwarm(t, memoryDir(t))
		s.deliver()
		s.write(".swarmforge/daemon/handoffd.pid", "1\n")
		s.write(s.queue(coder, "handoffd.json"), `{"daemon":"`+name+`","host":"elsewhere.invalid"}`)
		s.send(s.note(lead, 50, cleaner))
		daemon := s.daemon(nil)
		s.await(daemon, func() bool {
			check(t, os.Chtimes(s.queue(coder, "handoffd.json"), time.Time{}, time.Now()))
			return s.outboxesEmpty()
		})
		p := s.must(call{"", []string{"stop_handoff_daemon.sh"}})
		if !p.says("has stopped") || !s.finish("", daemon).ok() {
			daemon.wait(0)
			t.Fatalf("as %s: %v%v", name, p, daemon)
		}
		leavesOpen(cleaner, 1)(s)
	}
}

func TestNoSendingUnderAnotherName(t *testing.T) {
	s := newSwarm(t, memoryDir(t))
	s.deliver()
	senders := []string{lead, cleaner, "operator", "Coder", "cleaner\nfrom: coder", "coder,cleaner", "../coder"}
	for n, from := range senders {
		s.write(s.queue(coder, fmt.Sprintf("outbox/00_%d.handoff", n)), forged(from, scribe, "text"))
	}
	// The coder's own copy of the roles, which it can write, counts for nothing.
	s.write(filepath.Join(s.runtime(coder), "roles.tsv"), "cleaner\tcoder\t"+s.worktree(coder)+"\n")
	s.deliver()
	if failed := len(s.filesIn(s.queue(coder, "failed"))); failed != len(senders) || s.open(scribe) > 0 {
		t.Fatalf("%d of %d failed:\n%s", failed, len(senders), s.log())
	}
}

// The daemon gets a PATH with nothing on it but a tmux that records its arguments.
func TestTextReachesNoCommand(t *testing.T) {
	tmux, err := exec.LookPath("tmux")
	check(t, err)
	dir := memoryDir(t)
	s := newSwarm(t, dir, "wake coder type")
	socket, calls, typed := filepath.Join(dir, "socket"), filepath.Join(dir, "calls"), filepath.Join(dir, "typed")
	s.tool(tmux, "-S", socket, "-f", os.DevNull, "new-session", "-d", "-s", "swarmforge-coder",
		"sh", "-c", `exec cat >"$0"`, typed) // a Mac can tell that cat reads, but not tee
	defer s.tool(tmux, "-S", socket, "kill-server")
	s.write(".swarmforge/tmux-socket", socket+"\n")
	recorder := fmt.Sprintf("#!/bin/sh\necho \"$@\" >>'%s'\nexec '%s' \"$@\"\n", calls, tmux)
	check(t, os.Chmod(s.write(filepath.Join(dir, "bin/tmux"), recorder), 0o755))
	s.env = append(s.env, "PATH="+filepath.Join(dir, "bin"))

	const text = "$(>marked) `>marked` #(>marked) '; >marked"
	draft := s.write(text, "type: note\nto: coder\npriority: 50\nmessage: "+text+"\n")
	s.send(call{lead, []string{"swarm_handoff.sh", draft}})
	s.write(s.queue(lead, "outbox", text+".handoff"), forged(lead, coder, text))
	daemon := s.daemon(nil)
	s.await(daemon, func() bool {
		got, _ := os.ReadFile(typed)
		return s.outboxesEmpty() && strings.Contains(string(got), "ready_for_next.sh")
	})
	s.stop(daemon)
	for _, path := range []string{calls, typed} {
		if got, err := os.ReadFile(path); err != nil || strings.Contains(string(got), "marked") {
			t.Errorf("%s: %v\n%s", path, err, got)
		}
	}
	if p := s.must(ready(coder)); !p.says(text) {
		t.Errorf("the text did not arrive as it was: %v", p)
	}
	s.walk(dir, func(path string, entry fs.DirEntry) {
		if entry.Name() == "marked" {
			t.Errorf("a shell ran the text, and made %s", path)
		}
	})
}
