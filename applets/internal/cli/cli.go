// Package cli is what every applet shares: its environment, its arguments, and
// the one place where an error becomes a message and an exit code.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"swarmbox/protocol"
)

// An Env is all that an applet knows of the world.
type Env struct {
	Name           string // the applet, as a user would type it
	Args           []string
	Dir            string // the current directory, without links
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	Now            func() time.Time
	Version        string
}

// An Applet is one of the programs in the binary.
type Applet struct {
	Name    string
	Args    string // the usage line, after the name
	Summary string
	Details string // the rest of --help
	Run     func(*Env) error
}

// A Failure is a finished message for the user, with its exit code.
type Failure struct {
	Code    int
	Message string // may be empty, if stdout has said it all
}

func (f *Failure) Error() string { return f.Message }

// Failf returns a Failure with exit code 1.
func Failf(format string, args ...any) error { return &Failure{1, fmt.Sprintf(format, args...)} }

// Run runs an applet and returns its exit code.
func Run(applet Applet, env *Env) int {
	err := applet.Run(env)
	usage := strings.TrimSpace("Usage: " + env.Name + " " + applet.Args)
	if errors.Is(err, flag.ErrHelp) {
		_, err = fmt.Fprintln(env.Stdout, strings.TrimSpace(usage+"\n\n"+applet.Summary+".\n\n"+applet.Details))
	}
	if err == nil {
		return 0
	}
	code, message := 1, env.Name+": "+err.Error()
	if _, misuse := errors.AsType[usageError](err); misuse {
		message += "\n" + usage
	} else if failure, ok := errors.AsType[*Failure](err); ok {
		code, message = failure.Code, failure.Message
	} else if refusal, ok := errors.AsType[*protocol.Refusal](err); ok {
		code, message = refusal.ExitCode(), refusal.Error()
	}
	if message != "" {
		env.Notef("%s", message)
	}
	return code
}

// Notef tells the user something on stderr.
func (env *Env) Notef(format string, args ...any) {
	fmt.Fprintln(env.Stderr, protocol.PrintableLines(fmt.Sprintf(format, args...)))
}

// Warnf warns on stderr, and leaves the exit code alone.
func (env *Env) Warnf(format string, args ...any) { env.Notef("Warning: "+format, args...) }

// Sayf prints a line of a report or of progress.
func (env *Env) Sayf(format string, args ...any) {
	fmt.Fprintln(env.Stdout, protocol.PrintableLines(fmt.Sprintf(format, args...)))
}

// PrintJSON prints one JSON value on one line.
func (env *Env) PrintJSON(value any) error {
	encoder := json.NewEncoder(env.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// UntilStopped returns a context that ends on TERM, INT, HUP or any of the other signals.
func UntilStopped(others ...os.Signal) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(),
		append(others, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)...)
}
