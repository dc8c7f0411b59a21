package operator

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/applets/internal/process"
	"swarmbox/applets/internal/setup"
	"swarmbox/gitcli"
	"swarmbox/protocol/config"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
	"swarmbox/tmuxcli"
)

// Doctor is `swarmbox doctor`.
func Doctor(env *cli.Env) error {
	flags := env.Flags()
	fix := flags.Bool("fix", false, "")
	asJSON := flags.Bool("json", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	findings := examine(env)
	if *fix {
		findings = mend(env, findings)
	}
	var err error
	healthy := !slices.ContainsFunc(findings, func(f health.Finding) bool { return f.Level == health.Fault })
	if *asJSON {
		err = printFindingsJSON(env, healthy, findings)
	} else {
		err = printFindings(env, findings)
	}
	if err == nil && !healthy {
		return &cli.Failure{Code: 1}
	}
	return err
}

// mend makes the repairs, and then looks again: what it reports as left is what
// is there, not what it expected.
func mend(env *cli.Env, findings []health.Finding) (report []health.Finding) {
	refusals := map[string]string{}
	for _, f := range findings {
		if f.Mend == nil {
			continue
		}
		if err := f.Mend(); err != nil {
			refusals[f.Cause] = err.Error()
			continue
		}
		f.Level = health.Fixed
		report = append(report, f)
	}
	left := examine(env)
	for i, f := range left {
		if refusal, ok := refusals[f.Cause]; ok {
			left[i].Fix = ""
			left[i].Remedy = refusal
		}
	}
	return append(report, left...)
}

func printFindings(env *cli.Env, findings []health.Finding) error {
	room, _ := env.Size()
	painter := env.Painter(env.Stdout)
	colours := map[health.Level]cli.Colour{
		health.Sound: cli.Green, health.Note: cli.Yellow, health.Fault: cli.Red, health.Fixed: cli.Cyan,
	}
	const indent = "       "
	var lines []string
	for _, f := range findings {
		text := cli.Paragraph(indent, string(f.Kind)+": "+strings.TrimSuffix(f.Text(), "\n"), room)
		text[0] = painter.Paint(colours[f.Level], fmt.Sprintf("%-*s", len(indent), f.Level)) + text[0][len(indent):]
		lines = append(lines, text...)
		switch {
		case f.Level == health.Fixed:
			lines = append(lines, cli.Paragraph(indent+"done: ", f.Fix, room)...)
		case f.Fix != "":
			lines = append(lines, cli.Paragraph(indent+"--fix would ", f.Fix, room)...)
		case f.Remedy != "":
			lines = append(lines, cli.Paragraph(indent, f.Remedy, room)...)
		}
	}
	return env.PrintLines(lines)
}

func printFindingsJSON(env *cli.Env, healthy bool, findings []health.Finding) error {
	type row struct {
		Subject health.Kind `json:"subject"`
		Verdict string      `json:"verdict"`
		Detail  string      `json:"detail"`
		Fix     string      `json:"fix,omitempty"`
		Advice  string      `json:"advice,omitempty"`
	}
	var rows []row
	for _, f := range findings {
		rows = append(rows, row{Subject: f.Kind, Verdict: f.Level.String(), Detail: f.Text(),
			Fix: f.Fix, Advice: f.Remedy})
	}
	return env.PrintJSON(struct {
		Healthy  bool  `json:"healthy"`
		Findings []row `json:"findings"`
	}{healthy, rows})
}

// An examination gathers doctor's findings.
type examination struct {
	env      *cli.Env
	proj     *project.Project
	findings []health.Finding
}

func (e *examination) add(f health.Finding) { e.findings = append(e.findings, f) }

// group runs some checks, and says that all is well if they find nothing.
func (e *examination) group(subject health.Kind, well string, check func(subject health.Kind)) {
	before := len(e.findings)
	check(subject)
	if len(e.findings) == before {
		e.add(health.Finding{Kind: subject, Level: health.Sound, Cause: well})
	}
}

func examine(env *cli.Env) []health.Finding {
	e := &examination{env: env}
	e.checkTool("git", gitcli.Version, 2, 22, health.Fault, "Install git 2.22 or later.")
	e.checkTool("tmux", tmuxcli.Version, 3, 1, health.Note,
		"`swarmbox up` needs tmux 3.1 or later; headless agents need none.")
	var noProject error
	e.proj, noProject = env.Project("")
	root, noConfig := setup.FindRoot(env)
	if _, unprepared := errors.AsType[*cli.Failure](noProject); unprepared && noConfig == nil {
		e.add(health.Finding{Kind: "runtime files", Level: health.Note, Cause: "there are none yet",
			Remedy: "`swarmbox up` or `swarmbox prepare` writes them."})
	} else if noProject != nil {
		e.add(health.Finding{Kind: "project", Cause: noProject.Error()})
	}
	if noConfig == nil {
		check := func(subject health.Kind) { e.checkConfiguration(subject, root) }
		e.group("configuration", "swarmforge.conf and handoff.conf are sound", check)
	}
	if noProject == nil {
		e.group("worktrees", "all are there, and their links work", e.checkWorktrees)
		e.group("runtime files", "none is stale", e.checkRuntime)
		e.group("queues", "the helpers would refuse nothing", e.checkQueues)
	}
	return e.findings
}

func (e *examination) checkTool(name health.Kind, version func() (
	string, error), major, minor int, lacking health.Level, advice string) {
	text, err := version()
	var have [2]int
	// A development build's version may have no number at all.
	n, _ := fmt.Sscanf(strings.TrimPrefix(text, "next-"), "%d.%d", &have[0], &have[1])
	switch {
	case err != nil:
		e.add(health.Finding{Kind: name, Level: lacking, Cause: err.Error(), Remedy: advice})
	case n == 2 && slices.Compare(have[:], []int{major, minor}) < 0:
		e.add(health.Finding{Kind: name, Cause: text + " is too old", Remedy: advice})
	default:
		e.add(health.Finding{Kind: name, Level: health.Sound, Cause: text})
	}
}

func (e *examination) checkConfiguration(subject health.Kind, root string) {
	plan, err := setup.ReadConfiguration(root, "")
	if err != nil {
		e.add(health.Finding{Kind: subject, Cause: err.Error()})
		return
	}
	if e.proj == nil {
		return
	}
	same := func(a, b config.Role) bool { return a.Name == b.Name && a.Mode == b.Mode }
	if !slices.EqualFunc(plan.Roles, e.proj.Roles, same) {
		e.add(health.Finding{Kind: subject, Level: health.Note, Cause: "swarmforge.conf has changed since the launch",
			Remedy: "`swarmbox down` and `swarmbox up` apply it."})
		return
	}
	if e.proj.Lands() || plan.Parsed.Land != "" {
		published, _ := project.ReadConfig(project.RuntimeFile(root, project.SettingsFile))
		if !bytes.Equal(published, plan.Settings) {
			e.add(health.Finding{Kind: subject, Level: health.Note, Cause: "handoff.conf has changed since the launch",
				Remedy: "`swarmbox up` or `swarmbox prepare` applies it."})
		}
		return
	}
	for _, worktree := range e.proj.Worktrees() {
		file := filepath.Join(worktree, project.RuntimeDir, project.SettingsFile)
		published, _ := project.ReadConfig(file)
		if !bytes.Equal(published, plan.Settings) && project.Exists(filepath.Dir(file)) {
			e.add(health.Finding{Kind: subject, Cause: file + " is not what swarmforge/handoff.conf says",
				Fix:  "publish the settings there",
				Mend: func() error { return e.proj.PublishSettings(worktree, plan.Settings) }})
		}
	}
}

func (e *examination) checkWorktrees(subject health.Kind) {
	for _, worktree := range e.proj.Worktrees() {
		if !project.Exists(worktree) {
			e.add(health.Finding{Kind: subject, Cause: worktree + " is missing",
				Remedy: "Mount it or move it back. If it is gone for good, " +
					"`swarmbox up` makes it again from its branch."})
			continue
		}
		if err := e.proj.CheckLink(worktree); err != nil && e.proj.Relinkable(worktree) {
			e.add(health.Finding{Kind: subject,
				Cause: worktree + " is not linked to this project's repository, as after a move or a copy",
				Fix:   "link it", Mend: func() error { return e.proj.Relink(worktree) }})
		} else if err != nil {
			e.add(health.Finding{Kind: subject, Cause: err.Error()})
		}
		links := setup.Links{Root: e.proj.Root, Worktree: worktree}
		broken := links.Broken()
		if len(broken) > 0 && e.proj.Root != "" && !delivery.ServiceOf(e.proj, worktree).Remote {
			e.add(health.Finding{Kind: subject,
				Cause: fmt.Sprintf("links that lead nowhere for %s: %s", worktree, strings.Join(broken, ", ")),
				Fix:   "point them at this binary", Mend: func() error {
					_, err := links.Make()
					return err
				}})
		}
	}
}

func (e *examination) checkRuntime(subject health.Kind) {
	for _, role := range e.proj.Roles {
		if _, err := role.ReceiveMode(); err != nil {
			e.add(health.Finding{Kind: subject, Cause: err.Error()})
		}
	}
	for _, worktree := range e.proj.Worktrees() {
		if _, err := e.proj.Settings(worktree); err != nil {
			e.add(health.Finding{Kind: subject, Cause: err.Error()})
		}
	}
	if e.proj.Root == "" {
		return
	}
	if err := process.AwaitSocket(e.proj); err != nil {
		e.add(health.Finding{Kind: subject, Cause: err.Error()})
	}
	for _, path := range process.StaleFiles(e.proj) {
		e.add(health.Finding{Kind: subject, Cause: path + " was left by a process that is gone", Fix: "remove it",
			Mend: func() error { return os.Remove(path) }})
	}
}

// checkQueues takes from status's stalls those that lie in the queues, and adds
// what may cause them.
func (e *examination) checkQueues(subject health.Kind) {
	snapshot := health.Take(e.proj, e.env.Now())
	failures := 0
	for _, f := range snapshot.Stalls {
		switch {
		case f.Mend != nil:
			f.Kind, f.Remedy = subject, ""
			e.add(f)
		case f.Kind == health.DeliveryBlocked && project.Exists(f.Worktree):
			f.Kind, f.Remedy = subject, "Mend that; delivery then goes on by itself."
			e.add(f)
		case f.Kind.IsFailure():
			failures++
		}
	}
	if failures > 0 {
		e.add(health.Finding{Kind: subject, Level: health.Note, Cause: cli.Count(failures, "failure") + " to deal with",
			Remedy: "`swarmbox status` shows how to retry or cancel."})
	}
	for _, damage := range snapshot.Damaged {
		e.add(health.Finding{Kind: subject, Level: health.Note, Cause: "a waiting file is damaged: " + damage,
			Remedy: "ready_for_next.sh will move it to failed/."})
	}
	for _, worktree := range e.proj.Worktrees() {
		var space unix.Statfs_t
		if unix.Statfs(worktree, &space) == nil && space.Blocks > 0 && space.Bavail == 0 {
			e.add(health.Finding{Kind: subject, Cause: "the disk that holds " + worktree + " is full",
				Remedy: "Make room; delivery then goes on by itself."})
		}
	}
}
