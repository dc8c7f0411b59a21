package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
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
	Approve    []string // the roles whose pass waits for a person

	Land         string        // the branch that finished tasks are put on, or ""
	Branches     string        // if set, Land never moves, and each task gets a branch whose name starts with this
	Check        string        // the shell command that must pass before that
	Protect      []string      // pathspecs that a task may not change unapproved
	Trust        []string      // pathspecs for which a task is held only if Protect names them
	Timeout      time.Duration // the limit for a piece of work
	CheckTimeout time.Duration // the limit for `setup`, and for the check; 0 to go by earlier checks
	Setup        string        // the shell command that readies a new worktree or clone
	Keep         []string      // ignored folders that stay between checks, and seed each task

	Budget, TaskBudget protocol.Amount // for 24 hours, and for one task

	Unconfined  bool // `confine off`: no sandbox, and known clients run any command
	OpenNetwork bool // `confine writes`: the sandbox has the machine's whole network
	Allow       Allow

	silence time.Duration // zero for the default
	rounds  int           // one more than the setting, so that zero is the default

	workers map[string]int               // by role
	wake    map[string]protocol.WakeMode // by role; "" is for the rest
}

// Allow is what the `allow` lines open in the sandbox. A path may start with ~.
type Allow struct{ Read, Write, Env, Hosts []string }

// Sandboxed reports whether agents, `setup` and the check run in the sandbox.
func (s Settings) Sandboxed() bool { return s.Land != "" && !s.Unconfined }

// CheckDigest differs between settings under which the same tree may get another verdict.
func (s Settings) CheckDigest() string {
	return protocol.Digest(s.Land, s.Setup, s.Check, fmt.Sprint(s.Keep, s.Unconfined, s.OpenNetwork, s.Allow))
}

// Wake returns how a role is woken.
func (s Settings) Wake(role string) protocol.WakeMode {
	return cmp.Or(s.wake[protocol.RoleOf(role)], s.wake[""], protocol.WakeType)
}

// Silence returns how long a known client may print nothing.
func (s Settings) Silence() time.Duration { return cmp.Or(s.silence, 20*time.Minute) }

// Workers returns how many agents a role has.
func (s Settings) Workers(role string) int { return cmp.Or(s.workers[role], 1) }

// IsRetired reports whether a worker is left over from a higher setting. It
// finishes what it has, and is given nothing more.
func (s Settings) IsRetired(worker string) bool {
	role, n := protocol.SplitWorker(worker)
	return n > s.Workers(role)
}

// NeedsApproval reports whether a worker's pass waits for the person.
func (s Settings) NeedsApproval(worker string) bool {
	return slices.Contains(s.Approve, protocol.RoleOf(worker))
}

// Rounds returns how often a task may come back before a person is asked.
func (s Settings) Rounds() int { return cmp.Or(s.rounds, 4) - 1 }

// ParseSettings reads handoff.conf. The roles that it names are checked against
// roles, unless that is nil.
func ParseSettings(data []byte, roles []string) (s Settings, faults protocol.Faults) {
	seen := map[string]int{}
	for number, line := range protocol.Lines(data, &faults) {
		words, err := settingWords(line)
		if err == nil && len(words) > 0 {
			key := settingKey(words)
			err = s.set(words[0], words[1:], roles)
			if err == nil && seen[key] != 0 {
				err = fmt.Errorf("%s is repeated from line %d; keep one", protocol.Quote(key), seen[key])
			}
			seen[key] = number
		}
		if err != nil {
			faults.Add(number, "%v", err)
		}
	}
	if len(faults) == 0 {
		s.checkTogether(seen, &faults)
	}
	return s, faults
}

// settingWords splits a line into a setting's name, in lower case, and its
// values. A command is one value: its quotes and comments are the shell's.
func settingWords(line string) ([]string, error) {
	name := strings.Fields(line)[0]
	if lower := strings.ToLower(name); lower == "check" || lower == "setup" {
		return []string{lower, strings.TrimSpace(line[len(name):])}, nil
	}
	words, err := splitWords(line)
	if len(words) > 0 {
		words[0] = strings.ToLower(words[0])
	}
	return words, err
}

// settingKey tells the lines apart that may stand only once in the file.
func settingKey(words []string) string {
	switch name := words[0]; {
	case (name == "wake" || name == "workers" || name == "timeout" || name == "budget") && len(words) == 3:
		return name + " " + words[1]
	case name == "approve", name == "protect", name == "keep", name == "trust", name == "allow":
		return strings.Join(words, " ")
	}
	return words[0]
}

// checkTogether finds the settings that mean nothing without another.
func (s Settings) checkTogether(lines map[string]int, faults *protocol.Faults) {
	if s.Land != "" && s.Chain.Roles == nil {
		faults.Add(lines["land"], "`land` needs a `chain` line, which may name just one role")
	}
	if s.Land == "" && len(s.Chain.Roles) == 1 {
		faults.Add(lines["chain"], "`chain` takes at least 2 roles, unless there is a `land` line")
	}
	for key, line := range lines {
		for _, name := range []string{"check", "protect", "trust", "keep", "allow", "timeout check", "budget", "branches"} {
			if s.Land == "" && strings.HasPrefix(key+" ", name+" ") {
				faults.Add(line, "`%s` applies only with a `land BRANCH` line", name)
			}
		}
	}
	slices.SortStableFunc(*faults, func(a, b protocol.Fault) int { return a.Line - b.Line })
	for _, role := range slices.Sorted(maps.Keys(s.workers)) {
		if s.Land == "" && s.workers[role] > 1 {
			faults.Add(lines["workers "+role], "`workers` needs a `land BRANCH` line, which keeps their tasks apart")
		}
	}
	for _, role := range s.Approve {
		if !slices.Contains(s.Chain.Roles, role) {
			faults.Add(lines["approve "+role], "`approve` names %s, which is not in the `chain`", protocol.Quote(role))
		}
	}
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
		s.Chain.Roles = values
		err = checkChain(values, roles)
	case "approve", "protect", "keep", "trust":
		err = s.addTo(name, values)
	case "workers":
		err = s.setWorkers(values, roles)
	case "rounds":
		s.rounds, err = number(name, values, 0, 1000)
		s.rounds++
	case "land":
		s.Land, err = branchName(values)
	case "branches":
		s.Branches, err = branchPrefix(values)
	case "check":
		s.Check, err = shellCommand(name, values[0])
	case "setup":
		s.Setup, err = shellCommand(name, values[0])
	case "timeout":
		if len(values) != 2 || values[0] != "check" {
			s.Timeout, err = period(name, values)
		} else {
			s.CheckTimeout, err = limit("timeout check", values[1:])
		}
	case "silence":
		s.silence, err = limit(name, values)
	case "budget":
		if len(values) == 2 && values[0] == "task" {
			s.TaskBudget, err = amount(values[1:])
		} else {
			s.Budget, err = amount(values)
		}
	case "allow":
		err = s.Allow.add(values)
	case "confine":
		var how string
		how, err = choose(name, values, "all", "writes", "off")
		s.Unconfined, s.OpenNetwork = how == "off", how == "writes"
	default:
		names := []string{"audit", "done", "batch", "stale", "wake", "remind", "chain", "return",
			"approve", "rounds", "land", "check", "protect", "timeout", "setup", "confine", "workers",
			"keep", "trust", "allow", "silence", "budget", "branches"}
		err = fmt.Errorf("unknown setting %s; %s", protocol.Quote(name), protocol.Suggest(name, names))
	}
	return err
}

func (s *Settings) addTo(name string, values []string) error {
	if len(values) == 0 || slices.Contains(values, "") {
		return fmt.Errorf("`%s` needs at least one value", name)
	}
	switch name {
	case "approve":
		s.Approve = append(s.Approve, values...)
	case "protect":
		s.Protect = append(s.Protect, values...)
	case "trust":
		s.Trust = append(s.Trust, values...)
	case "keep":
		for _, value := range values {
			dir := path.Clean(value)
			if !filepath.IsLocal(dir) || dir == "." || strings.HasPrefix(dir+"/", ".git/") {
				return fmt.Errorf("`keep` takes folders within the project, such as target; got %s",
					protocol.Quote(value))
			}
			s.Keep = append(s.Keep, dir)
		}
	}
	return nil
}

func (a *Allow) add(values []string) error {
	lists := map[string]*[]string{"read": &a.Read, "write": &a.Write, "env": &a.Env, "host": &a.Hosts}
	if len(values) < 2 || lists[values[0]] == nil {
		return errors.New("write `allow read PATH`, `allow write PATH`, `allow env NAME` or `allow host NAME`")
	}
	kind := values[0]
	for _, value := range values[1:] {
		switch name := strings.TrimPrefix(value, "*."); {
		case (kind == "read" || kind == "write") && !filepath.IsAbs(value) && !strings.HasPrefix(value+"/", "~/"):
			return fmt.Errorf("`allow %s` takes paths that start with / or ~/; got %s", kind, protocol.Quote(value))
		case (kind == "env" || kind == "host") && (name == "" || strings.ContainsAny(name, "*?\\/=$ ")):
			return fmt.Errorf("`allow %s` takes only names; got %s", kind, protocol.Quote(value))
		}
	}
	*lists[kind] = append(*lists[kind], values[1:]...)
	return nil
}

// maxWorkers bounds a slip of the fingers, since each worker is a whole checkout.
const maxWorkers = 64

func (s *Settings) setWorkers(values, roles []string) (err error) {
	if len(values) != 2 {
		return errors.New("`workers` takes a role and a number, such as `workers coder 4`")
	}
	if err := checkRole(values[0], roles); err != nil {
		return err
	}
	if s.workers == nil {
		s.workers = map[string]int{}
	}
	s.workers[values[0]], err = number("workers", values[1:], 1, maxWorkers)
	return err
}

func (s *Settings) setWake(values, roles []string) error {
	role := ""
	if len(values) == 2 {
		role, values = values[0], values[1:]
		if err := checkRole(role, roles); err != nil {
			return err
		}
	}
	how, err := choose("wake", values, string(protocol.WakeType), string(protocol.WakeMessage),
		string(protocol.WakeBell), string(protocol.WakeOff))
	if s.wake == nil {
		s.wake = map[string]protocol.WakeMode{}
	}
	s.wake[role] = protocol.WakeMode(how)
	return err
}

func checkChain(chain, roles []string) error {
	if len(chain) == 0 || len(chain) > protocol.MaxRoles {
		return fmt.Errorf("`chain` takes up to %d roles, in order and separated by spaces", protocol.MaxRoles)
	}
	for i, role := range chain {
		if err := checkRole(role, roles); err != nil {
			return err
		}
		if slices.Contains(chain[:i], role) {
			return fmt.Errorf("role %s is in the chain twice; the last role hands back to the first without that",
				protocol.Quote(role))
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
