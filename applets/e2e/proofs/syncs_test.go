package proofs

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The tests here hold the system calls of every scenario against the rules that
// make a power cut safe. No rule names a command, so a new transition needs only
// a scenario.
//
//  1. A temporary file's bytes are synced before it is renamed into place.
//  2. Any other file's bytes, and each new name, are synced before the next file is
//     renamed or removed. Renames into like folders may share their syncs.
//  3. All of that, and each new folder, is synced before a command prints or ends.
//  4. A command that reports the work of a killed one syncs that work first.

// disposable matches the files that no promise rests on, or that are documented to
// have no sync of their own. Every other file in a runtime folder obeys the rules.
var disposable = regexp.MustCompile(`/\.swarmforge/(` + strings.Join([]string{
	`\.gitignore`, `[^/]+/\.git(/.*)?`, `handoffs/published(/.*)?`, // against git clean; they are made again
	`daemon/.*`, `.*(/lock|\.lock|/doorbell)`, `handoffs/handoffd\.json`, // they end with their process
	`handoffs/inbox/tally`, // it can be counted again
	`handoffs/logs(/.*)?`,
	`handoffs/outbox/tmp/.*\.receipt`,
	`handoffs/roles/[^/]+/(unseen|forwarded\..*|cancelled\..*|audit|uncommitted|blocked|(wake|setbacks)\.json)`,
}, "|") + `)$`)

// temporary matches the names that a file has only until it is renamed into place.
var temporary = regexp.MustCompile(`\.tmp$|/handoffs/(in|out)box/tmp/`)

func mustLast(path string) bool {
	// The queue in a task's folder is a copy, which a worker lays out again.
	isCopy := strings.Contains(path, "/.git/swarmbox/")
	return strings.Contains(path, "/.swarmforge") && !isCopy && !disposable.MatchString(path)
}

// A syncChecker follows the steps that succeed, and knows what a power cut could undo.
type syncChecker struct {
	written   []string // temporary files with unsynced bytes
	unsynced  []step   // other writes, and the steps that made names
	inherited []step   // steps that a killed call left unsynced
	syncs     int
	faults    []string
}

// watch is a decide function that lets every step happen.
func (c *syncChecker) watch(s step) fate {
	return fate{onSuccess: func() { c.follow(s) }}
}

func (c *syncChecker) follow(s step) {
	switch {
	case s.kind == syncs:
		c.synced(s.path)
	case s.action == prints:
		c.requireSynced(s.String(), nil)
		c.requireInheritedSynced(s)
	case s.action == renames && mustLast(s.target):
		if slices.Contains(c.written, s.path) {
			c.faults = append(c.faults, fmt.Sprintf("not synced: write %s\n    before: %v", s.path, s))
		}
		c.requireSynced(s.String(), func(earlier step) bool { return mayWait(earlier, s) })
		c.forget(s.path, renames, creates)
		c.unsynced = append(c.unsynced, s)
	case !mustLast(s.path), s.action == renames:
	case temporary.MatchString(s.path):
		if s.action == writes {
			c.written = append(c.written, s.path)
		}
	case s.action == removes && strings.Contains(s.path, "/tasks/events/"):
		// It has been told, beside whatever else goes on, and at worst is told again.
	case s.action == creates && strings.HasSuffix(s.path, "/handoffs/sequence"):
		// Until it is written, it is only a lock.
	case s.action == removes:
		c.forget(s.path, writes, creates, renames, makesFolder)
		c.requireSynced(s.String(), func(earlier step) bool { return earlier.action == makesFolder })
	case s.action == writes, s.action == makesFolder, s.action == creates:
		c.unsynced = append(c.unsynced, s)
	}
}

// mayWait reports whether a rename is safe while an earlier step is not yet synced.
func mayWait(earlier, rename step) bool {
	switch earlier.action {
	case makesFolder:
		return true
	case renames:
		// Files move as a group, or are stamped where they stand and then move on.
		folder := filepath.Dir(earlier.target)
		return inRuntime(folder) == inRuntime(filepath.Dir(rename.target)) || folder == filepath.Dir(rename.path)
	}
	return false
}

// inRuntime drops the worktree from a path, so that each queue's inbox/new is alike.
func inRuntime(path string) string {
	_, rest, _ := strings.Cut(path, "/.swarmforge")
	return rest
}

func (c *syncChecker) synced(path string) {
	c.syncs++
	c.written = slices.DeleteFunc(c.written, func(file string) bool { return file == path })
	covered := func(s step) bool {
		switch s.action {
		case writes:
			return s.path == path
		case renames:
			return filepath.Dir(s.target) == path
		case creates:
			// The file system must make a new file's name last along with its bytes.
			return s.path == path || filepath.Dir(s.path) == path
		}
		return filepath.Dir(s.path) == path
	}
	c.unsynced = slices.DeleteFunc(c.unsynced, covered)
	c.inherited = slices.DeleteFunc(c.inherited, covered)
}

// forget drops some of the steps that made a name, once that name is gone.
func (c *syncChecker) forget(path string, actions ...action) {
	c.unsynced = slices.DeleteFunc(c.unsynced, func(s step) bool {
		made := s.path
		if s.action == renames {
			made = s.target
		}
		return made == path && slices.Contains(actions, s.action)
	})
}

// requireSynced reports each unsynced step, once, unless it is excused.
func (c *syncChecker) requireSynced(before string, excused func(step) bool) {
	c.unsynced = slices.DeleteFunc(c.unsynced, func(s step) bool {
		if excused != nil && excused(s) {
			return false
		}
		c.faults = append(c.faults, fmt.Sprintf("not synced: %v\n    before: %s", s, before))
		return true
	})
}

func (c *syncChecker) requireInheritedSynced(printing step) {
	for _, s := range c.inherited {
		reported := s.action == renames && strings.Contains(printing.text, s.target) ||
			s.action == makesFolder && strings.Contains(printing.text, s.path+"\n")
		if reported {
			c.faults = append(c.faults, fmt.Sprintf("not synced: a killed call's %v\n    before: %v", s, printing))
		}
	}
}

func (c *syncChecker) report(s *swarm) {
	s.t.Helper()
	c.requireSynced("the end of the process", nil)
	if len(c.faults) > 0 {
		s.fatalf("%s", strings.ReplaceAll(strings.Join(c.faults, "\n"), s.root+"/", ""))
	}
}

// Rules 1 to 3.
func TestSyncOrder(t *testing.T) {
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			tr := sc.trial(newSwarm(t, memoryDir(t), sc.settings...))
			var checker syncChecker
			if p := tr.run(checker.watch); !p.ok() {
				tr.fatalf("it failed: %v", p)
			}
			checker.report(tr.swarm)
			if checker.syncs == 0 && !sc.storesNothing {
				t.Error("the tracer saw no sync")
			}
		})
	}
}

// Rule 4: a call is killed before each of its syncs in turn, and then repeated.
func TestSyncOrderAfterAKill(t *testing.T) {
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			tr := sc.trial(newSwarm(t, memoryDir(t), sc.settings...))
			for n := 1; !tr.delivers(); n++ { // the daemon reports nothing
				tr.reset()
				unsynced, killed := tr.killAtSync(n)
				if !killed {
					return
				}
				tr.doing = fmt.Sprint("repeated after a kill at sync ", n)
				checker := syncChecker{inherited: unsynced}
				tr.run(checker.watch)
				checker.report(tr.swarm)
			}
		})
	}
}

// killAtSync kills the call before its nth sync, and returns what it left unsynced.
func (tr *trial) killAtSync(n int) (unsynced []step, killed bool) {
	var checker syncChecker
	p := tr.run(func(s step) fate {
		if s.kind == syncs {
			n--
		}
		if n == 0 {
			return fate{kill: true}
		}
		return checker.watch(s)
	})
	return checker.unsynced, p.killed()
}
