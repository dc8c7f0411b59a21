package daemon

import (
	"fmt"
	"os"
	"sync"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
)

// A logger gathers lines, so that a burst of deliveries costs one write.
type logger struct {
	env   *cli.Env
	files process.Daemon

	mu         sync.Mutex
	lines      []byte
	complaints map[string]string // the last fault logged, by subject
}

// complain logs a fault once, however long it lasts.
func (l *logger) complain(subject string, err error) {
	l.mu.Lock()
	last := l.complaints[subject]
	l.complaints[subject] = fmt.Sprint(err)
	l.mu.Unlock()
	if err != nil && err.Error() != last {
		l.printf("%s: %v", subject, err)
	}
}

func (l *logger) printf(format string, args ...any) {
	l.mu.Lock()
	l.lines = fmt.Appendln(l.lines, protocol.Timestamp(l.env.Now()), protocol.Printable(fmt.Sprintf(format, args...)))
	full := len(l.lines) > 64<<10
	l.mu.Unlock()
	if full {
		l.flush()
	}
}

func (l *logger) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) == 0 {
		return
	}
	// A log that cannot be written must not stop the mail.
	_ = l.files.Log(l.lines)
	// For a person at a terminal and for a container's log. Any other stderr may be the
	// log itself, or a pipe that nobody empties.
	if cli.IsTerminal(l.env.Stderr) || os.Getpid() == 1 {
		_, _ = l.env.Stderr.Write(l.lines)
	}
	l.lines = nil
}
