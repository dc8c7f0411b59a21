package protocol

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// Operator is the sender of what a person or a CI job queues. It is no role,
// and sends from the project root's outbox.
const Operator = "operator"

// A Mode is how a role receives work.
type Mode string

const (
	TaskMode  Mode = "task"
	BatchMode Mode = "batch"
)

// A Role is a row of roles.tsv.
type Role struct {
	Name     string
	Worktree string // the worktree's name
	Path     string // the worktree's absolute path
	Session  string
	Display  string
	Agent    string
	Mode     Mode // as written, so that only the role concerned is refused for a bad one
}

// NewRole returns a role with the session and display names that SwarmForge
// would give it.
func NewRole(name, worktree, path, agent string, mode Mode) Role {
	words := strings.Fields(strings.ReplaceAll(name, "-", " "))
	for i, word := range words {
		letters := []rune(word)
		letters[0] = unicode.ToUpper(letters[0])
		words[i] = string(letters)
	}
	return Role{name, worktree, path, "swarmforge-" + name, cmp.Or(strings.Join(words, " "), name), agent, mode}
}

// InRoot reports whether the role works in the project root.
func (r Role) InRoot() bool { return isRoot(r.Worktree) }

func isRoot(worktree string) bool { return worktree == "master" || worktree == "none" }

// Branch is the branch of the role's own worktree.
func (r Role) Branch() string { return "swarmforge-" + r.Worktree }

// ReceiveMode returns the role's mode, or refuses one that is neither.
func (r Role) ReceiveMode() (Mode, error) {
	if r.Mode != TaskMode && r.Mode != BatchMode {
		return "", &Refusal{InvalidReceiveMode, Quote(string(r.Mode)) + " for role " + r.Name,
			"The last column of .swarmforge/roles.tsv must be `task` or `batch`; `swarmbox prepare` writes the file anew."}
	}
	return r.Mode, nil
}

// Roles are a project's roles, in the order of its configuration.
type Roles []Role

// ParseRoles reads roles.tsv.
func ParseRoles(data []byte) (roles Roles, faults Faults) {
	for number, line := range textLines(data, &faults) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		var column [7]string
		for i, text := range strings.SplitN(line, "\t", len(column)+1) {
			if i < len(column) {
				column[i] = strings.TrimSpace(text)
			}
		}
		name, path := column[0], column[2]
		_, repeated := roles.Find(name)
		switch {
		case !filepath.IsAbs(path):
			faults.Add(number, "expected the role, the worktree's name and its absolute path, separated by tabs; got %s.", Quote(line))
		case len(name) > MaxRoleName:
			faults.Add(number, "the role's name is longer than the limit of %d bytes.", MaxRoleName)
		case strings.ContainsAny(name, "/, \"") || strings.HasPrefix(name, ".") || name == Operator:
			faults.Add(number, "%s cannot be a role's name.", Quote(name))
		case repeated:
			faults.Add(number, "role %s is repeated.", Quote(name))
		case len(roles) == MaxRoles:
			faults.Add(number, "there are more than the limit of %d roles.", MaxRoles)
			return nil, faults
		default:
			roles = append(roles, Role{name, column[1], filepath.Clean(path), cmp.Or(column[3], "swarmforge-"+name),
				cmp.Or(column[4], name), column[5], cmp.Or(Mode(strings.ToLower(column[6])), TaskMode)})
		}
	}
	if len(roles) == 0 && len(faults) == 0 {
		faults.Add(0, "It lists no role; `swarmbox prepare` writes it anew.")
	}
	return roles, faults
}

// Bytes returns the content of roles.tsv.
func (roles Roles) Bytes() []byte {
	var text []byte
	for _, r := range roles {
		text = append(text, strings.Join([]string{r.Name, r.Worktree, r.Path, r.Session, r.Display, r.Agent, string(r.Mode)}, "\t")+"\n"...)
	}
	return text
}

// Names returns the roles' names.
func (roles Roles) Names() []string {
	names := make([]string, len(roles))
	for i, r := range roles {
		names[i] = r.Name
	}
	return names
}

// Find returns the role of exactly that name.
func (roles Roles) Find(name string) (Role, bool) {
	if i := slices.IndexFunc(roles, func(r Role) bool { return r.Name == name }); i >= 0 {
		return roles[i], true
	}
	return Role{}, false
}

// Match is Find for a name that someone typed: another case will do, as long
// as it fits one role only.
func (roles Roles) Match(name string) (Role, bool) {
	if role, ok := roles.Find(name); ok {
		return role, true
	}
	alike := slices.DeleteFunc(slices.Clone(roles), func(r Role) bool { return !strings.EqualFold(r.Name, name) })
	if len(alike) != 1 {
		return Role{}, false
	}
	return alike[0], true
}
