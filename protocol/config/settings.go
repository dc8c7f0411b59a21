package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"swarmbox/protocol"
)

// Settings are what handoff.conf says. The zero value is the defaults.
type Settings struct {
	Audit      bool          // a git_handoff is queued on the second call
	DoneReport bool          // done accepts no further work
	BatchAll   bool          // a batch takes every priority
	Stale      time.Duration // work in process this long is queued again
	Remind     time.Duration // a role idle this long with work in process is woken
	Chain      protocol.Chain

	wake map[string]protocol.WakeMode // by role; "" is for the rest
}

// Wake returns how a role is woken.
func (s Settings) Wake(role string) protocol.WakeMode {
	return cmp.Or(s.wake[role], s.wake[""], protocol.WakeType)
}

// ParseSettings reads handoff.conf. The roles that it names are checked against
// roles, unless that is nil.
func ParseSettings(data []byte, roles []string) (s Settings, faults protocol.Faults) {
	seen := map[string]int{}
	for number, line := range protocol.Lines(data, &faults) {
		words, err := splitWords(line)
		if err == nil && len(words) > 0 {
			name := strings.ToLower(words[0])
			key := name
			if name == "wake" && len(words) == 3 {
				key += " " + words[1]
			}
			if err = s.set(name, words[1:], roles); err == nil && seen[key] != 0 {
				err = fmt.Errorf("%s is repeated from line %d; keep one", protocol.Quote(key), seen[key])
			}
			seen[key] = number
		}
		if err != nil {
			faults.Add(number, "%v", err)
		}
	}
	return s, faults
}

func (s *Settings) set(name string, values, roles []string) (err error) {
	switch name {
	case "audit":
		s.Audit, err = either(name, values, "off", "on")
	case "done":
		s.DoneReport, err = either(name, values, "next", "report")
	case "batch":
		s.BatchAll, err = either(name, values, "priority", "all")
	case "return":
		s.Chain.ReturnAll, err = either(name, values, "first", "all")
	case "stale":
		s.Stale, err = period(name, values)
	case "remind":
		s.Remind, err = period(name, values)
	case "wake":
		err = s.setWake(values, roles)
	case "chain":
		s.Chain.Roles, err = values, checkChain(values, roles)
	default:
		names := []string{"audit", "done", "batch", "stale", "wake", "remind", "chain", "return"}
		err = fmt.Errorf("unknown setting %s; %s", protocol.Quote(name), protocol.Suggest(name, names))
	}
	return err
}

func choose(name string, values []string, choices ...string) (string, error) {
	if len(values) != 1 {
		return "", fmt.Errorf("`%s` takes one value; write `%s %s`", name, name, strings.Join(choices, "|"))
	}
	value := strings.ToLower(values[0])
	if !slices.Contains(choices, value) {
		return "", fmt.Errorf("%s is no value of `%s`; %s", protocol.Quote(values[0]), name, protocol.Suggest(value, choices))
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
	} else if d == 0 {
		return 0, fmt.Errorf("`%s` needs a duration above zero, or `off`", name)
	}
	return d, nil
}

func (s *Settings) setWake(values, roles []string) error {
	role := ""
	if len(values) == 2 {
		role, values = values[0], values[1:]
		if err := checkRole(role, roles); err != nil {
			return err
		}
	}
	how, err := choose("wake", values, string(protocol.WakeType), string(protocol.WakeMessage), string(protocol.WakeBell), string(protocol.WakeOff))
	if s.wake == nil {
		s.wake = map[string]protocol.WakeMode{}
	}
	s.wake[role] = protocol.WakeMode(how)
	return err
}

func checkChain(chain, roles []string) error {
	if len(chain) < 2 || len(chain) > protocol.MaxRoles {
		return fmt.Errorf("`chain` takes from 2 to %d roles, in order and separated by spaces", protocol.MaxRoles)
	}
	for i, role := range chain {
		if err := checkRole(role, roles); err != nil {
			return err
		}
		if slices.Contains(chain[:i], role) {
			return fmt.Errorf("role %s is in the chain twice; the last role hands back to the first without that", protocol.Quote(role))
		}
	}
	return nil
}

func checkRole(role string, roles []string) error {
	if roles != nil && !slices.Contains(roles, role) {
		return fmt.Errorf("unknown role %s; %s", protocol.Quote(role), protocol.Suggest(role, roles))
	}
	return nil
}
