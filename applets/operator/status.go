package operator

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/pane"
	"swarmbox/protocol"
)

// Status is `swarmbox status`.
func Status(env *cli.Env) error {
	flags := env.Flags()
	asJSON, watch := flags.Bool("json", false, ""), flags.Bool("watch", false, "")
	if err := flags.None(); err != nil {
		return err
	}
	show := func(print func([]string) error) (healthy bool, err error) {
		project, err := env.Project("")
		if err != nil {
			return false, err
		}
		o := takeOverview(project, env.Now())
		if *asJSON {
			return o.Healthy, env.PrintJSON(o)
		}
		columns, _ := env.Size()
		return o.Healthy, print(o.lines(columns, env.Painter(env.Stdout)))
	}
	if *watch {
		return watchStatus(env, !*asJSON && cli.IsTerminal(env.Stdout), show)
	}
	healthy, err := show(func(lines []string) error { return printLines(env, lines) })
	if err == nil && !healthy {
		return &cli.Failure{Code: 1}
	}
	return err
}

// watchStatus repaints a terminal, and gives anything else one report after another.
func watchStatus(env *cli.Env, repaint bool, show func(func([]string) error) (bool, error)) error {
	ctx, stop := cli.UntilStopped()
	defer stop()
	print := func(lines []string) error { return printLines(env, append(lines, "")) }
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

func (o *overview) lines(room int, painter cli.Painter) []string {
	t := table{columns: []column{{title: "ROLE", least: 8}, {title: "AGENT"}, {title: "WAITING", right: true},
		{title: "CURRENT", least: 10}, {title: "AGE", right: true}, {title: "DONE", right: true}, {title: "FAILED", right: true}}}
	var notes []string
	for _, r := range o.Roles {
		t.add(o.row(r)...)
		if r.Wake.Hold != "" {
			notes = append(notes, fmt.Sprintf("%s: wake-up held for %s: %s", r.Role, o.age(r.Wake.Since), r.Wake.Hold))
		} else if r.Wake.Tries > 1 && !r.Wake.Stuck {
			notes = append(notes, fmt.Sprintf("%s: woken %d times in %s, with no answer yet", r.Role, r.Wake.Tries, o.age(r.Wake.Since)))
		}
	}
	lines := append(t.lines(room, painter), "")
	for _, d := range o.Daemons {
		notes = append(notes, fmt.Sprintf("%s is running: pid %d on %s, version %s", d.Name, d.PID, d.Host, d.Version))
	}
	for _, damage := range o.Damaged {
		notes = append(notes, "skipped a damaged file: "+damage)
	}
	for _, note := range notes {
		lines = append(lines, paragraph("", note, room)...)
	}
	if o.Healthy {
		return append(lines, painter.Paint(cli.Green, "Nothing is stuck."))
	} else if len(notes) > 0 {
		lines = append(lines, "")
	}
	lines = append(lines, painter.Paint(cli.Red, cli.Count(len(o.Stalls), "stall")+":"))
	for _, s := range o.Stalls {
		lines = append(lines, s.lines(o.now, room, painter)...)
	}
	return lines
}

func (o *overview) row(r *roleFact) []cell {
	number := func(n int, colour cli.Colour) cell {
		if n == 0 {
			colour = cli.Dim
		}
		return cell{text: strconv.Itoa(n), colour: colour}
	}
	current, age, done := cell{text: "-", colour: cli.Dim}, cell{text: "-", colour: cli.Dim}, number(r.Done, cli.Plain)
	if r.Current != nil {
		current, age = plain(r.Current.Title), plain(o.age(r.Current.Since))
	}
	if r.DoneAtLeast {
		done.text += "+"
	}
	return []cell{{text: r.Role, colour: cli.Bold}, {text: string(r.Agent), colour: stateColour(r.Agent)},
		number(r.Waiting, cli.Yellow), current, age, done, number(r.Failed, cli.Red)}
}

func stateColour(state pane.State) cli.Colour {
	switch state {
	case pane.Busy, headless:
		return cli.Green
	case pane.Dead, pane.Missing, pane.Dialog, pane.Shell:
		return cli.Red
	case pane.Typing, pane.Scrolled, pane.Starting, pane.Unknown:
		return cli.Yellow
	}
	return cli.Plain
}

func (s stall) lines(now time.Time, room int, painter cli.Painter) []string {
	text := s.Cause
	if s.Role != "" {
		text = s.Role + ": " + text
	}
	if !s.Since.IsZero() {
		text += " (" + cli.Age(now.Sub(s.Since)) + ")"
	}
	// The command is never wrapped, so that it can be copied.
	return append(paragraph("! ", text, room), "    "+painter.Paint(cli.Cyan, protocol.Printable(s.Remedy)))
}
