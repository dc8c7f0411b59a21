package wake

import (
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"swarmbox/applets/internal/pane"
)

const readLoop = `while read -r line; do echo "$line" >>log; echo got one; done`

const pollLoop = `$| = 1; vec($in, 0, 1) = 1;
while (print "> ") { select($ready = $in, undef, undef, undef); open(LOG, ">>log"); print LOG scalar <>; close(LOG) }`

func TestALineReaderIsWoken(t *testing.T) {
	for name, args := range map[string][]string{
		"cat":             {"sh", "-c", "exec cat >log"},
		"sh -c":           {"sh", "-c", readLoop},
		"a script":        {"sh", "./agent"},
		"with a sign":     {"sh", "-c", `while printf 'coder> '; read -r line; do echo "$line" >>log; done`},
		"that polls":      {"bash", "-c", `while read -t 600 -r line; do echo "$line" >>log; done`},
		"polls at a sign": {"perl", "-e", pollLoop},
		"busybox":         {"busybox", "sh", "./agent"},
		"unshare":         {"unshare", "-Urpf", "sh", "./agent"},
		"bwrap": {"bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--new-session",
			"--die-with-parent", "sh", "./agent"},
		"on another tty": {"script", "-qc", "sh ./agent", "/dev/null"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			switch args[0] {
			case "unshare", "bwrap":
				if err := exec.Command(args[0], append(args[1:len(args)-2:len(args)-2], "true")...).Run(); err != nil {
					t.Skipf("no namespaces here: %v", err)
				}
			case "script":
				if runtime.GOOS != "linux" {
					t.Skip("these are the options of util-linux")
				}
			}
			r.write("agent", readLoop)
			r.run(args...)
			r.send(Role{Agent: args[0]})
			r.wantLog(wakeText)
			r.send(Role{})
			r.wantLog(wakeText, wakeText)
		})
	}
}

func TestALineReaderUnderAClientsNameIsWoken(t *testing.T) {
	r := newRig(t)
	r.write("claude", readLoop)
	r.run("sh", "./claude")
	r.send(Role{Agent: "claude"})
	r.wantLog(wakeText)
}

func TestALineReaderIsHeld(t *testing.T) {
	for name, c := range map[string]struct{ before, shown, hold string }{
		"at a question":        {`printf 'Delete it? '; read -r a`, "Delete it?", "not empty"},
		"under a question":     {`echo 'Delete it? [y/N]'; read -r a`, "Delete it?", "question"},
		"asked for a password": {`stty -echo; echo Password:; read -r a; stty echo`, "Password:", "hidden input"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.run("sh", "-c", c.before+`; echo "$a" >log; echo thanks; `+readLoop)
			r.untilShown(c.shown)
			r.send(Role{})
			r.untilHeld(c.hold)
			r.keys("no", "Enter")
			r.wantLog("no", wakeText)
		})
	}
}

func TestAHalfTypedLineIsKept(t *testing.T) {
	r := newRig(t)
	r.run("sh", "-c", readLoop)
	r.keys("half")
	r.untilState(pane.Typing)
	r.send(Role{})
	r.untilHeld("not empty")
	r.keys(" and half", "Enter")
	r.wantLog("half and half", wakeText)
}

func TestNothingIsTypedAheadOfAQuestion(t *testing.T) {
	r := newRig(t)
	const busy = `select(undef, undef, undef, 0.01) until -e "go"`
	r.run("sh", "-c", `perl -e '`+busy+`'; printf 'Delete it? [Y/n] '; read -r a; echo "$a" >log; `+readLoop)
	r.tmux("pipe-pane", "-t", "=coder:", "exec cat >"+r.dir+"/output")
	r.send(Role{})
	r.untilHeld("no prompt sign")
	r.write("go", "")
	r.untilHeld("question")
	r.keys("no", "Enter")
	r.wantLog("no", wakeText)
	r.until("the echo", func() bool { return len(r.lines("output")) > 0 })
	if first := r.lines("output")[0]; first != "Delete it? [Y/n] no\r" {
		t.Errorf("the terminal showed %q", first)
	}
}

func TestAShellIsShownTheTextAndRunsNothing(t *testing.T) {
	for name, args := range map[string][]string{
		"sh":           {"sh"},
		"bash":         {"bash", "--norc", "-i"},
		"zsh":          {"zsh", "-f"},
		"in a wrapper": {"sh", "-c", "sh -i; true"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("You", "#!/bin/sh\necho ran >>log\n")
			r.write("agent", readLoop)
			r.run(args...)
			r.keys(`PATH=$PWD:$PATH PS1='> '; echo "set""tled"`, "Enter")
			newPrompt := regexp.MustCompile(`settled\s+>$`)
			r.until("the new prompt", func() bool { return newPrompt.MatchString(r.screen()) })
			r.send(Role{Agent: "claude"})
			r.untilHeld("shell")
			r.untilShown(wakeText)
			// An agent started as a job of that shell is woken.
			r.keys("sh ./agent", "Enter")
			r.wantLog(wakeText)
			r.untilShown("got one")
			if n := strings.Count(r.screen(), wakeText); n != 2 {
				t.Errorf("the text shows %d times, want once as output and once as an echo:\n%s", n, r.screen())
			}
		})
	}
}

func TestAPersonAtAShellIsToldOfEachNewMail(t *testing.T) {
	r := newRig(t)
	r.run("sh")
	r.untilState(pane.Shell)
	for n := 1; n <= 2; n++ {
		r.send(Role{}) // in place of the mail before, which the person took
		r.until("the text", func() bool { return strings.Count(r.screen(), wakeText) == n })
	}
}

func TestAShellOnAnotherTerminalRunsNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("these are the options of util-linux")
	}
	r := newRig(t)
	r.run("script", "-qc", "env PS1='> ' sh", "/dev/null")
	r.untilShown(">")
	r.send(Role{})
	r.untilHeld("no prompt that swarmbox knows")
	if screen := r.screen(); screen != ">" {
		t.Errorf("the screen is %q, want only the prompt", screen)
	}
}
