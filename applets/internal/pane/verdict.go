package pane

import (
	"cmp"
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

// A Verdict is a state, and for Idle how to go about typing.
type Verdict struct {
	State  State
	Detail string // the state as a phrase
	Script bool   // Busy: known from the processes, and not read off the screen
	Mixed  bool   // Typing: the wake-up text ends at the cursor, in somebody's draft

	Entry  Entry
	Still  time.Duration // how long the screen must have stood still
	Settle time.Duration // how long the verdict must last before Enter is pressed
	Erase  byte          // the key that deletes backwards, if not DEL
}

// An Entry is a way to get the wake-up text submitted.
type Entry int

const (
	Paste Entry = iota // paste it, see it in the prompt, press Enter
	Enter              // it is in the prompt already
	Line               // a program waits for a line: send the text and Enter together
)

const (
	// A known client says when it is busy, except for a moment as it starts or
	// turns from one thing to the next. Other programs only show it by printing.
	knownClientStill   = 500 * time.Millisecond
	unknownClientStill = 2 * time.Second
	defaultSettle      = 60 * time.Millisecond

	// A client's status row counts the seconds. If nothing was printed for this
	// long, its phrase is only being quoted in an answer.
	statusTimeout = 5 * time.Second

	notStarted = "still starting"
	working    = "working"
)

func held(state State, detail string) Verdict { return Verdict{State: state, Detail: detail} }

// Judge decides whether a pane may be typed into.
func Judge(s Snapshot) Verdict {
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
func judgeLineMode(s Snapshot) Verdict {
	t := s.terminal
	left, _ := s.screen.rows[s.screen.y].split(s.screen.x)
	sign := isPromptSign(left.String())
	// A program in poll(2) may be waiting for anything, and would take a line
	// that was typed ahead as the answer to its next question. It has to show a
	// prompt sign before it counts as reading.
	reading := t.reader >= shellReads || t.reader == mayRead && sign
	switch {
	case s.runsClient() && (t.unread || !reading):
		return held(Starting, notStarted)
	case t.unread, t.reader == noReader:
		return Verdict{State: Busy, Detail: "running, and not reading its terminal", Script: true}
	case !t.echo:
		return held(Dialog, "waiting for hidden input, such as a password")
	case s.screen.asks():
		return held(Dialog, "waiting at a question")
	case !reading:
		return Verdict{State: Busy, Detail: "running, and showing no prompt sign such as >", Script: true}
	case s.screen.x > 0 && !sign:
		return held(Typing, "the line is not empty")
	}
	v := Verdict{State: Idle, Detail: "reading lines", Entry: Line}
	if t.reader != reads {
		v.Settle = defaultSettle // a script has no child for an instant between two commands
	}
	return v
}

// judgeScreen judges a program that takes keys one by one.
func judgeScreen(s Snapshot) Verdict {
	// The agent's name may be a wrapper's, or wrong, so every look is tried. Two
	// clients may draw the same prompt, and then either can hold the wake-up.
	var found Verdict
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
		if found.State == "" || found.State == Idle && v.State != Idle {
			found = v
		}
	}
	if found.State != "" {
		return found
	}
	return judgeUnknownClient(s, named)
}

func judgePrompt(s Snapshot, p prompt, look clients.Look) Verdict {
	above, below := s.screen.rows[:p.top], s.screen.rows[p.bottom+1:]
	title, _ := utf8.DecodeRuneInString(s.Title)
	switch {
	case shows(below, look.Footer...), spins(above, look.Spinner), strings.ContainsRune(look.Title, title),
		s.Quiet < statusTimeout && shows(lastRows(above, 5), look.Status...):
		return held(Busy, working)
	case look.Scrolled != "" && shows(lastRows(above, 4), look.Scrolled):
		return held(Scrolled, "the conversation is scrolled back")
	case look.ShellMode != "" && shows(below, look.ShellMode):
		return held(Typing, "the prompt is in shell mode")
	case offersChoice(below):
		return held(Dialog, "waiting at "+string(clients.Question))
	}
	return judgeDraft(p, s.Typed, Verdict{Still: knownClientStill, Settle: look.Settle, Erase: look.Erase})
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
func judgeDraft(p prompt, typed string, v Verdict) Verdict {
	draft := p.before + p.after
	switch {
	case isWakeUp(draft), typed != "" && draft == squeeze(typed):
		v.State, v.Detail = Idle, "a wake-up is in the prompt"
		v.Entry = Enter
	case p.empty:
		v.State, v.Detail = Idle, "at an empty prompt"
	default:
		v.State, v.Detail = Typing, "somebody's text is in the prompt"
		v.Mixed = strings.HasSuffix(p.before, squeeze(cmp.Or(typed, protocol.WakeText)))
	}
	return v
}

// isWakeUp says that some squeezed text is ours alone: twice, if a client hung.
func isWakeUp(text string) bool {
	ours := strings.NewReplacer(squeeze(protocol.WakeText), "", squeeze(protocol.ReminderText), "")
	return text != "" && ours.Replace(text) == ""
}

// judgeUnknownClient judges a screen without a prompt from the clients table.
func judgeUnknownClient(s Snapshot, knownClient bool) Verdict {
	p, ok := findBarePrompt(s.screen)
	if s.terminal.relayed() {
		// The program is out of Snapshot, on a terminal of its own. A lone sign could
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
		return judgeDraft(p, s.Typed, Verdict{Still: unknownClientStill, Settle: defaultSettle})
	case joined(s.screen.rows) == "":
		return held(Starting, notStarted)
	}
	return held(Unknown, "no prompt that swarmbox knows is on the screen")
}

// offersChoice recognises the keys that dialogs list, and a numbered menu.
func offersChoice(rows []row) bool {
	return shows(rows, "esc to cancel", "enter to confirm", "enter to select", "enter confirm", "esc dismiss",
		"❯ 1.", "› 1.", "● 1.")
}

// names says that roles.tsv or a command line in the pane names the program.
func (s Snapshot) names(program string) bool {
	return s.agent == program || s.terminal.mentions(program)
}

func (s Snapshot) runsClient() bool { return slices.ContainsFunc(clients.Names(), s.names) }

// asks says that the last thing printed is a question for a person.
func (s screen) asks() bool {
	last := strings.TrimRight(strings.ToLower(joined(lastRows(s.rows[:s.y+1], 1))), ":?>")
	return slices.ContainsFunc([]string{"y/n]", "y/n)", "yes/no]", "yes/no)"},
		func(choice string) bool { return strings.HasSuffix(last, choice) })
}
