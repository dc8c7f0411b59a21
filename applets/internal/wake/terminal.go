package wake

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A terminal is what the kernel says about a pane's tty.
type terminal struct {
	err      error
	lineMode bool // the kernel edits the line, and programs get it on Enter
	echo     bool
	eof      rune
	unread   bool // input is waiting that no program has taken
	reader   reader
	front    []process // the foreground group, and what it started
}

// A reader is how sure it is that a program waits for input in line mode.
type reader int

const (
	noReader reader = iota
	mayRead
	reads
)

type process struct {
	args    []string
	onTTY   bool // the terminal is its standard input
	mayPoll bool // it sleeps, and possibly on its input
}

// openTTY opens a pane's terminal without adopting it or waiting for it.
func openTTY(path string) (int, error) {
	return unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// inspect describes the terminal of the pane whose first process is pid. It
// changes nothing and consumes no input.
func inspect(path string, pid int) terminal {
	fd, err := openTTY(path)
	if err != nil {
		return terminal{err: err}
	}
	defer unix.Close(fd)
	// The reader comes first: a client that switches modes and then reads must
	// not be taken for a program that reads in line mode.
	blocked := hasBlockedReader(fd)
	modes, err := unix.IoctlGetTermios(fd, getModes)
	if err != nil {
		return terminal{err: err}
	}
	unread, err := unix.IoctlGetInt(fd, countInput)
	if err != nil {
		return terminal{err: err}
	}
	t := terminal{
		lineMode: modes.Lflag&unix.ICANON != 0, echo: modes.Lflag&unix.ECHO != 0,
		eof: rune(modes.Cc[unix.VEOF]), unread: unread > 0,
	}
	t.front, t.err = foreground(pid, path)
	if blocked {
		t.reader = reads
	} else if slices.ContainsFunc(t.front, func(p process) bool { return p.onTTY && p.mayPoll }) {
		t.reader = mayRead
	}
	return t
}

// show writes to the pane as its program would. Nothing reads it as input.
func show(path, text string) error {
	fd, err := openTTY(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(text))
	return err
}

// discardInput drops the input that no program has taken.
func discardInput(path string) error {
	fd, err := openTTY(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return flushInput(fd)
}

// atShell says that a shell would run what is typed.
func (t terminal) atShell() bool {
	return slices.ContainsFunc(t.front, func(p process) bool { return p.onTTY && takesCommands(p.args) })
}

// relayed says that the program in front passes keys on to another terminal.
func (t terminal) relayed() bool {
	return slices.ContainsFunc(t.front, func(p process) bool {
		switch programName(p.args) {
		case "docker", "podman", "nerdctl", "kubectl", "ssh", "sudo", "script", "socat":
			return p.onTTY
		}
		return false
	})
}

// mentions says that a command line in front has the program as a word.
func (t terminal) mentions(program string) bool {
	return slices.ContainsFunc(t.front, func(p process) bool {
		return p.onTTY && slices.ContainsFunc(p.args, func(arg string) bool { return filepath.Base(arg) == program })
	})
}

func programName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return strings.TrimPrefix(filepath.Base(args[0]), "-") // as a login shell has it
}

// takesCommands says that args start a shell that reads commands from its
// input, and not from a script or -c. The name alone cannot tell: every script
// runs as a shell.
func takesCommands(args []string) bool {
	if programName(args) == "busybox" {
		args = args[1:]
	}
	switch programName(args) {
	case "sh", "ash", "bash", "rbash", "dash", "zsh", "ksh", "mksh", "oksh", "yash", "csh", "tcsh",
		"fish", "nu", "elvish", "xonsh", "pwsh":
	default:
		return false
	}
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--rcfile", arg == "--init-file", arg == "--init-command", arg == "-C" && programName(args) == "fish":
			i++
		case strings.HasPrefix(arg, "--"):
		case !strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "+"):
			return false // a script, or the command of -c
		case strings.Contains(arg, "s"):
			return true // what follows are parameters
		case strings.HasSuffix(arg, "o"), strings.HasSuffix(arg, "O"):
			i++
		}
	}
	return true
}
