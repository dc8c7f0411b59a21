// Package inspect holds the commands that show a swarm: status, tasks, log, trace and wait.
// They change nothing, and work with the daemon down.
package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/applets/internal/pane"
	"swarmbox/protocol/project"
)

// Status is `swarmbox status`.
func Status(env *cli.Env) error {
	flags := env.Flags()
	asJSON := flags.Bool("json", false, "")
	watch := flags.Bool("watch", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	report := func(_ *project.Project, o *health.Snapshot) error {
		if *asJSON {
			return env.PrintJSON(o)
		}
		columns, _ := env.Size()
		lines := statusLines(o, env.Now(), columns, env.Painter(env.Stdout))
		if *watch {
			lines = append(lines, "")
		}
		return env.PrintLines(lines)
	}
	// A terminal is repainted, and anything else is given one report after another.
	if *watch && !*asJSON && cli.IsTerminal(env.Stdout) {
		sc := &screen{env: env}
		sc.open()
		defer sc.close()
		report = sc.paint
	}
	show := func() (healthy bool, err error) {
		proj, err := env.Project("")
		if err != nil {
			return false, err
		}
		o := health.Take(proj, env.Now())
		for _, r := range o.Roles {
			if r.Current != nil {
				r.Latest = latestLine(proj, r)
			}
		}
		return o.Healthy, report(proj, o)
	}
	if *watch {
		return everySecond(func() (bool, error) {
			_, err := show()
			return false, err
		})
	}
	healthy, err := show()
	if err == nil && !healthy {
		return &cli.Failure{Code: 1}
	}
	return err
}

// everySecond calls show until that is done or fails, or the person stops it.
func everySecond(show func() (isDone bool, err error)) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	for tick := time.NewTicker(time.Second); ; {
		if isDone, err := show(); isDone || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}

// roleLines draws the roles, and below them what each worker last printed.
func roleLines(o *health.Snapshot, now time.Time, room int, painter cli.Painter) []string {
	t := &cli.Table{Columns: []cli.Column{
		{Title: "ROLE", Least: 8}, {Title: "AGENT"}, {Title: "WAITING", Right: true}, {Title: "CURRENT", Least: 10},
		{Title: "AGE", Right: true}, {Title: "DONE", Right: true}, {Title: "FAILED", Right: true},
	}}
	latest := &cli.Table{Columns: []cli.Column{
		{Title: "WORKER", Least: 8}, {Title: "AGO", Right: true}, {Title: "LATEST LINE", Least: 20},
	}}
	for _, r := range o.Roles {
		t.Add(roleRow(r, now)...)
		if line := r.Latest; line != nil {
			latest.Add(cli.Cell{Text: r.Role}, cli.Cell{Text: cli.Age(now.Sub(line.At))}, cli.Cell{Text: line.Text})
		}
	}
	if latest.Rows == nil {
		return t.Lines(room, painter)
	}
	return slices.Concat(t.Lines(room, painter), []string{""}, latest.Lines(room, painter))
}

func statusLines(o *health.Snapshot, now time.Time, room int, painter cli.Painter) []string {
	var notes []string
	for _, r := range o.Roles {
		if note := r.OutageNote(now); note != "" {
			notes = append(notes, note)
		}
		if r.Wake.Hold != "" {
			notes = append(notes, fmt.Sprintf("%s: wake-up held for %s: %s",
				r.Role, cli.Age(now.Sub(r.Wake.Since)), r.Wake.Hold))
		} else if r.Wake.Tries > 1 && !r.Wake.Stuck {
			notes = append(notes, fmt.Sprintf("%s: woken %d times in %s, with no answer yet",
				r.Role, r.Wake.Tries, cli.Age(now.Sub(r.Wake.Since))))
		}
	}
	lines := append(roleLines(o, now, room, painter), "")
	for _, d := range o.Daemons {
		notes = append(notes, fmt.Sprintf("%s is running: pid %d on %s, version %s", d.Name, d.PID, d.Host, d.Version))
	}
	for _, damage := range o.Damaged {
		notes = append(notes, "skipped a damaged file: "+damage)
	}
	for _, note := range notes {
		lines = append(lines, cli.Paragraph("", note, room)...)
	}
	if o.Healthy {
		return append(lines, painter.Paint(cli.Green, "Nothing is stuck."))
	}
	if len(notes) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, painter.Paint(cli.Red, cli.Count(len(o.Stalls), "stall")+":"))
	for i, f := range o.Stalls {
		o.Stalls[i].Brief = f.Kind == health.TaskHeld // `tasks TASK` has all of it
	}
	return append(lines, stallLines(o.Stalls, now, room, painter)...)
}

// stallLines spells out only the first failures, since one cause can fail a whole backlog.
func stallLines(stalls []health.Finding, now time.Time, room int, painter cli.Painter) (lines []string) {
	const most = 10
	failures := 0
	for _, f := range stalls {
		if f.Kind.IsFailure() {
			failures++
		}
		if failures <= most || !f.Kind.IsFailure() {
			lines = append(lines, f.Lines(now, room, painter)...)
		}
	}
	if failures > most {
		rest := health.Finding{Cause: "and " + cli.Count(failures-most, "more failure"), Remedy: "swarmbox retry --all"}
		lines = append(lines, rest.Lines(now, room, painter)...)
	}
	return lines
}

func countCell(n int, colour cli.Colour) cli.Cell {
	if n == 0 {
		colour = cli.Dim
	}
	return cli.Cell{Text: strconv.Itoa(n), Colour: colour}
}

func roleRow(r *health.Role, now time.Time) []cli.Cell {
	current := cli.Cell{Text: "-", Colour: cli.Dim}
	age := current
	done := countCell(r.Done, cli.Plain)
	if r.Current != nil {
		current, age = cli.Cell{Text: r.Current.Title}, cli.Cell{Text: cli.Age(now.Sub(r.Current.Since))}
	}
	if r.DoneAtLeast {
		done.Text += "+"
	}
	return []cli.Cell{{Text: r.Role, Colour: cli.Bold}, {Text: string(r.Agent), Colour: stateColour(r.Agent)},
		countCell(r.Waiting, cli.Yellow), current, age, done, countCell(r.Failed, cli.Red)}
}

func stateColour(state pane.State) cli.Colour {
	switch state {
	case pane.Busy, health.Headless:
		return cli.Green
	case pane.Dead, pane.Missing, pane.Dialog, pane.Shell:
		return cli.Red
	case pane.Typing, pane.Scrolled, pane.Starting, pane.Unknown, health.Paused:
		return cli.Yellow
	}
	return cli.Plain
}
