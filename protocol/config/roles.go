// Package config reads and checks what describes a swarm: swarmforge.conf,
// handoff.conf and roles.tsv. It touches no file.
package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"swarmbox/protocol"
)

// A Mode is how a role receives work.
type Mode string

const (
	TaskMode  Mode = "task"
	BatchMode Mode = "batch"
)

// A Role is a row of roles.tsv: a role, or one of its further workers.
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
	return Role{
		Name: name, Worktree: worktree, Path: path, Agent: agent, Mode: mode,
		Session: "swarmforge-" + name, Display: cmp.Or(strings.Join(words, " "), name),
	}
}

// InRoot reports whether the role works in the project root.
func (r Role) InRoot() bool { return isRoot(r.Worktree) }

func isRoot(worktree string) bool { return worktree == "master" || worktree == "none" }

// Branch is the branch of the role's own worktree.
func (r Role) Branch() string { return "swarmforge-" + r.Worktree }

// ReceiveMode returns the role's mode, or refuses one that is neither.
func (r Role) ReceiveMode() (Mode, error) {
	if r.Mode != TaskMode && r.Mode != BatchMode {
		return "", &protocol.Refusal{
			Token:   protocol.InvalidReceiveMode,
			Problem: protocol.Quote(string(r.Mode)) + " for role " + r.Name,
			Repair: "The last column of .swarmforge/roles.tsv must be `task` or `batch`; " +
				"`swarmbox prepare` writes the file anew.",
		}
	}
	return r.Mode, nil
}

// Roles are a project's roles, in the order of its configuration.
type Roles []Role

// ParseRoles reads roles.tsv.
func ParseRoles(data []byte) (roles Roles, faults protocol.Faults) {
	for number, line := range protocol.Lines(data, &faults) {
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
			faults.Add(number, "expected the role, the worktree's name and its absolute path, separated by tabs; "+
				"got %s.", protocol.Quote(line))
		case len(name) > protocol.MaxRoleName:
			faults.Add(number, "the role's name is longer than the limit of %d bytes.", protocol.MaxRoleName)
		case strings.ContainsAny(name, "/, \"") || strings.HasPrefix(name, ".") || name == protocol.Operator:
			faults.Add(number, "%s cannot be a role's name.", protocol.Quote(name))
		case repeated:
			faults.Add(number, "role %s is repeated.", protocol.Quote(name))
		case len(roles) == protocol.MaxRoles:
			faults.Add(number, "there are more than the limit of %d roles.", protocol.MaxRoles)
			return nil, faults
		default:
			roles = append(roles, Role{
				Name: name, Worktree: column[1], Path: filepath.Clean(path),
				Session: cmp.Or(column[3], "swarmforge-"+name), Display: cmp.Or(column[4], name),
				Agent: column[5], Mode: cmp.Or(Mode(strings.ToLower(column[6])), TaskMode),
			})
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
		columns := []string{r.Name, r.Worktree, r.Path, r.Session, r.Display, r.Agent, string(r.Mode)}
		text = append(text, strings.Join(columns, "\t")+"\n"...)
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

// WorkersOf returns the rows of a role's workers, in order.
func (roles Roles) WorkersOf(role string) Roles {
	return slices.DeleteFunc(slices.Clone(roles), func(r Role) bool { return protocol.RoleOf(r.Name) != role })
}

// Addresses returns the roles' names, without those of further workers.
func (roles Roles) Addresses() []string {
	return slices.DeleteFunc(roles.Names(), func(name string) bool { return protocol.RoleOf(name) != name })
}

// Find returns the role of exactly that name.
func (roles Roles) Find(name string) (Role, bool) {
	if i := slices.IndexFunc(roles, func(r Role) bool { return r.Name == name }); i >= 0 {
		return roles[i], true
	}
	return Role{}, false
}

// Match is Find for a name that someone typed, perhaps in another case.
func (roles Roles) Match(typed string) (Role, bool) {
	name, _ := protocol.MatchName(typed, roles.Names())
	return roles.Find(name)
}

// BackupRef is where a commit that the role's worktree held is saved. It is named
// after the commit, so that no backup replaces another.
func (r Role) BackupRef(commit string) string {
	return "refs/swarmbox/backup/" + r.Branch() + "/" + protocol.Short(commit)
}
