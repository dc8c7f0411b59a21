package wake

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"swarmbox/applets/internal/clients"
	"swarmbox/protocol"
)

// A State is what a pane's agent is doing. Only an Idle one is typed into.
type State string

const (
	NoTmux   State = "no-tmux"
	Missing  State = "missing"
	Dead     State = "dead"
	Starting State = "starting"
	Idle     State = "idle"
	Busy     State = "busy"
	Dialog   State = "dialog"
	Typing   State = "typing"
	Scrolled State = "scrolled"
	Shell    State = "shell"
	Unknown  State = "unknown"
)

// A verdict is a state, and for Idle how to go about typing.
type verdict struct {
	state  State
	detail string

	entry  entry
	still  time.Duration // how long the screen must have stood still
	settle time.Duration // between the text's appearing and Enter
	erase  string        // the key that deletes backwards
	mixed  bool          // Typing: the wake-up text ends at the cursor, in somebody's draft
}

// An entry is a way to get the text submitted.
type entry int

const (
	paste entry = iota // paste it, see it in the prompt, press Enter
	enter              // it is in the prompt already
	line               // a process waits in read(2): send the whole line
	probe              // one may be polling: offer the text, and Enter if it is taken
)

const (
	// A known client says when it is busy, except for a moment as it starts or
	// turns from one thing to the next. Other programs only show it by printing.
	clientStill   = 500 * time.Millisecond
	strangerStill = 2 * time.Second
	// A client that loads polls too, so what bears a client's name is left
	// alone for longer than loading takes.
	loadingStill = 15 * time.Second

	strangerSettle = 60 * time.Millisecond

	notStarted = "still starting"
	working    = "working"
	halfTyped  = "somebody's text is in the prompt"
	unfamiliar = "no prompt that swarmbox knows is on the screen"
)

func held(state State, detail string) verdict { return verdict{state: state, detail: detail} }

// judge decides whether a pane may be typed into.
func judge(s sight) verdict {
	switch {
	case s.absent == NoTmux:
		return held(NoTmux, "tmux is not running, or does not answer")
	case s.absent == Missing:
		return held(Missing, "its tmux session is gone")
	case s.Dead:
		return held(Dead, "the agent has exited")
	case s.InMode:
		return held(Scrolled, "the pane is scrolled back (q returns)")
	case s.InputOff:
		return held(Unknown, "the pane's input is turned off")
	case s.terminal.err != nil:
		return held(Unknown, "cannot inspect its terminal: "+s.terminal.err.Error())
	case s.terminal.atShell():
		return held(Shell, "a shell is in front, not the agent")
	case s.terminal.lineMode:
		return judgeLineMode(s)
	}
	return judgeScreen(s)
}

// judgeLineMode judges a terminal on which the kernel collects the lines: a
// script, or a client that has not taken it over yet.
func judgeLineMode(s sight) verdict {
	t, client := s.terminal, s.runsClient()
	if t.unread || t.reader == noReader {
		if client {
			return held(Starting, notStarted)
		}
		return held(Busy, errNotReading.Error())
	}
	left, _ := s.screen.rows[s.screen.y].split(s.screen.x)
	v := verdict{state: Idle, detail: "reading lines", entry: line}
	switch empty := s.screen.x == 0 || isPromptSign(left.String()); {
	case t.reader == mayRead && (!empty || !t.echo) && client:
		return held(Starting, notStarted)
	case !t.echo:
		return held(Dialog, "waiting for hidden input, such as a password")
	case s.screen.asks():
		return held(Dialog, "waiting at a question")
	case !empty:
		return held(Typing, "the line is not empty")
	case t.reader == mayRead:
		if v.entry = probe; client {
			v.still = loadingStill
		}
	}
	return v
}

// judgeScreen judges a program that takes keys one by one.
func judgeScreen(s sight) verdict {
	// The agent's name may be a wrapper's, or wrong, so every look is tried. Two
	// clients may draw the same prompt, and then either can hold the wake-up.
	var found verdict
	named := false
	for _, c := range clients.All() {
		named = named || s.names(c.Name) && c.Look.Signs != ""
		p, ok := findPrompt(s.screen, c.Look)
		if !ok {
			continue
		}
		v := judgePrompt(s, p, c.Look)
		if s.names(c.Name) {
			return v
		}
		if found.state == "" || found.state == Idle && v.state != Idle {
			found = v
		}
	}
	if found.state != "" {
		return found
	}
	return judgeStranger(s, named)
}

func judgePrompt(s sight, p prompt, look clients.Look) verdict {
	above, below := s.screen.rows[:p.top], s.screen.rows[p.bottom+1:]
	title, _ := utf8.DecodeRuneInString(s.Title)
	switch {
	case shows(below, look.Footer...), shows(lastRows(above, 5), look.Status...),
		spins(above, look.Spinner), strings.ContainsRune(look.Title, title):
		return held(Busy, working)
	case look.Scrolled != "" && shows(lastRows(above, 4), look.Scrolled):
		return held(Scrolled, "the conversation is scrolled back")
	case look.ShellMode != "" && shows(below, look.ShellMode):
		return held(Typing, "the prompt is in shell mode")
	case offersChoice(below):
		return held(Dialog, "waiting at "+string(clients.Question))
	}
	return judgeDraft(p, verdict{still: clientStill, settle: look.Settle, erase: look.Erase})
}

// spins says that the last thing above the prompt's frame is a spinner.
func spins(above []row, spinner string) bool {
	for y := len(above) - 2; y >= 0; y-- {
		if r := above[y]; len(r) > 0 && r.indent() == 0 {
			return r.startsWithAny(spinner) && strings.Contains(r.String(), "…")
		}
	}
	return false
}

// judgeDraft completes the verdict on a prompt that takes input.
func judgeDraft(p prompt, v verdict) verdict {
	v.state, v.detail = Idle, "at an empty prompt"
	switch ours, draft := squeeze(protocol.WakeText), p.before+p.after; {
	case draft != "" && strings.ReplaceAll(draft, ours, "") == "": // twice, if a client hung
		v.entry, v.detail = enter, "a wake-up is in the prompt"
	case !p.empty:
		v.state, v.detail, v.mixed = Typing, halfTyped, strings.HasSuffix(p.before, ours)
	}
	return v
}

// judgeStranger judges a screen without a prompt from the clients table.
func judgeStranger(s sight, knownClient bool) verdict {
	p, ok := findBarePrompt(s.screen)
	if s.terminal.relayed() {
		// The program is out of sight, on a terminal of its own. A lone sign could
		// be a shell's, and an empty line a client's that is still loading.
		p, ok = findBareLine(s.screen)
		ok = ok && !s.Alternate && !s.runsClient()
	}
	// In a known client's full screen, any other place to type is a dialog's.
	ok = ok && s.CursorShown && !(knownClient && s.Alternate)

	near := s.screen.rows
	if ok {
		near = lastRows(near, 8) // what is further up has been dealt with
	}
	for _, c := range clients.All() {
		for _, d := range c.Look.Dialogs {
			if shows(near, d.Text) {
				return held(Dialog, "waiting at "+string(d.Kind))
			}
		}
	}
	switch {
	case s.screen.asks(), offersChoice(near):
		return held(Dialog, "waiting at "+string(clients.Question))
	case shows(lastRows(near, 8), "to interrupt"):
		return held(Busy, working)
	case ok:
		return judgeDraft(p, verdict{still: strangerStill, settle: strangerSettle})
	case joined(s.screen.rows) == "":
		return held(Starting, notStarted)
	}
	return held(Unknown, unfamiliar)
}

// offersChoice recognises the keys that dialogs list, and a numbered menu.
func offersChoice(rows []row) bool {
	return shows(rows, "esc to cancel", "enter to confirm", "enter to select", "enter confirm", "esc dismiss",
		"❯ 1.", "› 1.", "● 1.")
}

// names says that roles.tsv or a command line in the pane names the program.
func (s sight) names(program string) bool { return s.agent == program || s.terminal.mentions(program) }

func (s sight) runsClient() bool { return slices.ContainsFunc(clients.Names(), s.names) }

// asks says that the last thing printed is a question for a person.
func (s screen) asks() bool {
	last := strings.TrimRight(strings.ToLower(joined(lastRows(s.rows[:s.y+1], 1))), ":?>")
	return slices.ContainsFunc([]string{"y/n]", "y/n)", "yes/no]", "yes/no)"},
		func(choice string) bool { return strings.HasSuffix(last, choice) })
}
