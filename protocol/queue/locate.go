package queue

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"swarmbox/protocol"
)

// ErrNoProject means that no roles.tsv lies at or above a folder.
//
//lint:ignore ST1005 scripts match on these words
var ErrNoProject = errors.New("Cannot find SwarmForge project root")

// Find returns the project that holds dir, a path without links. Wherever the
// project was launched, the result is the tree that dir is in: a moved, copied
// or mounted project never leads back to the original.
func Find(dir string) (*Project, error) {
	for at := dir; ; at = filepath.Dir(at) {
		if p, err := settle(at); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return p, err
		}
		if at == filepath.Dir(at) {
			break
		}
	}
	// A worktree outside the root, without a copy of roles.tsv, still has git's link.
	for at := dir; at != filepath.Dir(at); at = filepath.Dir(at) {
		if root := mainWorktree(at); root != "" {
			if p, err := Load(root); err == nil {
				return p, nil
			}
		}
	}
	return nil, ErrNoProject
}

// settle works out whether dir, which may hold a roles.tsv, is the project's
// root or one of its worktrees.
func settle(dir string) (*Project, error) {
	if parent := filepath.Dir(dir); filepath.Base(parent) == WorktreesDir {
		if p, err := Load(filepath.Dir(parent)); err == nil && len(p.Residents(dir)) > 0 {
			return p, nil
		}
	}
	roles, err := readRoles(dir)
	if err != nil {
		return nil, err
	}
	launched := recordedRoot(roles)
	if launched == dir {
		return rooted(dir, roles), nil
	}
	link := GitLink(dir)
	for _, role := range roles {
		inPlace := sameFile(role.Path, dir)
		if role.InRoot() || !inPlace && !isLinkOf(link, role) {
			continue
		}
		for _, root := range []string{launched, mainWorktree(dir)} {
			if !inPlace || root == "" {
				continue
			}
			if p, err := Load(root); err == nil {
				return p, nil
			}
		}
		if inPlace && launched == "" {
			break
		}
		return alone(dir, role.Worktree, roles), nil
	}
	return rooted(dir, roles), nil
}

// isLinkOf allows for the number that git adds when a name is taken.
func isLinkOf(link string, role protocol.Role) bool {
	rest, ok := strings.CutPrefix(filepath.Base(link), role.Worktree)
	if !ok || filepath.Base(filepath.Dir(link)) != "worktrees" {
		return false
	}
	if back := backLink(link); back != "" {
		return back == filepath.Join(role.Path, ".git")
	}
	return rest == ""
}

// Load reads the project whose root is known.
func Load(root string) (*Project, error) {
	roles, err := readRoles(root)
	if err != nil {
		return nil, err
	}
	return rooted(root, roles), nil
}

func readRoles(dir string) (protocol.Roles, error) {
	file := filepath.Join(dir, RuntimeDir, rolesFile)
	data, err := ReadConfig(file)
	if err != nil {
		return nil, err
	}
	roles, faults := protocol.ParseRoles(data)
	return roles, faults.In(file)
}

// recordedRoot is where the project was when roles.tsv was written, or "".
func recordedRoot(roles protocol.Roles) string {
	for _, role := range roles {
		if parent := filepath.Dir(role.Path); role.InRoot() {
			return role.Path
		} else if filepath.Base(parent) == WorktreesDir {
			return filepath.Dir(parent)
		}
	}
	return ""
}

func rooted(root string, roles protocol.Roles) *Project {
	p := &Project{Root: root, Roles: roles}
	launched := recordedRoot(roles)
	if launched == "" || launched == root || Inside(launched, root) && !hasRoles(launched) {
		return p
	}
	p.Moved = !sameFile(launched, root)
	copied := p.Moved && hasRoles(launched)
	p.Roles = slices.Clone(roles)
	for i, role := range roles {
		if Inside(role.Path, launched) {
			p.Roles[i].Path = filepath.Join(root, role.Path[len(launched):])
		} else if copied {
			p.Roles[i].Path = "" // a worktree elsewhere stays the original's
		}
	}
	return p
}

// alone is a project of which only one worktree can be reached, as in a container.
func alone(dir, worktree string, roles protocol.Roles) *Project {
	for i, role := range roles {
		roles[i].Path = ""
		if role.Worktree == worktree {
			roles[i].Path = dir
		}
	}
	return &Project{Roles: roles, Moved: true}
}

func hasRoles(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, RuntimeDir, rolesFile))
	return err == nil
}

// Inside reports whether path is dir or lies below it.
func Inside(path, dir string) bool {
	return dir != "" && (path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/"))
}

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}
