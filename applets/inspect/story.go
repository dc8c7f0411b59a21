package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/gitcli"
	"swarmbox/protocol"
	"swarmbox/protocol/history"
	"swarmbox/protocol/project"
	"swarmbox/protocol/task"
)

// A story is all that is known of one task.
type story struct {
	taskFact
	Request string      `json:"request"`
	Steps   []stepFact  `json:"steps"`
	Check   *task.Check `json:"check,omitempty"`
	Diff    string      `json:"diff,omitempty"`    // a git command
	Logs    []string    `json:"logs,omitempty"`    // of headless work, the oldest first
	Earlier []*story    `json:"earlier,omitempty"` // the oldest first
	protocol.Usage
}

const stepTime = "Jan 2 15:04:05"

// A stepFact is one step of a task, with what led up to it.
type stepFact struct {
	task.Step
	TookMS int64    `json:"took_ms"` // since the step before
	Files  []string `json:"files,omitempty"`
}

// A detail is a line of a story's summary.
type detail struct {
	label, text string
	local       bool // it means nothing on another machine, so it stays out of a pull request
}

// details are the same on the page and in Markdown. Whatever else is learnt of a task
// as a whole is one more field of story, and one more line here.
func (st *story) details(now time.Time) []detail {
	all := []detail{
		{label: "Subject", text: st.Subject},
		{label: "Lines", text: st.size()},
		{label: "Marks", text: st.marks()},
		{label: "Branch", text: st.Branch},
		{label: "Commit", text: protocol.Short(st.Commit)},
		{label: "Time", text: cli.Age(timeTaken(st.status, now)) + ", with " + cli.Count(st.Returns, "return") +
			" and " + cli.Count(st.Runs, "run")},
		{label: "After", text: strings.Join(st.After, ", ")},
	}
	if check := st.Check; check != nil {
		all = append(all,
			detail{label: "Check", text: check.Command + ": " + cmp.Or(check.Failure, "passed")},
			detail{label: "With", text: strings.Join(check.With, ", ")},
			detail{label: "Check log", text: check.Log, local: true})
	}
	for _, log := range st.Logs {
		all = append(all, detail{label: "Log", text: log, local: true})
	}
	if st.InputTokens+st.OutputTokens > 0 {
		all = append(all, detail{label: "Tokens", text: fmt.Sprintf("%d in, %d out", st.InputTokens, st.OutputTokens)})
	}
	if st.CostUSD > 0 {
		all = append(all, detail{label: "Cost", text: fmt.Sprintf("$%.2f", st.CostUSD)})
	}
	return append(all, detail{label: "Diff", text: st.Diff})
}

func findTask(proj *project.Project, name string) (task.Status, error) {
	s, err := task.Find(proj, name)
	if err == nil && s == nil {
		err = cli.Failf("There is no task %s.%s", protocol.Quote(name), cli.NearestTask(proj, name))
	}
	if err != nil {
		return task.Status{}, err
	}
	return *s, nil
}

func showTask(env *cli.Env, proj *project.Project, name string, asJSON, markdown bool) error {
	s, err := findTask(proj, name)
	if err != nil {
		return err
	}
	facts, err := describe(env, proj, []task.Status{s})
	if err != nil {
		return err
	}
	st := readStory(env, proj, facts[0])
	switch {
	case asJSON:
		return env.PrintJSON(st)
	case markdown:
		return env.PrintLines(st.markdown(env.Now()))
	}
	columns, _ := env.Size()
	var lines []string
	// The latest run comes last, where a terminal shows it.
	for _, run := range st.Earlier {
		lines = append(append(lines, run.page(false, env.Now(), columns, env.Painter(env.Stdout))...), "")
	}
	return env.PrintLines(append(lines, st.page(true, env.Now(), columns, env.Painter(env.Stdout))...))
}

func readStory(env *cli.Env, proj *project.Project, f taskFact) *story {
	s := f.status
	st := &story{taskFact: f, Request: s.Request, Steps: []stepFact{}, Check: s.Check, Usage: f.bill.Usage,
		Logs: slices.DeleteFunc(f.bill.Logs, func(log string) bool { return !project.Exists(log) })}
	for _, run := range f.Earlier {
		st.Earlier = append(st.Earlier, readStory(env, proj, run))
	}
	repo := gitcli.Repo{Dir: proj.Root}
	var base, head string
	for i, step := range s.Steps {
		before := s.Steps[max(0, i-1)]
		fact := stepFact{Step: step, TookMS: max(0, step.At.Sub(before.At).Milliseconds())}
		if step.From != protocol.Operator && step.Commit != "" {
			from := cmp.Or(head, step.Base)
			if before.Action == protocol.Conflict {
				from = step.Base // the merge has brought other tasks' files
			}
			if from == "" {
				from = startOfWork(proj, before, step.Commit)
			}
			base = cmp.Or(step.Base, base, from)
			var err error
			if fact.Files, err = repo.Touched(from, step.Commit); err != nil {
				env.Warnf("the files of %s are not known: %v", protocol.Short(step.Commit), err)
			}
		}
		head = cmp.Or(step.Commit, head)
		st.Steps = append(st.Steps, fact)
	}
	switch landed := s.State == task.Finished && s.Last().Parked == task.Landing; {
	case landed && s.Commit != "":
		st.Diff = "git show " + protocol.Short(s.Commit)
	case !landed && base != "":
		st.Diff = "git diff " + protocol.Short(base) + " " + protocol.Short(head)
	}
	return st
}

// startOfWork is for a task without `land`, which has no base on record. It goes by
// dates, to the commit that the first role's branch had when that took the task up.
func startOfWork(proj *project.Project, given task.Step, commit string) string {
	began := given.At
	if hops, _, _ := history.Hops(proj, history.Query{Ref: given.ID}); len(hops) > 0 {
		began = cmp.Or(hops[0].Time(protocol.DequeuedAt), began)
	}
	// A commit of that very second counts as new only if it is the one that was handed on.
	repo := gitcli.Repo{Dir: proj.Root}
	if old, _ := repo.AsOf(commit, began.Add(-time.Second)); strings.HasPrefix(old, commit) {
		return commit
	}
	start, _ := repo.AsOf(commit+"^", began) // the caller reports a commit that git lacks
	return cmp.Or(start, commit)
}

func (f stepFact) heading() string {
	text := f.Summary()
	if f.Action == protocol.Back {
		text += " to " + strings.Join(f.To, ", ")
	}
	if f.Action != protocol.Start {
		text += ", after " + cli.Age(time.Duration(f.TookMS)*time.Millisecond)
	}
	return text
}

// files names as many as a person reads.
func (f stepFact) files(quote func(string) string) string {
	return strings.Join(protocol.Abridge(f.Files, 20, quote), ", ")
}

func (st *story) page(isLatest bool, now time.Time, room int, painter cli.Painter) []string {
	state := stateCell(st.status)
	name := painter.Paint(cli.Bold, protocol.Printable(st.Task))
	if !isLatest {
		name += ", earlier"
	}
	lines := []string{name + ": " + painter.Paint(state.Colour, state.Text)}
	stalls := health.TaskStalls([]task.Status{st.status})
	if where := whereOrWhy(st.status); isLatest && len(stalls) > 0 && st.status.Behind == "" {
		stalls[0].Brief = st.State == task.Held // the last step has all of it
		lines = append(lines, stallLines(stalls, now, room, painter)...)
	} else if where != "" {
		lines = append(lines, cli.Paragraph("  ", where, room)...)
	}
	if st.Request != "" {
		lines = append(append(lines, "", painter.Paint(cli.Bold, "Request")), indented("    ", st.Request)...)
	}
	lines = append(lines, "")
	for _, step := range st.Steps {
		at := painter.Paint(cli.Dim, step.At.Local().Format(stepTime))
		lines = append(append(lines, at+"  "+protocol.Printable(step.heading())), indented("    ", step.Note)...)
		if step.Left != nil {
			lines = append(lines, cli.Paragraph("  left uncommitted: ", strings.Join(step.Left, ", "), room)...)
		}
		if len(step.Files) > 0 {
			lines = append(lines, cli.Paragraph("  changed: ", step.files(protocol.Printable), room)...)
		}
	}
	lines = append(lines, "")
	for _, d := range st.details(now) {
		if d.text != "" {
			lines = append(lines, fmt.Sprintf("%-11s%s", d.label+":", protocol.Printable(d.text)))
		}
	}
	return lines
}

// indented keeps the spacing of a user's text, which may be code.
func indented(indent, text string) (lines []string) {
	for line := range strings.Lines(protocol.PrintableLines(strings.ReplaceAll(text, "\t", "    "))) {
		lines = append(lines, strings.TrimRight(indent+line, " \n"))
	}
	return lines
}

// markdown writes a pull request's body. All that a person or an agent wrote is set as
// code, where it cannot become markup, mention anyone or close an issue. What a program printed may
// hold a secret, so the cause of a failure and the notes of the check stay out.
func (st *story) markdown(now time.Time) []string {
	lines := []string{fmt.Sprintf("## %s: %s", codeSpan(st.Task), st.State)}
	lines = append(lines, "")
	for _, d := range st.details(now) {
		if d.text != "" && !d.local {
			lines = append(lines, "- "+d.label+": "+codeSpan(d.text))
		}
	}
	if st.Request != "" {
		lines = append(append(lines, "", "### Request"), codeBlock(st.Request)...)
	}
	lines = append(lines, "", "### Steps")
	for i, step := range st.Steps {
		lines = append(lines, "", fmt.Sprintf("**%d.** %s", i+1, escapePunctuation(step.heading())))
		if slices.Contains(spoken, step.Action) {
			lines = append(lines, codeBlock(step.Note)...)
		}
		if len(step.Files) > 0 {
			lines = append(lines, "", "Changed: "+step.files(codeSpan))
		}
	}
	for _, run := range slices.Backward(st.Earlier) {
		lines = append(append(lines, "", "---", "", "Earlier:", ""), run.markdown(now)...)
	}
	return lines
}

// spoken are the steps whose notes are a person's or an agent's own words.
var spoken = []protocol.Action{protocol.Pass, protocol.Back, protocol.Ask, protocol.Answer, protocol.Remark}

// fence returns more backticks in a row than a text has.
func fence(least, text string) string {
	for strings.Contains(text, least) {
		least += least
	}
	return least
}

func codeSpan(text string) string {
	text = protocol.Printable(text)
	ticks := fence("`", text)
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func codeBlock(text string) []string {
	if text == "" {
		return nil
	}
	ticks := fence("```", text)
	return slices.Concat([]string{"", ticks + "text"}, indented("", text), []string{ticks})
}

// escapePunctuation is for our own sentences, which hold the names of roles.
func escapePunctuation(text string) string {
	var escaped strings.Builder
	for _, r := range protocol.Printable(text) {
		if strings.ContainsRune("\\`*_[]<>&~#@$!|:", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
