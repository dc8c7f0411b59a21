package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"swarmbox/protocol"
)

func choose(name string, values []string, choices ...string) (string, error) {
	if len(values) != 1 {
		return "", fmt.Errorf("`%s` takes one value; write `%s %s`", name, name, strings.Join(choices, "|"))
	}
	value := strings.ToLower(values[0])
	if !slices.Contains(choices, value) {
		return "", fmt.Errorf("%s is no value of `%s`; %s", protocol.Quote(values[0]), name,
			protocol.Suggest(value, choices))
	}
	return value, nil
}

func either(name string, values []string, usual, other string) (bool, error) {
	value, err := choose(name, values, usual, other)
	return value == other, err
}

func period(name string, values []string) (time.Duration, error) {
	if len(values) != 1 {
		return 0, fmt.Errorf("`%s` takes one value; write `%s off` or, say, `%s 30m`", name, name, name)
	}
	value := strings.ToLower(values[0])
	if value == "off" {
		return 0, nil
	}
	d, err := protocol.ParseDuration(value)
	if err != nil {
		return 0, fmt.Errorf("%w, or `off`", err)
	}
	if d == 0 {
		return 0, fmt.Errorf("`%s` needs a duration above zero, or `off`", name)
	}
	return d, nil
}

// limit is period for a setting that has a default, so that `off` must differ from zero.
func limit(name string, values []string) (time.Duration, error) {
	d, err := period(name, values)
	return cmp.Or(d, math.MaxInt64), err
}

func amount(values []string) (protocol.Amount, error) {
	if text := strings.Join(values, " "); !strings.EqualFold(text, "off") {
		return protocol.ParseAmount(text)
	}
	return protocol.Amount{}, nil
}

func number(name string, values []string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.Join(values, " "))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("`%s` takes a number from %d to %d", name, least, most)
	}
	return n, nil
}

func shellCommand(name, command string) (string, error) {
	if command == "" || command[0] == '#' {
		return "", fmt.Errorf("`%s` needs a command; to have none, remove the line", name)
	}
	return command, nil
}

// branchName follows git-check-ref-format.
// IsBranchName reports whether git allows a branch that name.
func IsBranchName(name string) bool {
	valid := name != "HEAD" && name != "@" && !strings.HasPrefix(name, "-") && !strings.HasSuffix(name, ".") &&
		!strings.ContainsAny(name, " \t~^:?*[\\") && !strings.Contains(name, "..") && !strings.Contains(name, "@{")
	for part := range strings.SplitSeq(name, "/") {
		valid = valid && part != "" && part[0] != '.' && !strings.HasSuffix(part, ".lock")
	}
	return valid
}

func branchPrefix(values []string) (string, error) {
	prefix := strings.Join(values, " ")
	if prefix == "" || !IsBranchName(prefix+"task") {
		return "", fmt.Errorf("`branches` takes the start of their names, such as swarm/; got %s", protocol.Quote(prefix))
	}
	return prefix, nil
}

func branchName(values []string) (string, error) {
	name := strings.Join(values, " ")
	if !IsBranchName(name) {
		return "", fmt.Errorf("`land` takes the name of one branch, such as main; got %s", protocol.Quote(name))
	}
	return name, nil
}
