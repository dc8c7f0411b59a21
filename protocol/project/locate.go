package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"swarmbox/protocol/config"
)

// ErrNotFound means that no roles.tsv lies at or above a folder.
//
//lint:ignore ST1005 scripts match on these words
var ErrNotFound = errors.New("Cannot find SwarmForge project root")

// Find returns the project that holds dir, a path without links. Wherever the
// project was launched, the result is the tree that dir is in: a moved, copied
// or mounted project never leads back to the original.
func Find(dir string) (*Project, error) {
	for at := dir; ; at = filepath.Dir(at) {
		if p, err := projectAt(at); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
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
	return nil, ErrNotFound
}

// projectAt works out whether dir, which may hold a roles.tsv, is the project's
// root or one of its worktrees.
func projectAt(dir string) (*Project, error) {
	if parent := filepath.Dir(dir); filepath.Base(parent) == WorktreesDir {
		if p := ownerOf(filepath.Dir(parent), dir); p != nil {
			return p, nil
		}
	}
	roles, err := readRoles(dir)
	if err != nil {
		return nil, err
	}
	launched := recordedRoot(roles)
	if launched == dir {
		return withRoot(dir, roles), nil
	}
	roots := []string{launched, mainWorktree(dir)}
	for at := dir; at != filepath.Dir(at); at = filepath.Dir(at) {
		roots = slices.Insert(roots, len(roots)-2, filepath.Dir(at))
	}
	for _, root := range roots {
		if p := ownerOf(root, dir); p != nil {
			return p, nil
		}
	}
	link := GitLink(dir)
	for _, role := range roles {
		inPlace := SameFile(role.Path, dir)
		if !role.InRoot() && (inPlace && launched != "" || !inPlace && isLinkOf(link, role)) {
			return withoutRoot(dir, role.Worktree, roles), nil
		}
	}
	return withRoot(dir, roles), nil
}

// ownerOf returns the project at root, if there is one and dir is among its worktrees.
func ownerOf(root, dir string) *Project {
	if root == "" {
		return nil
	}
	p, err := Load(root)
	if err != nil || len(p.Residents(dir)) > 0 {
		return p
	}
	// It may be recorded by way of a link, and is known here by its real path.
	for i, role := range p.Roles {
		if role.Path != p.Root && SameFile(role.Path, dir) {
			p.Roles[i].Path = dir
		}
	}
	if len(p.Residents(dir)) == 0 {
		return nil
	}
	return p
}

// isLinkOf allows for the number that git adds when a name is taken.
func isLinkOf(link string, role config.Role) bool {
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
	return withRoot(root, roles), nil
}

func readRoles(dir string) (config.Roles, error) {
	file := RuntimeFile(dir, rolesFile)
	data, err := ReadConfig(file)
	if err != nil {
		return nil, err
	}
	roles, faults := config.ParseRoles(data)
	return roles, faults.In(file)
}

// recordedRoot is where the project was when roles.tsv was written, if the
// launchers' layout tells that, or else "".
func recordedRoot(roles config.Roles) string {
	if at := slices.IndexFunc(roles, config.Role.InRoot); at >= 0 {
		return roles[at].Path
	}
	for _, role := range roles {
		for _, dir := range []string{WorktreesDir, RolesDir} {
			root, found := strings.CutSuffix(filepath.Dir(role.Path), "/"+dir)
			if found && (hasRoles(root) || !Exists(role.Path)) {
				return root
			}
		}
	}
	return ""
}

// formerRoot is recordedRoot for any other layout: the folder that was to some
// worktree's recorded path what root is to a folder here.
func formerRoot(root string, roles config.Roles) string {
	for _, role := range roles {
		for at := filepath.Dir(role.Path); at != filepath.Dir(at) && !Inside(role.Path, root); at = filepath.Dir(at) {
			if Exists(filepath.Join(root, role.Path[len(at):])) && (hasRoles(at) || !Exists(role.Path)) {
				return at
			}
		}
	}
	return ""
}

func withRoot(root string, roles config.Roles) *Project {
	p := &Project{Root: root, Roles: roles}
	launched := recordedRoot(roles)
	if launched == "" {
		launched = formerRoot(root, roles)
	}
	if launched == "" || launched == root || Inside(launched, root) && Exists(launched) && !isCheckout(launched) {
		return p
	}
	p.Moved = !SameFile(launched, root)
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

// withoutRoot is a project of which only one worktree can be reached, as in a container.
func withoutRoot(dir, worktree string, roles config.Roles) *Project {
	for i, role := range roles {
		roles[i].Path = ""
		if role.Worktree == worktree {
			roles[i].Path = dir
		}
	}
	return &Project{Roles: roles, Moved: true}
}

// Exists reports whether a path leads to anything.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func hasRoles(dir string) bool { return Exists(RuntimeFile(dir, rolesFile)) }

// isCheckout tells a project that was copied up out of its folder from a role
// that merely lives in a folder below the root.
func isCheckout(dir string) bool { return hasRoles(dir) && Exists(filepath.Join(dir, ".git", "HEAD")) }

// Inside reports whether path is dir or lies below it.
func Inside(path, dir string) bool {
	return dir != "" && (path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/"))
}

// Within is Inside for a path that may lead there by way of a link. It need not exist.
func Within(path string, folders ...string) bool {
	for at := filepath.Clean(path); at != filepath.Dir(at); at = filepath.Dir(at) {
		resolved, _ := filepath.EvalSymlinks(at)
		for _, folder := range folders {
			top, err := filepath.EvalSymlinks(folder)
			if folder != "" && err == nil && Inside(resolved, top) {
				return true
			}
		}
	}
	return false
}

// SameFile reports whether two paths lead to one file.
func SameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}
