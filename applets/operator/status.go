// Package operator holds the commands with which a person sees and steers a
// swarm. All work with the daemon down, and those that report change nothing.
package operator

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/health"
	"swarmbox/applets/internal/pane"
)

// Status is `swarmbox status`.
func Status(env *cli.Env) error {
	flags := env.Flags()
	asJSON, watch := flags.Bool("json", false, ""), flags.Bool("watch", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	show := func(print func([]string) error) (healthy bool, err error) {
		proj, err := env.Project("")
		if err != nil {
			return false, err
		}
		o := health.Take(proj, env.Now())
		if *asJSON {
			return o.Healthy, env.PrintJSON(o)
		}
		columns, _ := env.Size()
		return o.Healthy, print(statusLines(o, env.Now(), columns, env.Painter(env.Stdout)))
	}
	if *watch {
		return watchStatus(env, !*asJSON && cli.IsTerminal(env.Stdout), show)
	}
	healthy, err := show(func(lines []string) error { return env.PrintLines(lines) })
	if err == nil && !healthy {
		return &cli.Failure{Code: 1}
	}
	return err
}

// watchStatus repaints a terminal, and gives anything else one report after another.
func watchStatus(env *cli.Env, repaint bool, show func(func([]string) error) (bool, error)) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	print := func(lines []string) error { return env.PrintLines(append(lines, "")) }
	if repaint {
		// The alternate screen, without a cursor or wrapping: a long line must not scroll it.
		fmt.Fprint(env.Stdout, "\x1b[?1049h\x1b[?25l\x1b[?7l")
		defer fmt.Fprint(env.Stdout, "\x1b[?7h\x1b[?25h\x1b[?1049l")
		print = func(lines []string) error {
			if _, rows := env.Size(); rows > 1 && len(lines) > rows {
				lines = append(lines[:rows-1], "… `swarmbox status` shows the rest")
			}
			_, err := fmt.Fprint(env.Stdout, "\x1b[H\x1b[K", strings.Join(lines, "\r\n\x1b[K"), "\x1b[J")
			return err
		}
	}
	for tick := time.NewTicker(time.Second); ; {
		if _, err := show(print); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}

func statusLines(o *health.Snapshot, now time.Time, room int, painter cli.Painter) []string {
	t := cli.Table{Columns: []cli.Column{{Title: "ROLE", Least: 8}, {Title: "AGENT"}, {Title: "WAITING", Right: true},
		{Title: "CURRENT", Least: 10}, {Title: "AGE", Right: true}, {Title: "DONE", Right: true}, {Title: "FAILED", Right: true}}}
	var notes []string
	for _, r := range o.Roles {
		t.Add(roleRow(r, now)...)
		if r.Wake.Hold != "" {
			notes = append(notes, fmt.Sprintf("%s: wake-up held for %s: %s", r.Role, cli.Age(now.Sub(r.Wake.Since)), r.Wake.Hold))
		} else if r.Wake.Tries > 1 && !r.Wake.Stuck {
			notes = append(notes, fmt.Sprintf("%s: woken %d times in %s, with no answer yet", r.Role, r.Wake.Tries, cli.Age(now.Sub(r.Wake.Since))))
		}
	}
	lines := append(t.Lines(room, painter), "")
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
	} else if len(notes) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, painter.Paint(cli.Red, cli.Count(len(o.Stalls), "stall")+":"))
	return append(lines, stallLines(o.Stalls, now, room, painter)...)
}

func stallLines(stalls []health.Finding, now time.Time, room int, painter cli.Painter) (lines []string) {
	for _, f := range stalls {
		lines = append(lines, f.Lines(now, room, painter)...)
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
	current, age, done := cli.Cell{Text: "-", Colour: cli.Dim}, cli.Cell{Text: "-", Colour: cli.Dim}, countCell(r.Done, cli.Plain)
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
	case pane.Typing, pane.Scrolled, pane.Starting, pane.Unknown:
		return cli.Yellow
	}
	return cli.Plain
}
