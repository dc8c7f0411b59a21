// Package clients knows the agent programs that swarmbox can start by name:
// how each is told its role, what it is granted, and how its screen looks.
// Supporting another takes one row in table.go and its captures in
// testdata/screens.
package clients

import "time"

// A Client is one known agent program.
type Client struct {
	Name string // in swarmforge.conf, and the program's name on PATH
	Look Look

	start func(Launch) (args, env []string) // args lack the program
	files func(Launch) map[string]string
}

// A Look is how to read a client's screen. The prompt is the run of rows
// around the cursor from the one that starts with Sign down to the row that
// starts with Below.
type Look struct {
	Sign         string
	Above, Below string   // the characters that the rows around the prompt may start with
	Gutter       bool     // Sign starts every row of the prompt, and the last is a caption
	Placeholders []string // how the hints in an empty prompt start, if they are not faint
	Busy         []string // shown near the prompt only while the client works
	Dialogs      []Dialog

	// Settle is how long after a paste the client would take Enter for a part of it.
	Settle time.Duration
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
	Role, Display        string
	Root, Worktree       string
	GitDir, GitCommonDir string
	HelperDir            string
	Prompt, PromptFile   string   // the first message, and a file that holds it
	Helpers              []string // the command names in HelperDir
	Path                 string   // the whole PATH that the agent gets
	Extra                []string // the user's arguments, which win over ours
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

// Command returns the program with its arguments, and K=V additions to its
// environment.
func (c Client) Command(l Launch) (args, env []string) {
	args, env = c.start(l)
	return append([]string{c.Name}, args...), env
}

// Files returns what must be written before Command is run, by absolute path.
// All of it lies beside l.PromptFile, in the worktree's .swarmforge/prompts.
func (c Client) Files(l Launch) map[string]string {
	if c.files == nil {
		return nil
	}
	return c.files(l)
}
