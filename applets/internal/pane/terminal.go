package pane

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A terminal is what the kernel says about a pane's tty.
type terminal struct {
	err      error
	lineMode bool // the kernel edits the line, and programs get it on Enter
	echo     bool
	unread   bool // input is waiting that no program has taken
	reader   reader
	front    []process // the foreground group, and what it started
}

// A reader is how sure it is that a program waits for input in line mode.
type reader int

const (
	noReader   reader = iota
	mayRead           // a process sleeps, on the terminal or on something else
	shellReads        // only shells are left to run, and they sleep: that is `read`
	reads             // the kernel says that a process waits in read(2)
)

type process struct {
	args    []string
	onTTY   bool // the terminal is its standard input
	mayPoll bool // it sleeps, and possibly on its input
	parent  bool // it has a child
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
	front, err := foreground(pid, path)
	return terminal{
		err:      err,
		lineMode: modes.Lflag&unix.ICANON != 0,
		echo:     modes.Lflag&unix.ECHO != 0,
		unread:   unread > 0,
		reader:   findReader(blocked, front),
		front:    front,
	}
}

// findReader judges whether a line would be read. blocked is the kernel's word
// for that, which macOS never gives, and Linux not for `read -t` or BusyBox.
func findReader(blocked bool, front []process) reader {
	polls := func(p process) bool { return p.onTTY && p.mayPoll }
	doesOtherWork := func(p process) bool {
		plainCat := len(p.args) == 1 && programName(p.args) == "cat"
		return !p.parent && !(polls(p) && (isShell(p.args) || plainCat))
	}
	switch {
	case blocked:
		return reads
	case !slices.ContainsFunc(front, polls):
		return noReader
	case slices.ContainsFunc(front, doesOtherWork):
		return mayRead
	}
	return shellReads
}

// Print writes to the pane as its program would. Nothing reads it as input.
func (s Snapshot) Print(text string) error {
	fd, err := openTTY(s.TTY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(text))
	return err
}

// resetScreen leaves the alternate screen, shows the cursor, and turns off the
// paste and mouse modes that a crashed client left on.
const resetScreen = "\x1b[?1049l\x1b[?25h\x1b[?2004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[0m"

// SaveTerminal returns a function that puts this process's own terminal back as it
// is now, and drops what was typed for a program that is gone.
func SaveTerminal() (restore func()) {
	modes, err := unix.IoctlGetTermios(0, getModes)
	return func() {
		defer fmt.Println(resetScreen)
		if err != nil {
			return
		}
		// The dead job still counts as the foreground, and the call would stop us.
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetTermios(0, setModesAndFlush, modes) // the next client sets its own
		// Caught and not ignored, or the next job would inherit that.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
	}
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

func withoutBusybox(args []string) []string {
	if programName(args) == "busybox" {
		return args[1:]
	}
	return args
}

func isShell(args []string) bool {
	switch programName(withoutBusybox(args)) {
	case "sh", "ash", "bash", "rbash", "dash", "zsh", "ksh", "mksh", "oksh", "yash", "csh", "tcsh",
		"fish", "nu", "elvish", "xonsh", "pwsh":
		return true
	}
	return false
}

// takesCommands says that args start a shell that reads commands from its
// input, and not from a script or -c. The name alone cannot tell: every script
// runs as a shell.
func takesCommands(args []string) bool {
	if !isShell(args) {
		return false
	}
	args = withoutBusybox(args)
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--rcfile", arg == "--init-file", arg == "--init-command",
			arg == "-C" && programName(args) == "fish":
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
