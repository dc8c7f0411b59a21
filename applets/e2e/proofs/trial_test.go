package proofs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A trial is a scenario made ready, to be broken again and again.
type trial struct {
	*swarm
	scenario
	call  call
	saved string // a copy of the runtime folders
	draft []byte
	start ledger
}

func (sc scenario) trial(s *swarm) *trial {
	tr := &trial{swarm: s, scenario: sc, call: sc.prepare(s), saved: s.t.TempDir()}
	tr.start = s.clone()
	if sc.course != nil {
		s.tool("git", "config", "swarmbox.notify", `echo "$SWARMBOX_EVENT $SWARMBOX_TASK" >>'`+tr.newsFile()+`'`)
	}
	for _, role := range queueOwners {
		if exists(s.runtime(role)) {
			check(s.t, os.CopyFS(filepath.Join(tr.saved, role), os.DirFS(s.runtime(role))))
		}
	}
	if tr.sends() {
		tr.draft, _ = os.ReadFile(tr.call.args[1])
	}
	return tr
}

func (tr *trial) sends() bool { return tr.call.args[0] == "swarm_handoff.sh" }

func (tr *trial) delivers() bool { return tr.call.args[0] == "handoffd" }

func (tr *trial) reset() {
	tr.ledger = tr.start.clone()
	tr.promised = nil
	check(tr.t, os.RemoveAll(tr.newsFile()))
	for _, role := range queueOwners {
		check(tr.t, os.RemoveAll(tr.runtime(role)))
		if saved := filepath.Join(tr.saved, role); exists(saved) {
			check(tr.t, os.CopyFS(tr.runtime(role), os.DirFS(saved)))
		}
	}
	if tr.sends() {
		tr.write(tr.call.args[1], string(tr.draft))
	}
}

// run makes the call under the tracer. A daemon runs until the mail is out.
func (tr *trial) run(decide func(step) fate) *process {
	if !tr.delivers() {
		return tr.finish(tr.call.role, tr.swarm.start(tr.call, decide))
	}
	daemon := tr.daemon(decide)
	tr.await(daemon, func() bool { return tr.outboxesEmpty() && (tr.course == nil || tr.course.reached(tr.swarm)) })
	daemon.signal(syscall.SIGTERM)
	return tr.finish("", daemon)
}

// breakAt runs the call with a fate for the nth step that counts, and reports
// whether there was such a step.
func (tr *trial) breakAt(n int, counts func(step) bool, f fate) (p *process, broken bool) {
	var hit step
	seen, begun := 0, !tr.warm
	p = tr.run(func(s step) fate {
		begun = begun || isHandoff(s.path) || strings.Contains(s.path, "/handoffs/tasks/")
		if !begun || !counts(s) {
			return fate{}
		}
		seen++
		if seen != n {
			return fate{}
		}
		hit = s
		return f
	})
	tr.doing = fmt.Sprintf("after %v at step %d, %v, of %v", f, n, hit, p)
	broken = seen >= n
	// On a loaded machine, a traced daemon may not end within the time that it allows itself.
	hurried := p.says("stopped while waiting for the file system")
	if !broken && !p.ok() && !hurried || broken && f.kill != p.killed() {
		tr.fatalf("it did not end as the tracer meant it to")
	}
	return p, broken
}

// next makes the call that comes naturally after the broken one. Of two that
// would, it makes the more dangerous.
func (tr *trial) next(broken *process) {
	if tr.before != nil {
		tr.before(tr.swarm)
	}
	switch name := tr.call.args[0]; {
	case tr.course != nil:
		tr.repeatForTask()
	case tr.sends() && broken.ok() && broken.says("HANDOFF QUEUED"):
	case tr.sends():
		tr.send(tr.call)
	case tr.delivers():
		tr.drain() // so that the next daemon does not find the copies where they were put
	case name == "ready_for_next.sh":
		tr.must(done(tr.call.role), "NO_CURRENT_")
	default:
		tr.must(tr.call, "NO_CURRENT_", "Nothing was changed")
	}
	if tr.after != nil {
		tr.after(tr.swarm)
	}
}

// settle lets the swarm finish its work in the ordinary way, and audits it.
func (tr *trial) settle() {
	if tr.finally != nil {
		tr.finally(tr.swarm)
	}
	if tr.course != nil {
		tr.runCourse()
		return
	}
	if tr.sends() {
		tr.send(tr.note(tr.call.role, 50, tr.call.role)) // what a send leaves, the next one clears
	}
	if tr.delivers() || !tr.outboxesEmpty() {
		tr.deliver()
	}
	tr.drain()
	for _, role := range roles {
		if role == tr.call.role || tr.call.args[0] == "swarmbox" && takesBatches(role) {
			tr.must(ready(role)) // which clears what is left in an inbox
		}
	}
	tr.audit()
}
