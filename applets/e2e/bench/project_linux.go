package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/e2e/rig"
	"swarmbox/protocol/config"
)

func projectBenchmarks() []benchmark {
	source := os.Getenv("PROJECT")
	if source == "" {
		return nil
	}
	return []benchmark{{"a real project: one task, from send to the branch", 5,
		beyond(2*time.Second, "its set-up and tests"), func() row { return realProject(must(filepath.Abs(source))) }}}
}

// realProject compares a task whose agent takes no time with the project's own commands, run by
// hand and in no sandbox: `setup` once for the agent, and then `setup` and the check in a second clone.
func realProject(source string) row {
	s := newRepository()
	// The project's tools need the user's own toolchains and registries.
	s.env = slices.Concat(os.Environ(), rig.Environ(scratch), []string{
		"HOME=" + os.Getenv("HOME"), "XDG_STATE_HOME=" + scratch + "/state", "GIT_CONFIG_GLOBAL=" + os.DevNull})
	s.run("git", "fetch", "--quiet", "--update-shallow", source, "HEAD")
	s.run("git", "reset", "--quiet", "--hard", "FETCH_HEAD")
	settings := s.configureLike(source)
	s.run("swarmbox", "up")

	ours := func() time.Duration {
		s.planted++
		name := fmt.Sprint("t", s.planted)
		began := time.Now()
		s.run("swarmbox", "send", "--task", name, "--message", fmt.Sprintf("Write %d.txt in 0 s", s.planted))
		s.run("swarmbox", "wait", name, "--timeout", "30m")
		return must(os.Stat(s.root + "/.git/logs/refs/heads/main")).ModTime().Sub(began)
	}
	usual := func() (took time.Duration) {
		for _, commands := range [][]string{{settings.Setup}, {settings.Setup, settings.Check}} {
			clone := must(os.MkdirTemp(scratch, "clone"))
			s.run("git", "clone", "--quiet", "--shared", ".", clone)
			for _, command := range commands {
				took += s.runIn(clone, "sh", "-c", command)
			}
		}
		return took
	}
	// Both first fill their caches.
	ours()
	usual()
	return row{ours: ours, usual: usual}
}

// configureLike gives the swarm one scripted role. It takes the commands from the source's own
// settings, or else from those that `init` suggests.
func (s *swarm) configureLike(source string) config.Settings {
	const file = "/swarmforge/handoff.conf"
	check(os.RemoveAll(s.root + "/swarmforge"))
	s.run("swarmbox", "init", "solo", "--agent", installAgent(rig.Bin, "scripted"))
	given, err := os.ReadFile(source + file)
	if err != nil {
		given = must(os.ReadFile(s.root + file))
	}
	text := "chain coder\nland main\n"
	for line := range strings.Lines(string(given)) {
		if name, _, _ := strings.Cut(line, " "); slices.Contains([]string{"setup", "check", "allow"}, name) {
			text += line
		}
	}
	write(s.root+file, text)
	settings, faults := config.ParseSettings([]byte(text), nil)
	check(faults.In(source + file))
	if settings.Check == "" {
		panic("there is no check for the project; write one in " + source + file)
	}
	return settings
}
