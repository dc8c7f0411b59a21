package operator

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/launcher"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/queue"
	"swarmbox/tmuxcli"
)

// An examination gathers doctor's findings.
type examination struct {
	env      *cli.Env
	project  *queue.Project
	findings []finding
}

func (e *examination) add(f finding) { e.findings = append(e.findings, f) }

// group runs some checks, and says that all is well if they find nothing.
func (e *examination) group(subject, well string, check func(subject string)) {
	before := len(e.findings)
	if check(subject); len(e.findings) == before {
		e.add(finding{Subject: subject, Verdict: sound, Detail: well})
	}
}

func examine(env *cli.Env) []finding {
	e := &examination{env: env}
	e.checkTool("git", gitcli.Version, 2, 22, fault, "Install git 2.22 or later.")
	e.checkTool("tmux", tmuxcli.Version, 3, 1, noted, "`swarmbox up` needs tmux 3.1 or later; headless agents need none.")
	var noProject error
	e.project, noProject = env.Project("")
	root, noConfig := launcher.FindRoot(env)
	if _, unprepared := errors.AsType[*cli.Failure](noProject); unprepared && noConfig == nil {
		e.add(finding{Subject: "runtime files", Verdict: noted, Detail: "there are none yet", Advice: "`swarmbox up` or `swarmbox prepare` writes them."})
	} else if noProject != nil {
		e.add(finding{Subject: "project", Verdict: fault, Detail: noProject.Error()})
	}
	if noConfig == nil {
		e.group("configuration", "swarmforge.conf and handoff.conf are sound", func(subject string) { e.checkConfiguration(subject, root) })
	}
	if noProject == nil {
		e.group("worktrees", "all are there, and their links work", e.checkWorktrees)
		e.group("runtime files", "none is stale", e.checkRuntime)
		e.group("queues", "the helpers would refuse nothing", e.checkQueues)
	}
	return e.findings
}

func (e *examination) checkTool(name string, version func() (string, error), major, minor int, lacking verdict, advice string) {
	text, err := version()
	var have [2]int
	// A development build's version may have no number at all.
	n, _ := fmt.Sscanf(strings.TrimPrefix(text, "next-"), "%d.%d", &have[0], &have[1])
	switch {
	case err != nil:
		e.add(finding{Subject: name, Verdict: lacking, Detail: err.Error(), Advice: advice})
	case n == 2 && slices.Compare(have[:], []int{major, minor}) < 0:
		e.add(finding{Subject: name, Verdict: fault, Detail: text + " is too old", Advice: advice})
	default:
		e.add(finding{Subject: name, Verdict: sound, Detail: text})
	}
}

func (e *examination) checkConfiguration(subject, root string) {
	plan, err := launcher.ReadConfiguration(root, "")
	if err != nil {
		e.add(finding{Subject: subject, Verdict: fault, Detail: err.Error()})
		return
	} else if e.project == nil {
		return
	}
	if !slices.EqualFunc(plan.Roles, e.project.Roles, func(a, b protocol.Role) bool { return a.Name == b.Name && a.Mode == b.Mode }) {
		e.add(finding{Subject: subject, Verdict: noted, Detail: "swarmforge.conf has changed since the launch", Advice: "`swarmbox down` and `swarmbox up` apply it."})
		return
	}
	for _, worktree := range e.project.Worktrees() {
		file := filepath.Join(worktree, queue.RuntimeDir, queue.SettingsFile)
		if published, _ := queue.ReadConfig(file); !bytes.Equal(published, plan.Settings) && queue.Exists(filepath.Dir(file)) {
			e.add(finding{Subject: subject, Verdict: fault, Detail: file + " is not what swarmforge/handoff.conf says", Fix: "publish the settings there",
				mend: func() error { return e.project.PublishSettings(worktree, plan.Settings) }})
		}
	}
}

func (e *examination) checkWorktrees(subject string) {
	for _, worktree := range e.project.Worktrees() {
		if !queue.Exists(worktree) {
			e.add(finding{Subject: subject, Verdict: fault, Detail: worktree + " is missing",
				Advice: "Mount it or move it back. If it is gone for good, `swarmbox up` makes it again from its branch."})
			continue
		}
		if err := e.project.CheckLink(worktree); err != nil && e.project.Relinkable(worktree) {
			e.add(finding{Subject: subject, Verdict: fault, Detail: worktree + " is not linked to this project's repository, as after a move or a copy",
				Fix: "link it", mend: func() error { return e.project.Relink(worktree) }})
		} else if err != nil {
			e.add(finding{Subject: subject, Verdict: fault, Detail: err.Error()})
		}
		if broken := launcher.BrokenLinks(worktree); len(broken) > 0 && e.project.Root != "" && !e.project.ServiceOf(worktree).Remote {
			e.add(finding{Subject: subject, Verdict: fault, Detail: fmt.Sprintf("links that lead nowhere in %s: %s", worktree, strings.Join(broken, ", ")),
				Fix: "point them at this binary", mend: func() error { return launcher.LinkHelpers(worktree) }})
		}
	}
}

func (e *examination) checkRuntime(subject string) {
	for _, role := range e.project.Roles {
		if _, err := role.ReceiveMode(); err != nil {
			e.add(finding{Subject: subject, Verdict: fault, Detail: err.Error()})
		}
	}
	for _, worktree := range e.project.Worktrees() {
		if _, err := e.project.Settings(worktree); err != nil {
			e.add(finding{Subject: subject, Verdict: fault, Detail: err.Error()})
		}
	}
	if e.project.Root == "" {
		return
	}
	for _, path := range e.project.StaleFiles() {
		e.add(finding{Subject: subject, Verdict: fault, Detail: path + " was left by a process that is gone", Fix: "remove it",
			mend: func() error { return os.Remove(path) }})
	}
}

func (e *examination) checkQueues(subject string) {
	for _, worktree := range e.project.Worktrees() {
		q, err := e.project.Open(worktree)
		if err == nil {
			err = e.checkQueue(subject, q)
			q.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			e.add(finding{Subject: subject, Verdict: fault, Detail: err.Error(), Advice: "Make it a folder that you and the agents can write to."})
		}
	}
	// Whether the agent has stopped for good takes a look at its pane.
	o := takeOverview(e.project, e.env.Now())
	for _, r := range o.Roles {
		if slices.ContainsFunc(o.Stalls, func(s stall) bool { return s.Kind == notCompleted && s.Role == r.Role }) {
			e.add(finding{Subject: subject, Verdict: fault, Detail: r.Role + " forwarded " + r.work.Name() + " and has not completed it", Fix: "complete it",
				mend: e.underLock(r.role.Path, func(in *queue.Inbox) error { return in.CompleteForwarded(r.Role, e.env.Now()) })})
		}
	}
}

func (e *examination) checkQueue(subject string, q *queue.Queue) error {
	state, err := q.Inspect()
	untangle := e.underLock(q.Worktree(), func(in *queue.Inbox) error { return in.Untangle(e.project.Roles) })
	for _, t := range q.Tangles(state, e.project.Roles) {
		e.add(finding{Subject: subject, Verdict: fault, Detail: strings.TrimPrefix(t.Role+": ", ": ") + t.Problem, Fix: t.Repair, mend: untangle})
	}
	for _, damage := range state.Damaged {
		e.add(finding{Subject: subject, Verdict: noted, Detail: "a waiting file is damaged: " + damage.Error(), Advice: "ready_for_next.sh will move it to failed/."})
	}
	if n := len(state.Failed) + len(state.GaveUp); n > 0 {
		e.add(finding{Subject: subject, Verdict: noted, Detail: cli.Count(n, "failure") + " in " + q.Worktree(), Advice: "`swarmbox status` shows how to retry or cancel."})
	}
	var space unix.Statfs_t
	if unix.Statfs(q.Worktree(), &space) == nil && space.Blocks > 0 && space.Bavail == 0 {
		e.add(finding{Subject: subject, Verdict: fault, Detail: "the disk that holds " + q.Worktree() + " is full", Advice: "Make room; delivery then goes on by itself."})
	}
	if service := e.project.Service(q); service.Alive && service.Blocked != "" {
		e.add(finding{Subject: subject, Verdict: fault, Detail: "mail cannot leave " + q.Worktree() + ": " + service.Blocked, Advice: "Mend that; delivery then goes on by itself."})
	}
	return err
}

func (e *examination) underLock(worktree string, repair func(*queue.Inbox) error) func() error {
	return func() error {
		q, err := e.project.Open(worktree)
		if err != nil {
			return err
		}
		defer q.Close()
		return locked(e.project, q, repair)
	}
}
