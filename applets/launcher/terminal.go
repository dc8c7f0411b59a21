package launcher

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// resetScreen leaves the alternate screen, shows the cursor, and turns off the
// paste and mouse modes that a crashed client left on.
const resetScreen = "\x1b[?1049l\x1b[?25h\x1b[?2004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[0m"

// saveTerminal returns a function that puts the terminal's modes back as they
// are now, and drops what was typed for a program that is gone.
func saveTerminal() (restore func()) {
	modes, err := unix.IoctlGetTermios(0, getModes)
	return func() {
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
