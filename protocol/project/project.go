// Package project finds a swarm's project and its worktrees, and keeps the
// runtime files and git links that tie them together.
package project

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"swarmbox/protocol"
	"swarmbox/protocol/config"
)

// The folders that a swarm has in its project.
const (
	// ConfigDir, in the root, is where people describe their swarm.
	ConfigDir = "swarmforge"
	// WorktreesDir, in the root, holds the roles' worktrees.
	WorktreesDir = ".worktrees"
	// RuntimeDir, in the root and in each worktree, holds all that a swarm writes.
	RuntimeDir = ".swarmforge"
	// RolesDir, in the root, holds a folder for each role under `land`, which stands in for its
	// worktree. There is only the role's queue in it, and no copy of the code.
	RolesDir = RuntimeDir + "/roles"
	// QueueDir, in RuntimeDir, holds the worktree's queue.
	QueueDir = "handoffs"
)

// A Project is a swarm's roles and where their worktrees are, as seen from here.
type Project struct {
	Root  string       // "" if only one worktree can be reached
	Roles config.Roles // Path is "" for a role that cannot be reached
	Moved bool         // it is not where it was launched
}

// Worktrees returns each reachable worktree once, the root first. The root has
// a queue even without a role, for the operator.
func (p *Project) Worktrees() []string {
	var all []string
	if p.Root != "" {
		all = append(all, p.Root)
	}
	for _, role := range p.Roles {
		if role.Path != "" && !slices.Contains(all, role.Path) {
			all = append(all, role.Path)
		}
	}
	return all
}

// Residents returns the roles that work in a worktree.
func (p *Project) Residents(worktree string) (names []string) {
	for _, role := range p.Roles {
		if role.Path == worktree {
			names = append(names, role.Name)
		}
	}
	return names
}

// Senders returns the names under which a worktree's outbox may send.
func (p *Project) Senders(worktree string) []string {
	if worktree == p.Root {
		return append(p.Residents(worktree), protocol.Operator)
	}
	return p.Residents(worktree)
}

// Share returns the worktrees that a daemon for the named roles serves: all of
// them, for no names. Where the root has no role, it goes with the chain's first,
// so that just one daemon keeps the tasks, whichever lists name the operator.
func (p *Project) Share(names []string) []string {
	if names == nil {
		return p.Worktrees()
	}
	named := func(name string) bool { return slices.Contains(names, protocol.RoleOf(name)) }
	return slices.DeleteFunc(p.Worktrees(), func(worktree string) bool {
		if worktree == p.Root && len(p.Residents(worktree)) == 0 {
			return !named(p.rootGoesWith())
		}
		return !slices.ContainsFunc(p.Senders(worktree), named)
	})
}

func (p *Project) rootGoesWith() string {
	settings, _ := p.Settings(p.Root) // a fault in another line does not hide the chain
	if len(settings.Chain.Roles) == 0 {
		return protocol.Operator
	}
	return settings.Chain.Roles[0]
}

// ParseShare reads the list given to --roles, and adds the roles that share a
// worktree, and so a daemon, with one in it. It returns nil for no list.
func (p *Project) ParseShare(list string) (names []string, err error) {
	if list == "" {
		return nil, nil
	}
	for word := range strings.SplitSeq(list, ",") {
		word = strings.TrimSpace(word)
		choices := append(p.Roles.Addresses(), protocol.Operator)
		name, ok := protocol.MatchName(word, choices)
		if !ok {
			return nil, fmt.Errorf("unknown role %s in --roles; %s", protocol.Quote(word),
				protocol.Suggest(word, choices))
		}
		names = append(names, name)
	}
	worktrees := p.Share(names)
	var share []string
	// The list names the daemon, so it must not depend on the settings.
	if slices.Contains(names, protocol.Operator) && p.Root != "" && len(p.Residents(p.Root)) == 0 {
		if len(worktrees) == 0 {
			return nil, fmt.Errorf("the operator needs no daemon of its own: its outbox goes with %s", p.rootGoesWith())
		}
		share = append(share, protocol.Operator)
	}
	for _, worktree := range worktrees {
		share = append(share, p.Residents(worktree)...)
	}
	share = slices.DeleteFunc(share, func(name string) bool { return protocol.RoleOf(name) != name })
	if share == nil {
		return nil, errors.New("the worktrees of those roles cannot be reached from here")
	}
	return share, nil
}

// RoleAt returns the role whose own worktree holds dir. The root is nobody's
// own, since people work there.
func (p *Project) RoleAt(dir string) (found config.Role, ok bool) {
	for _, role := range p.Roles {
		if role.Path != p.Root && !role.InRoot() && Inside(dir, role.Path) && len(role.Path) > len(found.Path) {
			found, ok = role, true
		}
	}
	return found, ok
}

// ReadConfig reads a small file, and refuses a large one without reading it all.
func ReadConfig(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, protocol.MaxConfig+1))
	if len(data) > protocol.MaxConfig {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, protocol.MaxConfig>>20)
	}
	return data, err
}

// StateDir is the user's folder for what must lie outside every project.
func StateDir(root string) (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		state = filepath.Join(os.Getenv("HOME"), ".local", "state")
	}
	switch {
	case !filepath.IsAbs(state):
		return "", errors.New("HOME is not set")
	case strings.ContainsRune(state, filepath.ListSeparator):
		return "", fmt.Errorf("%s has a colon, which PATH cannot hold", state)
	case Within(state, root):
		return "", fmt.Errorf("%s is inside the project", state)
	}
	return filepath.Join(state, "swarmbox"), nil
}
