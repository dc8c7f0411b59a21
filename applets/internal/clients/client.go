// Package clients knows the agent programs that swarmbox can start by name:
// how each is told its role, what it is granted, and how its screen looks.
// Supporting another takes one row in table.go and its captures in
// testdata/screens.
package clients

import (
	"slices"
	"time"

	"swarmbox/protocol"
)

// A Client is one known agent program.
type Client struct {
	Name string // in swarmforge.conf, and the program's name on PATH
	Look Look
	Account

	// LastTurn, if set, asks the client that was started with that Launch.Dir and worktree.
	LastTurn func(dir, worktree string) Turn

	// ReportsTokens and ReportsCost say which kind of budget can cover its runs.
	ReportsTokens, ReportsCost bool

	start func(Launch) Command
	read  func(*Reader, []byte) // takes in one line of a headless run
}

// A Look is how to read a client's screen. Phrases match whatever white space
// is in them, so that a narrow pane may wrap them.
type Look struct {
	// The prompt is the rows around the cursor, from one that starts with a
	// character of Signs, between rows that start with one of Above and of Below.
	// A space there stands for an empty row.
	Signs, Above, Below string
	// Gutter says that the sign starts every row, also one of padding at each end
	// and a caption under that, and that the prompt is as wide as the row Below.
	Gutter bool
	Hints  []string // how placeholders start; needed unless they are faint and in a frame

	// Any one of these says that the client is working.
	Footer  []string // a phrase under the prompt
	Spinner string   // a character that starts the last unindented row above it, which has "…"
	Status  []string // a phrase just above the prompt, in a row that counts the seconds
	Title   string   // a character that starts the terminal's title

	Scrolled  string // a phrase just above the prompt while the client itself is scrolled back
	ShellMode string // a phrase under a prompt that would run its text as a command
	Dialogs   []Dialog

	// Settle is how long after a paste the client would take Enter for a part of it.
	Settle time.Duration
	// Erase is the key that deletes backwards when sent in a run, if not DEL.
	Erase byte
}

// A Dialog is a question that only a person may answer.
type Dialog struct {
	Text string // a phrase on the screen while it is open
	Kind DialogKind
}

// A DialogKind completes "waiting at".
type DialogKind string

const (
	Permission DialogKind = "a permission dialog"
	Trust      DialogKind = "a folder-trust dialog"
	Question   DialogKind = "a dialog"
)

// A Launch is what a client must be told to play one role. Paths are absolute.
type Launch struct {
	Display      string
	Worktree     string
	Dir          string          // for the files that the client is given; no agent can write there
	Instructions string          // the role's prompts, which must outlast a compaction
	Prompt       string          // the first message in a pane
	Cap          protocol.Amount // what the run may cost, for a client that can be told; zero for no limit
	Headless     bool            // do the one piece of work that comes on stdin
	Extra        []string        // the user's arguments, which win over ours

	// What runs with no dialog: anything at all if Unconfined or Sandboxed, and else
	// edits and what starts with one of Commands.
	Unconfined bool
	Sandboxed  bool // the whole client runs in our sandbox, so its own is turned off
	Commands   []string
	GitDirs    []string // what a commit writes outside the worktree
}

// A Command is how to start a client.
type Command struct {
	Args  []string          // the program first
	Env   []string          // additions to the environment, as K=V
	Files map[string]string // what must be written first, by path within Launch.Dir
}

// Names lists the known clients in order of preference.
func Names() []string {
	var names []string
	for _, c := range All() {
		names = append(names, c.Name)
	}
	return names
}

// Lookup finds the client that swarmforge.conf calls agent.
func Lookup(agent string) (Client, bool) {
	for _, c := range All() {
		if c.Name == agent {
			return c, true
		}
	}
	return Client{}, false
}

// Command returns how to start the client.
func (c Client) Command(l Launch) Command {
	command := c.start(l)
	command.Args = slices.Insert(command.Args, 0, c.Name)
	return command
}

// RunsHeadless reports whether Launch.Headless and NewReader apply to the client.
func (c Client) RunsHeadless() bool { return c.read != nil }
