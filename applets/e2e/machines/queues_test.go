//go:build machines

package machines

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"swarmbox/applets/e2e/shell"
)

// backlog queues notes from south, where no daemon is yet. Alpha's helper is quicker.
func (s site) backlog(n int) {
	s.alpha.T.Helper()
	s.alpha.Cd("../south").Run("for n in $(seq " + strconv.Itoa(n) + "); do " + note("north",
		"$n") + " | swarm_handoff.sh -; done")
}

// files lists a folder of a role's queue straight from alpha's disk.
func (s site) files(role, dir string) []string {
	names, _ := filepath.Glob(filepath.Join(s.alpha.home.Dir, "../disk/.worktrees", role, ".swarmforge/handoffs", dir,
		"*.handoff"))
	return names
}

// await waits until a folder has n files, for as long as that keeps getting nearer.
func (s site) await(role, dir string, n int) {
	s.alpha.T.Helper()
	for had, since := 0, time.Now(); had < n; time.Sleep(50 * time.Millisecond) {
		if has := len(s.files(role, dir)); has > had {
			had, since = has, time.Now()
		} else if time.Since(since) > shell.Patience {
			logs, _ := s.alpha.Try(`tail "$project"/.swarmforge/daemon/*.log`)
			s.alpha.T.Fatalf("%s has stayed at %d of %d files in %s\n%s", role, had, n, dir, logs)
		}
	}
}

// wantEachOnce checks that a role has completed the notes 1 to n, and has no others.
func (s site) wantEachOnce(role string, n int) {
	t := s.alpha.T
	t.Helper()
	message, copies := regexp.MustCompile(`(?m)^message: (.*)$`), map[string]int{}
	for _, file := range s.files(role, "inbox/completed") {
		data, err := os.ReadFile(file)
		found := message.FindSubmatch(data)
		if found == nil || !shell.Matches(string(data), "^completed_at: ", "!^failed", `^`+string(found[1])+`\n\z`) {
			t.Fatalf("%s is not a whole, completed note: %v\n%s", file, err, data)
		}
		copies[string(found[1])]++
	}
	for i := 1; i <= n; i++ {
		if got := copies[fmt.Sprint(i)]; got != 1 {
			t.Errorf("%s completed note %d %d times", role, i, got)
		}
	}
	for _, dir := range []string{"outbox", "failed", "inbox/new", "inbox/in_process"} {
		if left := s.files(role, dir); len(left) > 0 {
			t.Errorf("%s has %d files in %s, such as %s", role, len(left), dir, left[0])
		}
	}
}
