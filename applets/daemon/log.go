package daemon

import (
	"fmt"
	"os"
	"sync"

	"swarmbox/applets/internal/cli"
	"swarmbox/applets/internal/process"
	"swarmbox/protocol"
	"swarmbox/protocol/delivery"
	"swarmbox/protocol/project"
)

// A logger gathers lines, so that a burst of deliveries costs one write.
type logger struct {
	env  *cli.Env
	proj *project.Project
	name delivery.DaemonName
	// echo is for a person at a terminal and for a container's log. Any other
	// stderr may be the log itself, or a pipe that nobody empties.
	echo bool

	mu    sync.Mutex
	lines []byte
}

func newLogger(env *cli.Env, proj *project.Project, name delivery.DaemonName) *logger {
	return &logger{env: env, proj: proj, name: name, echo: cli.IsTerminal(env.Stderr) || os.Getpid() == 1}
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
	_ = (process.Daemon{Project: l.proj, Name: l.name}).Log(l.lines)
	if l.echo {
		_, _ = l.env.Stderr.Write(l.lines)
	}
	l.lines = nil
}
