package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// A usageError is a mistake in the arguments. The usage line follows it.
type usageError string

func (e usageError) Error() string { return string(e) }

// Usagef returns a usageError.
func Usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// Flags are an applet's options.
type Flags struct {
	*flag.FlagSet
	args []string
}

// Flags returns an empty set of options for the applet's arguments.
func (env *Env) Flags() Flags {
	set := flag.NewFlagSet(env.Name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage = func() {}
	return Flags{set, env.Args}
}

// Operands parses options wherever they stand, and returns the other arguments,
// of which there must be from least to most.
func (f Flags) Operands(least, most int) (operands []string, err error) {
	for args := f.args; len(args) > 0; {
		err := f.Parse(args)
		if errors.Is(err, flag.ErrHelp) {
			return nil, err
		}
		if err != nil {
			return nil, f.explain(err)
		}
		rest := f.Args()
		if used := len(args) - len(rest); len(rest) == 0 || used > 0 && args[used-1] == "--" {
			operands = append(operands, rest...)
			break
		}
		operands = append(operands, rest[0])
		args = rest[1:]
	}
	switch {
	case len(operands) < least:
		return nil, Usagef("an argument is missing")
	case len(operands) > most:
		return nil, Usagef("unexpected argument %s", protocol.Quote(operands[most]))
	case len(operands) > 0 && operands[0] == "":
		// An unset shell variable must not pass for an argument left out.
		return nil, Usagef("an argument is empty")
	}
	return operands, nil
}

// Optional is Operands for one operand that may be left out.
func (f Flags) Optional() (string, error) {
	operands, err := f.Operands(0, 1)
	return strings.Join(operands, ""), err
}

// None is Operands for an applet that takes only options.
func (f Flags) None() error {
	_, err := f.Operands(0, 0)
	return err
}

func (f Flags) explain(err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		reword := strings.NewReplacer("boolean ", "", "flag -", "--", " for -", " for --",
			"flag needs an argument: -", "a value is needed for --")
		return usageError(reword.Replace(err.Error()))
	}
	names := []string{"help"}
	f.VisitAll(func(option *flag.Flag) { names = append(names, option.Name) })
	return Usagef("unknown option %s; did you mean --%s?", protocol.Quote("--"+name), protocol.Nearest(name, names))
}

// Given reports whether an option was used, even with an empty value.
func (f Flags) Given(name string) bool {
	var used []string
	f.Visit(func(option *flag.Flag) { used = append(used, option.Name) })
	return slices.Contains(used, name)
}

// Period defines an option that takes a duration, days included.
func (f Flags) Period(name string) *time.Duration {
	d := new(time.Duration)
	f.Func(name, "", func(text string) (err error) {
		*d, err = protocol.ParseDuration(text)
		return err
	})
	return d
}

// Roles defines --roles, whose value is "" only if it is not given.
func (f Flags) Roles() *string {
	list := new(string)
	f.Func("roles", "", func(text string) error {
		*list = text
		if text == "" {
			return errors.New("name at least one")
		}
		return nil
	})
	return list
}
