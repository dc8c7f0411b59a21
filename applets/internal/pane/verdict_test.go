package pane

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"swarmbox/applets/internal/clients"
	"swarmbox/protocol"
	"swarmbox/tmuxcli"
)

// TestCapturedScreens judges the screens that applets/e2e/clients captured from
// the real clients. A file's name starts with what had been done to the client.
func TestCapturedScreens(t *testing.T) {
	type outcome struct {
		state  State
		entry  Entry
		detail string
	}
	outcomes := map[string]outcome{
		"idle":       {state: Idle, entry: Paste},
		"pending":    {state: Idle, entry: Enter},
		"busy":       {state: Busy},
		"typing":     {state: Typing},
		"scrolled":   {state: Scrolled},
		"permission": {state: Dialog, detail: string(clients.Permission)},
		"trust":      {state: Dialog, detail: string(clients.Trust)},
		"unknown":    {state: Unknown},
		"bang":       {}, // anything but idle
	}
	for _, client := range clients.All() {
		files, _ := filepath.Glob("../../../testdata/screens/" + client.Name + "/*.txt")
		if (len(files) > 0) != (client.Look.Signs != "") {
			t.Errorf("%s: a look in the table needs captures, and captures a look", client.Name)
		}
		for _, file := range files {
			name := strings.TrimSuffix(filepath.Base(file), ".txt")
			t.Run(client.Name+"/"+name, func(t *testing.T) {
				kind, _, _ := strings.Cut(name, "-")
				want, ok := outcomes[kind]
				if !ok {
					t.Fatalf("no outcome is known for %q", kind)
				}
				c := readCapture(t, file)
				// In a container, nothing but the screen tells which client it is.
				docker := []process{{args: []string{"docker"}, onTTY: true}}
				for agent, front := range map[string][]process{client.Name: nil, "docker": docker} {
					s := Snapshot{Capture: c, agent: agent, screen: parseScreen(c), terminal: terminal{front: front}}
					if name == "idle-quoting" { // the others must not need to have stood still
						s.Quiet = time.Minute
					}
					v := Judge(s)
					matches := v.State == want.state && v.Entry == want.entry &&
						strings.HasSuffix(v.Detail, want.detail)
					if want.state == "" {
						matches = v.State != Idle
					}
					if !matches {
						t.Errorf("as %s: verdict %+v, want %+v", agent, v, want)
					}
				}
			})
		}
	}
}

func readCapture(t *testing.T, file string) (c tmuxcli.Capture) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	if _, err := fmt.Sscanf(lines[0], "cursor %d,%d shown %t alternate %t title %q",
		&c.CursorX, &c.CursorY, &c.CursorShown, &c.Alternate, &c.Title); err != nil {
		t.Fatal(err)
	}
	c.Rows = lines[1:]
	return c
}

// drawn makes a Snapshot of a screen on which "@" marks the cursor.
func drawn(agent string, t terminal, text string) Snapshot {
	before, _, _ := strings.Cut(text, "@")
	rows := strings.Split(before, "\n")
	c := tmuxcli.Capture{
		CursorShown: true, CursorX: len([]rune(rows[len(rows)-1])), CursorY: len(rows) - 1,
		Rows: strings.Split(strings.Replace(text, "@", "", 1), "\n"),
	}
	return Snapshot{agent: agent, Capture: c, screen: parseScreen(c), terminal: t}
}

func TestJudge(t *testing.T) {
	const ours = protocol.WakeText
	var (
		raw     = terminal{}
		reading = terminal{lineMode: true, echo: true, reader: reads}
		polling = terminal{lineMode: true, echo: true, reader: mayRead}
		running = terminal{lineMode: true, echo: true}
		backlog = terminal{lineMode: true, echo: true, reader: mayRead, unread: true}
		ssh     = terminal{front: []process{{args: []string{"ssh", "host"}, onTTY: true}}}
		loading = terminal{front: []process{{args: strings.Fields("docker run -it image /bin/codex"), onTTY: true}}}
		shell   = terminal{front: []process{{args: []string{"-zsh"}, onTTY: true}}}
		piped   = terminal{front: []process{{args: []string{"claude"}, onTTY: true}, {args: []string{"bash"}}}}
	)
	fullScreen := func(s Snapshot) Snapshot { s.Alternate = true; return s }
	for name, c := range map[string]struct {
		snapshot Snapshot
		want     State
	}{
		"a reader at an empty line":          {drawn("cat", reading, "done\n@"), Idle},
		"a reader after a space":             {drawn("cat", reading, " @"), Typing},
		"a reader after a dollar":            {drawn("agent", reading, "$ @"), Typing},
		"a poller at an empty line":          {drawn("agent", polling, "@"), Busy},
		"a poller after a sign":              {drawn("agent", polling, "> @"), Idle},
		"a script at work":                   {drawn("agent", running, "@"), Busy},
		"a script with a line to read":       {drawn("agent", backlog, "@"), Busy},
		"a client that is loading":           {drawn("claude", running, "@"), Starting},
		"a client that printed as it loaded": {drawn("claude", polling, "Loading@"), Starting},
		"a client yet to draw":               {drawn("claude", raw, "@"), Starting},
		"a terminal that cannot be opened":   {drawn("cat", terminal{err: errors.New("denied")}, "@"), Unknown},

		"a line editor":                   {drawn("agent", raw, "hello\n> @"), Idle},
		"a line editor with a hint":       {drawn("agent", raw, "> @\x1b[2mtype here"), Idle},
		"a colour that is not faint":      {drawn("agent", raw, "> @\x1b[38;2;2;2;2mdraft"), Typing},
		"a line editor at work":           {drawn("agent", raw, "Esc to interrupt\n> @"), Busy},
		"a line editor under a question":  {drawn("agent", raw, "Do you want to proceed?\n> @"), Dialog},
		"a menu":                          {drawn("agent", raw, "❯ @1. Yes\n  2. No"), Dialog},
		"our text just submitted":         {drawn("agent", raw, "> "+ours+"\n@"), Unknown},
		"a key to press":                  {drawn("agent", raw, "Press a key\n@"), Unknown},
		"an old prompt":                   {drawn("agent", raw, "> \n@"), Unknown},
		"a field in a known client":       {fullScreen(drawn("opencode", raw, "Your answer\n┃ @")), Unknown},
		"a remote reader":                 {drawn("ssh", ssh, "done\n@"), Idle},
		"a remote shell with a sign":      {drawn("ssh", ssh, "~/src\n\n❯ @\n"), Unknown},
		"a remote shell like Gemini's":    {drawn("ssh", ssh, "~/src\n\n> @\n\n"), Unknown},
		"a client loading in a container": {drawn("docker", loading, "@"), Starting},

		"a shell under a client's last screen": {drawn("claude", shell, "──\n❯ @\n──"), Shell},
		"a client with a shell on a pipe":      {drawn("claude", piped, "──\n❯ @\n──"), Idle},
		"talk of the busy mark":                {drawn("claude", raw, "● See esc to interrupt…\n──\n❯ @\n──"), Idle},
		"talk of a dialog":                     {drawn("claude", raw, "● Do you want to proceed?\n──\n❯ @\n──"), Idle},
		"a dialog shaped like the prompt":      {drawn("claude", raw, "──\n❯ @\n──\nEnter to confirm"), Dialog},
		"a draft of empty lines":               {drawn("claude", raw, "──\n❯ @\n\n──"), Typing},
		"our text after a person's":            {drawn("claude", raw, "──\n❯ fix "+ours+"@\n──"), Typing},
		"our text and a new line":              {drawn("gemini", raw, "x\n\n > "+ours+"\n   @\n\nfooter"), Idle},
		"our text in the history":              {drawn("gemini", raw, "x\n\n > "+ours+"\n\n@"), Unknown},
		"our text twice":                       {drawn("claude", raw, "──\n❯ "+ours+ours+"@\n──"), Idle},
	} {
		if v := Judge(c.snapshot); v.State != c.want {
			t.Errorf("%s: verdict %+v, want %s", name, v, c.want)
		}
	}
}

func TestFingerprint(t *testing.T) {
	for name, c := range map[string]struct {
		state         State
		before, after string
		same          bool
	}{
		"a clock":                   {Busy, "10:41\n❯ @", "10:42\n❯ @", true},
		"a status line":             {Typing, "❯ @\ntick 1", "❯ @\ntick 2", true},
		"progress under the prompt": {Busy, "❯ @\n■⬝⬝", "❯ @\n⬝■⬝", false},
		"output":                    {Typing, "one\n❯ @", "two\n❯ @", false},
	} {
		before := drawn("agent", terminal{}, c.before).Fingerprint(c.state)
		after := drawn("agent", terminal{}, c.after).Fingerprint(c.state)
		if (before == after) != c.same {
			t.Errorf("%s: %q, then %q", name, before, after)
		}
	}
}

func TestTakesCommands(t *testing.T) {
	for line, want := range map[string]bool{
		"sh": true, "-bash": true, "/bin/zsh -il": true, "busybox sh": true, "bash --rcfile x -i": true,
		"bash -o vi": true, "bash -s a b": true, "fish -C x": true,
		"sh agent.sh": false, "bash -euo pipefail agent": false, "sh -c loop": false, "zsh -lic loop": false,
		"bash -- agent": false, "busybox cat": false, "busybox": false, "cat": false, "": false,
	} {
		if got := takesCommands(strings.Fields(line)); got != want {
			t.Errorf("takesCommands(%q) = %t", line, got)
		}
	}
}

func FuzzJudge(f *testing.F) {
	f.Add("──\n❯ @\n──")
	f.Add("┃\n┃  @\x1b[38;5m\n┃\n┃ Build\n╹▀")
	f.Add("\n> \x1b]8;;link\x1b\\x@\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		s := drawn("agent", terminal{}, text)
		left, _ := s.screen.rows[s.screen.y].split(s.screen.x)
		if v := Judge(s); v.State == Idle && v.Entry == Paste && strings.Contains(left.String(), " ") {
			t.Errorf("would paste after %q", left)
		}
	})
}
